import { afterEach, describe, expect, it, vi } from "vitest";
import { getSequenceRange } from "../../shared/conversation/erasure.ts";
import { formatUtcDate } from "../../shared/lib/time.ts";
import { createHead, createTurn } from "./samples.ts";
import { createErrorMatcher, startStorageFixture } from "./storage-fixture.ts";

const SERVICE_CALLS = {
  table: ({ store }) => store.load("key", 1),
  transaction: ({ store }) => store.commit("key", undefined, { head: createHead(1), put: [createTurn(1)] }),
  queue: ({ queues }) => queues.enqueueRecovery({ key: "key" }, 3_600_000),
  blob: ({ fileStore }) => fileStore.get("key", 1, 0),
};

const { proxy, createInstance, createConversation } = await startStorageFixture();
const isWrite = ({ method }) => method !== "GET";
const today = formatUtcDate(Date.now());

afterEach(() => vi.useRealTimers());

it("follows the continuation token of an empty page", async () => {
  const { key, store } = await createConversation();
  proxy.fail("empty-page", 3);
  expect((await store.load(key, 5)).turns).toHaveLength(1);
  proxy.fail("empty-page", 3);
  await store.deleteTurns(key, getSequenceRange(1000));
  expect((await store.load(key, 5)).turns).toEqual([]);
});

it.each(["throttle", "throttle-transaction", "throttle-transaction-without-json", "malformed-transaction", "down"])(
  "retries a commit after the fault %s",
  async (fault) => {
    const { key, etag, store } = await createConversation();
    proxy.fail(fault, 3);
    const next = await store.commit(key, etag, { head: createHead(2), put: [createTurn(2)] });
    expect(await store.load(key, 1)).toMatchObject({ etag: next, turns: [{ seq: 2 }] });
  },
);

it("reports an outage of any service, and recovers after it", async () => {
  const { key, store, queues, fileStore, userStore, adminStore } = await createConversation();
  // Each retry advances the clock, so that the retry period ends without a real wait.
  proxy.fault = () => {
    vi.setSystemTime(Date.now() + 500);
    return "down";
  };
  const calls = [
    store.load(key, 1),
    queues.enqueueRecovery({ key }, 0),
    fileStore.get(key, 1, 0),
    userStore.recordUsage("p", 1),
    adminStore.findUsersByAlias("p"),
  ];
  expect((await Promise.allSettled(calls)).map(({ reason }) => reason?.code)).toEqual(Array(5).fill("unavailable"));
  proxy.fault = undefined;
  await userStore.recordUsage("p", 2);
  expect((await userStore.getState("p")).tokensToday).toBe(2);
});

it.each([
  ["a query", 6000, SERVICE_CALLS.table],
  ["a queue message", 6000, SERVICE_CALLS.queue],
  ["a page of a scan", 35_000, ({ adminStore }) => adminStore.findUsersByAlias("alias")],
  ["a 2 MB upload", 17_000, ({ fileStore }) => fileStore.put("key", 1, 0, Buffer.alloc(2_000_000))],
])("times out %s after %i ms without a response", async (_name, timeoutMs, callService) => {
  using setTimer = vi.spyOn(globalThis, "setTimeout");
  proxy.fault = () => {
    const [onTimeout] = setTimer.mock.calls.findLast(([, delayMs]) => delayMs === timeoutMs);
    vi.setSystemTime(Date.now() + timeoutMs);
    onTimeout();
    return "hang";
  };
  const expected = { code: "unavailable", cause: { code: "timeout" } };
  await expect(callService(createInstance())).rejects.toMatchObject(expected);
});

describe.each(Object.entries(SERVICE_CALLS))("a %s request", (_name, callService) => {
  it.each(["throttle", "down", { status: 503 }, { status: 502, body: "<html>Bad gateway</html>" }])(
    "is retried after %o",
    async (fault) => {
      proxy.fail(fault, 1);
      await callService(createInstance());
      expect(proxy.requests[1].url).toBe(proxy.requests[0].url);
    },
  );

  it.each([
    ["forbidden", /403 AuthorizationPermissionMismatch.*data roles/],
    [{ status: 401 }, /401.*data roles/],
    [{ status: 429, headers: { "retry-after": "60" } }, /429/],
    [{ status: 307, headers: { location: "/elsewhere" } }, /307/],
  ])("is not repeated after %o", async (fault, message) => {
    proxy.fault = () => fault;
    await expect(callService(createInstance())).rejects.toMatchObject(createErrorMatcher("unavailable", message));
    expect(proxy.requests).toHaveLength(1);
  });
});

it("reports a commit whose response was lost as a conflict, with the change stored once", async () => {
  const { key, etag, store } = await createConversation();
  proxy.fail("lose-response");
  await expect(store.commit(key, etag, { head: createHead(2), insert: [createTurn(2)] })).rejects.toMatchObject(
    createErrorMatcher("conflict"),
  );
  expect(await store.load(key, 5)).toMatchObject({ head: createHead(2), turns: [{ seq: 1 }, { seq: 2 }] });
});

it("counts tokens, turns and ratings once when a response is lost", async () => {
  const { key, userStore, usageStore, adminStore } = await createConversation();
  await Promise.all([userStore.recordUsage("p", 5), usageStore.recordTurn(createTurn(1))]);
  proxy.fail("lose-response", 1, isWrite);
  await userStore.recordUsage("p", 7);
  proxy.fail("lose-response", 1, isWrite);
  await usageStore.recordTurn(createTurn(2));
  proxy.fail("lose-response", 1, (request) => isWrite(request) && request.url.includes("conversations"));
  await usageStore.saveRating({ key, seq: 1, userKey: "p", reaction: "like", comment: "", at: Date.now() });
  expect((await userStore.getState("p")).tokensToday).toBe(12);
  expect((await adminStore.getUsage(today, today)).total).toMatchObject({ turnCounts: { answered: 2 }, like: 1 });
});
