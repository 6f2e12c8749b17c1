import { retry } from "../lib/retry.ts";
import { SECOND } from "../lib/time.ts";
import { StoreError } from "./store.ts";

const OUTAGE_RETRY = {
  maxElapsedMs: 45 * SECOND,
  initialDelayMs: 250,
  maxDelayMs: 3 * SECOND,
  isRetryable: (error: unknown): boolean =>
    error instanceof StoreError && (error.code === "unavailable" || error.code === "conflict"),
};

/**
 * Retries `operation` on StoreError `unavailable` or `conflict` for up to 45 s. Failing sooner would only make the turn
 * wait for its lease to expire, and then for the same storage.
 */
export const retryTransient = <T>(operation: () => Promise<T>): Promise<T> => retry(operation, OUTAGE_RETRY);
