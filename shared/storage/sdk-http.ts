// The SDKs' HTTP clients, on the shared dispatcher.
import type { HttpClient, PipelineRequest } from "@azure/core-rest-pipeline";
import type { StoragePipelineOptions } from "@azure/storage-queue";
import { createAzureHttpClient } from "../lib/azure-http.ts";
import { sendRequest } from "../lib/http.ts";

const UPLOAD_BYTES_PER_MS = 1000;
const MAX_RESPONSE_BYTES = 256_000_000;

/** A request times out after its own timeout or else `defaultTimeoutMs`, plus 1 s for each MB of its body. */
export function createHttpClient(defaultTimeoutMs: number): HttpClient {
  return createAzureHttpClient((url, request) => {
    const uploadMs = Math.floor(Buffer.byteLength(request.body ?? "") / UPLOAD_BYTES_PER_MS);
    const timeoutMs = (request.timeoutMs ?? defaultTimeoutMs) + uploadMs;
    return sendRequest(url, { ...request, timeoutMs, maxBytes: MAX_RESPONSE_BYTES });
  });
}

/**
 * Creates the options of a queue or blob client, with retries and redirects off. Those SDKs take an HTTP client of the
 * older `core-http` interface, whose header collection has other methods.
 */
export function createPipelineOptions(timeoutMs: number): Pick<StoragePipelineOptions, "httpClient" | "retryOptions"> {
  const httpClient = createHttpClient(timeoutMs);
  const options = { retryOptions: { maxTries: 1 }, redirectOptions: { maxRetries: 0 } };
  return {
    ...options,
    httpClient: {
      async sendRequest(request) {
        const { url, method, body, abortSignal, streamResponseStatusCodes } = request;
        const response = await httpClient.sendRequest({
          ...{ url, method, body, abortSignal, streamResponseStatusCodes },
          headers: { toJSON: () => request.headers.toJson() },
        } as PipelineRequest);
        const headers = request.headers.clone();
        for (const name of headers.headerNames()) headers.remove(name);
        for (const [name, value] of response.headers) headers.set(name, value);
        return { ...response, request, headers };
      },
    },
  };
}
