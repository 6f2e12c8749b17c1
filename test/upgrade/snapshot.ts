// Restores the state that release c01d08e left when its process was killed. docs/storage.md describes the capture.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { ContainerClient } from "@azure/storage-blob";
import { vi } from "vitest";
import { computeDigest } from "../../shared/lib/text.ts";
import { MINUTE } from "../../shared/lib/time.ts";
import { importTables } from "../storage/storage-fixture.ts";

const FIXTURE_URL = new URL("../fixtures/release-c01d08e.json.gz", import.meta.url);
/** Longer than a lease, and shorter than the lifetime of an approval card. */
const DOWNTIME_MS = 2 * MINUTE;
const CONNECTOR_METHODS = { send: "sendActivity", replaceCard: "replaceCard" };

/** A journal tags the model's encrypted reasoning with this digest of the deployment that issued it. */
const computeDeploymentId = (origin) => computeDigest(`${origin}/openai/v1`, "main");

/** Replaces the mocks' origin with `origin`, and shifts every expiry time as if the capture were `DOWNTIME_MS` old. */
export function readSnapshot(origin) {
  const json = gunzipSync(readFileSync(FIXTURE_URL)).toString();
  const original = JSON.parse(json);
  const offsetMs = Date.now() - DOWNTIME_MS - original.capturedAt;
  return JSON.parse(
    json
      .replaceAll(original.origin, origin)
      .replaceAll(computeDeploymentId(original.origin), computeDeploymentId(origin))
      .replace(/(?<="(?:expiresAt|until)\\?":)\d+/g, (epochMs) => String(Number(epochMs) + offsetMs))
      .replace(/(?<="expires":")[^"]+/g, (time) => new Date(Date.parse(time) + offsetMs).toISOString()),
  );
}

/** Writes the snapshot's entities and blobs, and recreates its Teams messages with their original ids. */
export async function restoreSnapshot({ tables, blobs, connectorCalls }, { connectionString, connector }) {
  await importTables(connectionString, tables);
  const container = new ContainerClient(connectionString, "files");
  await container.create();
  for (const [name, base64] of Object.entries(blobs)) {
    await container.getBlockBlobClient(name).uploadData(Buffer.from(base64, "base64"));
  }
  using createMessageId = vi.spyOn(connector.conversations, "createMessageId");
  for (const { method, args, createdId } of connectorCalls) {
    createMessageId.mockReturnValue(createdId);
    connector.conversations[CONNECTOR_METHODS[method]](...args);
  }
}
