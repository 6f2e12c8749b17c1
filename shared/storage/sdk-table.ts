// Loaded on demand. Its named imports let the bundler drop the rest of the SDK.
import { TableClient } from "@azure/data-tables";
import { SECOND } from "../lib/time.ts";
import type { Account } from "./account.ts";
import { createHttpClient } from "./sdk-http.ts";

/** The service can spend up to 5 s on one page of a query. */
const REQUEST_TIMEOUT_MS = 6 * SECOND;

/** `retry` and the dispatcher do the work of some of these policies, and the app uses none of the others. */
const UNUSED_POLICIES = [
  "defaultRetryPolicy",
  "redirectPolicy",
  "proxyPolicy",
  "userAgentPolicy",
  "decompressResponsePolicy",
  "wrapAbortSignalLikePolicy",
  "formDataPolicy",
  "multipartPolicy",
  "setClientRequestIdPolicy",
  "tracingPolicy",
  "logPolicy",
];

export function createTableClient(account: Account, name: string): TableClient {
  // The dispatcher rejects plain http to any host but loopback.
  const options = { httpClient: createHttpClient(REQUEST_TIMEOUT_MS), allowInsecureConnection: true };
  const client =
    "connectionString" in account
      ? TableClient.fromConnectionString(account.connectionString, name, options)
      : new TableClient(account.getEndpoint("table"), name, account.credential, options);
  for (const policyName of UNUSED_POLICIES) client.pipeline.removePolicy({ name: policyName });
  return client;
}
