import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { createTokenCache } from "../../shared/identity/cache.ts";
import { HOUR, MINUTE } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function createFixture() {
  const getCachedToken = createTokenCache();
  const source = { requestCount: 0, isDown: false };
  async function acquireToken() {
    const token = `token ${++source.requestCount}`;
    await sleep(1000);
    if (source.isDown) throw new Error("down");
    return { token, expiresOnTimestamp: Date.now() + HOUR };
  }
  const getToken = (key = "key") => getCachedToken(key, acquireToken);
  const advanceAndAwait = async (promise) => (await Promise.all([promise, vi.advanceTimersByTimeAsync(1000)]))[0];
  return { source, getToken, advanceAndAwait };
}

it("shares one request among concurrent callers", async () => {
  const { getToken, advanceAndAwait } = createFixture();
  expect(await advanceAndAwait(Promise.all([getToken(), getToken(), getToken("other")]))).toEqual([
    "token 1",
    "token 1",
    "token 2",
  ]);
});

it("returns the cached token while it refreshes it in the background", async () => {
  const { getToken, advanceAndAwait } = createFixture();
  await advanceAndAwait(getToken());
  await vi.advanceTimersByTimeAsync(45 * MINUTE);
  expect([await getToken(), await getToken()]).toEqual(["token 1", "token 1"]);
  await vi.advanceTimersByTimeAsync(1000);
  expect(await getToken()).toBe("token 2");
});

it("keeps the token if a refresh fails, limits refresh attempts, and drops it near its expiry", async () => {
  const { source, getToken, advanceAndAwait } = createFixture();
  await advanceAndAwait(getToken());
  source.isDown = true;
  await vi.advanceTimersByTimeAsync(45 * MINUTE);
  for (let turn = 0; turn < 5; turn++) expect(await advanceAndAwait(getToken())).toBe("token 1");
  expect(source.requestCount).toBe(2);
  await vi.advanceTimersByTimeAsync(11 * MINUTE);
  await expect(advanceAndAwait(getToken())).rejects.toThrow("down");
});

it("evicts the least recently used tokens when full", async () => {
  const getCachedToken = createTokenCache();
  const getToken = (key, token) =>
    getCachedToken(String(key), async () => ({ token, expiresOnTimestamp: Date.now() + HOUR }));
  for (let key = 0; key < 5000; key++) await getToken(key, "old");
  expect([await getToken(4999, "new"), await getToken(0, "new")]).toEqual(["old", "new"]);
});
