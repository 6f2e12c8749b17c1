import { afterEach, expect, it, vi } from "vitest";
import { createHead, createTurn } from "./samples.ts";
import { startStorageFixture } from "./storage-fixture.ts";

const REQUEST_TIMEOUT_MS = 6000;
const { proxy, createInstance } = await startStorageFixture();

afterEach(() => vi.useRealTimers());

it.each([
  ["a query", ({ store }) => store.load("key", 1)],
  ["a transaction", ({ store }) => store.commit("key", undefined, { head: createHead(1), put: [createTurn(1)] })],
  ["a queue message", ({ queues }) => queues.enqueueRecovery({ key: "key" }, 3_600_000)],
])("repeats %s that gets no response", async (_name, callService) => {
  using setTimer = vi.spyOn(globalThis, "setTimeout");
  proxy.fault = () => {
    proxy.fault = undefined;
    const [onTimeout] = setTimer.mock.calls.findLast(([, delayMs]) => delayMs === REQUEST_TIMEOUT_MS);
    vi.setSystemTime(Date.now() + REQUEST_TIMEOUT_MS);
    onTimeout();
    return "hang";
  };
  await callService(createInstance());
  expect(proxy.requests[1].url).toBe(proxy.requests[0].url);
});
