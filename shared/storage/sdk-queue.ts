// Loaded on demand. Its named imports let the bundler drop the rest of the SDK.
import { QueueClient } from "@azure/storage-queue";
import type { Account } from "./account.ts";
import { createPipelineOptions } from "./sdk-http.ts";

export function createQueueClient(account: Account, name: string, timeoutMs: number): QueueClient {
  const options = createPipelineOptions(timeoutMs);
  return "connectionString" in account
    ? new QueueClient(account.connectionString, name, options)
    : new QueueClient(`${account.getEndpoint("queue")}/${name}`, account.credential, options);
}
