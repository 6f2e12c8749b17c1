import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { Conversation } from "../../shared/conversation/conversation.ts";
import { Lease } from "../../shared/conversation/lease.ts";
import { withLease, withoutLease } from "../../shared/domain/transitions.ts";
import { log } from "../../shared/lib/log.ts";
import { SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { createHead, createTurn } from "../storage/samples.ts";
import { createMemoryStore } from "./memory-store.ts";

const worker = { id: "owner", isQueueInvocation: false };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** Creates a lease on turn 1 in a store that responds to each commit after `responseDelayMs`. */
async function createLease(responseDelayMs = 2 * SECOND) {
  const store = createMemoryStore();
  const turn = { ...createTurn(1), state: "running" };
  const etag = store.commit("key", undefined, { head: withLease(createHead(0, 2), worker, Date.now()), put: [turn] });
  const slowStore = {
    ...store,
    commit: (...args) => Promise.all([store.commit(...args), sleep(responseDelayMs)]).then(([etag]) => etag),
  };
  const lease = new Lease(await Conversation.load(slowStore, "key"), worker, turn);
  return { store, etag, lease, warn: vi.spyOn(log, "warn").mockImplementation(() => {}) };
}

it("reports no lost lease when a heartbeat is due while the turn settles", async () => {
  const { store, lease, warn } = await createLease();
  await vi.advanceTimersByTimeAsync(4 * SECOND);
  const settling = lease.release(() => ({ head: withoutLease(createHead(1)) }));
  await vi.advanceTimersByTimeAsync(20 * SECOND);
  await settling;
  expect(store.get("key", { kind: "head" })).toEqual(createHead(1));
  expect(warn).not.toHaveBeenCalled();
});

it("reports a lease that another worker has taken", async () => {
  const { store, etag, lease, warn } = await createLease();
  store.commit("key", etag, { head: withLease(createHead(0, 2), { id: "other" }, Date.now()) });
  await vi.advanceTimersByTimeAsync(8 * SECOND);
  expect(lease.lost.aborted).toBe(true);
  expect(warn.mock.calls.map(([event]) => event)).toEqual(["lease.lost"]);
});

it("is not confirmed by a heartbeat that was stored before a stall", async () => {
  const { store, lease } = await createLease(30 * SECOND);
  await vi.advanceTimersByTimeAsync(25 * SECOND);
  store.commit("key", store.load("key", 1).etag, { head: withLease(createHead(0, 2), { id: "other" }, Date.now()) });
  const rejection = expect(lease.confirm()).rejects.toMatchObject({ code: "lease-lost" });
  await vi.advanceTimersByTimeAsync(15 * SECOND);
  await rejection;
});
