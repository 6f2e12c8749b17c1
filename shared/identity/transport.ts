// The HTTP client of every credential. MSAL replaces the errors that its client throws, and keeps the first managed
// identity client in a static field, so each token request gets its own `send` function through the async context.
import { AsyncLocalStorage } from "node:async_hooks";
import type { TokenCredentialOptions } from "@azure/identity";
import { TokenError } from "../domain/credentials.ts";
import { createAzureHttpClient } from "../lib/azure-http.ts";
import { type HttpRequest, type HttpResponse, parseRetryAfterMs } from "../lib/http.ts";
import { sendWithIdleTimeout } from "../lib/idle-timeout.ts";
import { type RetryOptions, retry } from "../lib/retry.ts";
import { SECOND } from "../lib/time.ts";

export type SendRequest = (url: string, request: HttpRequest) => Promise<HttpResponse>;

/** The token service is throttled, failing or unreachable. */
class TokenServiceError extends TokenError {
  readonly retryAfterMs: number | undefined;

  constructor(message: string, options?: ErrorOptions & { retryAfterMs?: number }) {
    super("unavailable", message, options);
    this.retryAfterMs = options?.retryAfterMs;
  }
}

const IDLE_TIMEOUT_MS = 5 * SECOND;

export interface TokenRetryPolicy extends Pick<RetryOptions, "initialDelayMs"> {
  maxAttempts: number;
  /** Retried like a 5xx, but returned to the caller by the last attempt. */
  transientStatus?: number;
}

const DEFAULT_RETRY_POLICY: TokenRetryPolicy = { maxAttempts: 3, initialDelayMs: 200 };
const RETRY_OPTIONS = {
  isRetryable: (error: unknown): boolean => error instanceof TokenServiceError,
  maxDelayMs: SECOND,
  maxRetryAfterMs: 2 * SECOND,
};

const activeRequest = new AsyncLocalStorage<{ send: SendRequest; error?: unknown }>();

/** Calls the `send` function of the enclosing `withTransport` call. */
export const sendInContext: SendRequest = async (url, request) => {
  const context = activeRequest.getStore();
  if (!context) throw new TokenError("denied", "A credential sent a request outside withTransport");
  try {
    return await context.send(url, request);
  } catch (error) {
    context.error = error;
    throw error;
  }
};

/** The SDK's retries are off because they wait for any `Retry-After`, however long. */
export const CREDENTIAL_OPTIONS: TokenCredentialOptions = {
  httpClient: createAzureHttpClient(sendInContext),
  retryOptions: { maxRetries: 0 },
};

/** Routes the requests of `acquireToken` to `send`. Rejects with the error of `send`, or with a `TokenError`. */
export async function withTransport<T>(send: SendRequest, scope: string, acquireToken: () => Promise<T>): Promise<T> {
  const context = { send, error: undefined };
  try {
    return await activeRequest.run(context, acquireToken);
  } catch (cause) {
    throw context.error ?? new TokenError("denied", `MSAL could not acquire a token for ${scope}`, { cause });
  }
}

/** Retries connection errors and the statuses 408, 429 and 5xx. Resolves with any other status. */
export function sendTokenRequest(
  service: string,
  url: string,
  request: HttpRequest,
  { transientStatus, maxAttempts, initialDelayMs }: TokenRetryPolicy = DEFAULT_RETRY_POLICY,
): Promise<HttpResponse> {
  return retry(
    async (attemptNumber) => {
      const response = await sendWithIdleTimeout(service, url, { ...request, idleTimeoutMs: IDLE_TIMEOUT_MS }).catch(
        (cause) => {
          throw new TokenServiceError(`${service} did not respond`, { cause });
        },
      );
      const { status, headers } = response;
      const isTransient = status === transientStatus && attemptNumber < maxAttempts;
      if (!isTransient && status !== 408 && status !== 429 && status < 500) return response;
      throw new TokenServiceError(`${service} returned status ${status}`, { retryAfterMs: parseRetryAfterMs(headers) });
    },
    { ...RETRY_OPTIONS, maxAttempts, initialDelayMs },
  );
}

export const hasAccessToken = (response: HttpResponse): boolean =>
  Boolean((response.json() as { access_token?: unknown } | null | undefined)?.access_token);
