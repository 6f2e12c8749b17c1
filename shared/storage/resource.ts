// Runs SDK calls on one table, queue or container: loads the SDK, retries, creates the resource and maps errors.
import type { RestError } from "@azure/core-rest-pipeline";
import { StoreError } from "../conversation/store.ts";
import { HttpError, parseRetryAfterMs } from "../lib/http.ts";
import { type RetryOptions, retry } from "../lib/retry.ts";
import { SECOND } from "../lib/time.ts";
import type { Service } from "./account.ts";

export interface ResourceOptions<Client> {
  service: Service;
  name: string;
  /** Imports the SDK and constructs its client. Called at most once. */
  loadClient(): Promise<Client>;
  create(client: Client): Promise<unknown>;
}

export interface Resource<Client> {
  /** Starts `loadClient`. A failure is reported by the next `execute`. */
  preload(): void;
  /**
   * Calls `operation`, repeatedly if it fails transiently or the resource does not exist yet. A 404, 409 or 412 for an
   * entity, message or blob is passed to `onItemError`. Any other failure rejects with `StoreError`.
   */
  execute<Result, Fallback = never>(
    operation: (client: Client) => Promise<Result>,
    onItemError?: (error: ResponseError) => Fallback,
  ): Promise<Result | Fallback>;
}

/** An error response. `message` is the service's text, which can quote the request and so must not be logged. */
export class ResponseError extends Error {
  readonly status: number;
  /** The service's error code, such as `TableNotFound`, or an empty string. */
  readonly code: string;
  readonly retryAfterMs: number | undefined;

  constructor(message: string, status: number, code = "", retryAfterMs?: number) {
    super(message);
    this.status = status;
    this.code = code;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The maximum number of requests in flight for one bulk operation. */
export const REQUEST_CONCURRENCY = 16;

const TRANSIENT_STATUSES = new Set([408, 429, 500, 502, 503, 504]);
const ITEM_STATUSES = new Set([404, 409, 412]);
const RESOURCE_ERROR_CODE = /^(Table|Queue|Container)/;
const RESOURCE_NOT_FOUND_CODE = /^(Table|Queue|Container)NotFound$/;

const RETRY_OPTIONS: RetryOptions = {
  isRetryable: (error) =>
    error instanceof ResponseError
      ? TRANSIENT_STATUSES.has(error.status)
      : error instanceof HttpError && error.code !== "insecure",
  initialDelayMs: 50,
  maxDelayMs: SECOND,
  // Short, so that an outage is detected in time to tell the user.
  maxElapsedMs: 2.5 * SECOND,
};

/** The SDKs put the error code in `code` for transactions, queues and blobs, and in `details` for other table calls. */
function throwResponseError(error: RestError): never {
  const { message, statusCode, code, details, response } = error;
  if (!statusCode) throw error;
  const headers = response?.headers.toJSON() ?? {};
  const { odataError } = (details ?? {}) as { odataError?: { code?: string } };
  const errorCode = code ?? odataError?.code ?? headers["x-ms-error-code"];
  // An SDK rejects with a 2xx status if it cannot parse the body.
  throw new ResponseError(message, statusCode < 300 ? 502 : statusCode, errorCode, parseRetryAfterMs(headers));
}

export function createResource<Client>(options: ResourceOptions<Client>): Resource<Client> {
  const label = `${options.service} "${options.name}"`;
  let client: Promise<Client> | undefined;
  let creation: Promise<unknown> | undefined;

  const getClient = (): Promise<Client> => (client ??= options.loadClient());

  async function executeWithRetries<Result>(operation: (client: Client) => Promise<Result>): Promise<Result> {
    const loadedClient = await getClient();
    const run = (): Promise<Result> => retry(() => operation(loadedClient).catch(throwResponseError), RETRY_OPTIONS);
    return run().catch((error) => {
      // A request timeout is longer than `maxElapsedMs`, so a stalled request gets a second period of its own.
      if (error instanceof HttpError && error.code === "timeout") return run();
      throw error;
    });
  }

  async function createIfMissing(error: unknown): Promise<void> {
    if (!(error instanceof ResponseError && RESOURCE_NOT_FOUND_CODE.test(error.code))) throw error;
    creation ??= executeWithRetries(options.create)
      .catch((cause) => {
        // 409: another instance has created it.
        if (!(cause instanceof ResponseError && cause.status === 409)) throw cause;
      })
      .finally(() => {
        creation = undefined;
      });
    await creation;
  }

  function toStoreError(error: unknown): StoreError {
    if (!(error instanceof ResponseError)) {
      return new StoreError("unavailable", `${label} could not be reached`, { cause: error });
    }
    const { status, code } = error;
    const hint = status === 401 || status === 403 ? "; check the storage key, or the identity's data roles" : "";
    const message = `${label} returned ${`${status} ${code}`.trim()}${hint}`;
    return new StoreError(status === 413 ? "too-large" : "unavailable", message);
  }

  return {
    preload: () => void getClient().catch(() => {}),
    async execute(operation, onItemError) {
      try {
        return await executeWithRetries(operation).catch(async (error) => {
          await createIfMissing(error);
          return executeWithRetries(operation);
        });
      } catch (error) {
        const isItemError =
          error instanceof ResponseError && ITEM_STATUSES.has(error.status) && !RESOURCE_ERROR_CODE.test(error.code);
        if (isItemError && onItemError) return onItemError(error);
        throw toStoreError(error);
      }
    },
  };
}
