import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { createCache } from "../../shared/lib/cache.ts";
import { mapConcurrently } from "../../shared/lib/concurrency.ts";
import { isJsonObject, parseJsonLossless } from "../../shared/lib/json.ts";
import { retry } from "../../shared/lib/retry.ts";
import { sleep } from "../../shared/lib/timeout.ts";

beforeEach(() => void vi.useFakeTimers({ now: 1 }));
afterEach(() => void vi.useRealTimers());

describe("retry", () => {
  /** Returns the start time of each attempt at an operation that always rejects with `error`. */
  async function recordAttempts(error, options) {
    const startTimes = [];
    const operation = async () => {
      startTimes.push(Date.now() - 1);
      throw error;
    };
    const result = retry(operation, { initialDelayMs: 100, maxDelayMs: 100, isRetryable: () => true, ...options });
    await Promise.all([expect(result).rejects.toBe(error), vi.runAllTimersAsync()]);
    return startTimes;
  }
  const createThrottlingError = (retryAfterMs) => Object.assign(new Error("throttled"), { retryAfterMs });

  it("waits for retryAfterMs, up to maxAttempts", async () => {
    expect(await recordAttempts(createThrottlingError(700), { maxAttempts: 3 })).toEqual([0, 700, 1400]);
  });

  it("starts no attempt after maxElapsedMs", async () => {
    expect(await recordAttempts(createThrottlingError(700), { maxElapsedMs: 1000 })).toEqual([0, 700]);
  });

  it.each([
    ["retryAfterMs exceeds maxRetryAfterMs", { maxRetryAfterMs: 699 }],
    ["the error is not retryable", { isRetryable: () => false }],
  ])("does not retry if %s", async (_, options) => {
    expect(await recordAttempts(createThrottlingError(700), options)).toEqual([0]);
  });
});

it("mapConcurrently keeps the order, and starts no call after a rejection", async () => {
  const doubled = mapConcurrently([30, 10, 20], 2, (delayMs) => sleep(delayMs).then(() => 2 * delayMs));
  await vi.runAllTimersAsync();
  expect(await doubled).toEqual([60, 20, 40]);
  const mapper = vi.fn(() => Promise.reject(new Error("failed")));
  await expect(mapConcurrently([1, 2, 3, 4, 5], 2, mapper)).rejects.toThrow("failed");
  await vi.runAllTimersAsync();
  expect(mapper).toHaveBeenCalledTimes(2);
});

it("createCache expires entries by Date.now()", () => {
  const cache = createCache({ max: 1, ttl: 1000 }).set("key", "value");
  vi.setSystemTime(900);
  expect(cache.get("key")).toBe("value");
  vi.setSystemTime(1100);
  expect(cache.get("key")).toBeUndefined();
});

it("parseJsonLossless preserves numbers that a double would round", () => {
  const text = '{"id":9007199254740993,"price":0.12345678901234567891,"count":3}';
  const value = parseJsonLossless(text);
  expect(JSON.stringify(value)).toBe(text);
  expect([value.count, isJsonObject(value.id)]).toEqual([3, false]);
});
