import { afterAll, expect, it } from "vitest";
import { MINUTE } from "../../shared/lib/time.ts";
import { createStorage } from "../../shared/storage/index.ts";
import { startTestEnvironment } from "../support/environment.ts";
import { createStorageAccount } from "../support/storage-account.ts";

const environment = await startTestEnvironment();
afterAll(environment.close);

it("routes a chat to a running instance, and keeps the log of an exited one", async () => {
  const chat = environment.createChat();
  expect((await chat.sendAndWaitForReply("One")).text).toContain("One");
  const firstInstance = environment.bot;
  expect((await firstInstance.getResourceUsage()).peakMb).toBeGreaterThan(20);
  await environment.restartInstances();
  expect(firstInstance.isRunning).toBe(false);
  expect(environment.log).toContain(firstInstance.origin);
  expect((await chat.sendAndWaitForReply("Two")).text).toContain("Two");
  expect(await chat.loadTurns()).toHaveLength(2);
});

it("rejects with the output of an instance that fails to start", async () => {
  await expect(environment.startInstance({ BOT_APP_ID: undefined })).rejects.toThrow(/BOT_APP_ID is missing/);
});

it("isolates storage accounts from each other", async () => {
  const chat = environment.createChat();
  await chat.sendAndWaitForReply("Hello");
  const { connectionString } = await createStorageAccount();
  const { store } = createStorage({ AzureWebJobsStorage: connectionString }, {});
  expect((await store.load(chat.conversationKey, 1)).turns).toEqual([]);
});

it("advances the clock of a running instance", async () => {
  const expectedTime = Date.now() + 5 * MINUTE;
  await environment.advanceClock(5 * MINUTE);
  const chat = environment.createChat();
  await chat.sendAndWaitForReply("Hello");
  expect((await chat.loadTurns())[0].acceptedAt).toBeGreaterThanOrEqual(expectedTime);
});
