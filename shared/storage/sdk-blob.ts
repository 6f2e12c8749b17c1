// Loaded on demand. Its named imports let the bundler drop the rest of the SDK.
import { ContainerClient } from "@azure/storage-blob";
import { SECOND } from "../lib/time.ts";
import type { Account } from "./account.ts";
import { createPipelineOptions } from "./sdk-http.ts";

const REQUEST_TIMEOUT_MS = 15 * SECOND;

export function createContainerClient(account: Account, name: string): ContainerClient {
  const options = createPipelineOptions(REQUEST_TIMEOUT_MS);
  return "connectionString" in account
    ? new ContainerClient(account.connectionString, name, options)
    : new ContainerClient(`${account.getEndpoint("blob")}/${name}`, account.credential, options);
}
