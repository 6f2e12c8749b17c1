import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TableClient } from "@azure/data-tables";
import { BlobServiceClient } from "@azure/storage-blob";
import { QueueClient } from "@azure/storage-queue";
import { expect, it, onTestFinished } from "vitest";
import { startAzurite } from "../../local/azurite.ts";

const createClients = ({ connectionString }) => ({
  table: TableClient.fromConnectionString(connectionString, "persisted", { allowInsecureConnection: true }),
  queue: new QueueClient(connectionString, "persisted"),
  container: BlobServiceClient.fromConnectionString(connectionString).getContainerClient("persisted"),
});

it("persists the entities, messages and blobs that were written just before it closed", async () => {
  const parent = await mkdtemp(join(tmpdir(), "azurite "));
  const dataDirectory = join(parent, "new directory");
  const first = await startAzurite({ dataDirectory });
  const before = createClients(first);
  await Promise.all([before.table.createTable(), before.queue.create(), before.container.create()]);
  await before.table.createEntity({ partitionKey: "p", rowKey: "r", text: "row" });
  await before.queue.sendMessage("message");
  await before.container.uploadBlockBlob("name", "blob", 4);
  await first.close();

  const second = await startAzurite({ dataDirectory });
  onTestFinished(() => second.close().then(() => rm(parent, { recursive: true })));
  const after = createClients(second);
  expect(await after.table.getEntity("p", "r")).toMatchObject({ text: "row" });
  expect((await after.queue.peekMessages()).peekedMessageItems).toMatchObject([{ messageText: "message" }]);
  expect(String(await after.container.getBlobClient("name").downloadToBuffer())).toBe("blob");
});
