import { randomBytes } from "node:crypto";
import { QueueClient } from "@azure/storage-queue";
import * as fc from "fast-check";
import { afterEach, describe, expect, it, vi } from "vitest";
import { getSequenceRange } from "../../shared/conversation/erasure.ts";
import { formatUtcDate } from "../../shared/lib/time.ts";
import {
  createConversationKey,
  createHead,
  createJournal,
  createPendingQuestion,
  createSummary,
  createTurn,
} from "./samples.ts";
import { createErrorMatcher, startStorageFixture } from "./storage-fixture.ts";

const { proxy, directConnectionString, createInstance, createConversation, listEntities, createTableClient } =
  await startStorageFixture();
const today = formatUtcDate(Date.now());

afterEach(() => vi.useRealTimers());

describe("a conversation", () => {
  it("is empty until its first commit", async () => {
    expect(await createInstance().store.load(createConversationKey(), 5)).toEqual({ turns: [] });
  });

  it.each([[[]], [[createSummary(3, "So far")]]])(
    "loads its head, summary and newest turns in one request",
    async (summary) => {
      const turns = Array.from({ length: 12 }, (_, i) => createTurn(i + 1));
      const { key, etag, store } = await createConversation([...turns, ...summary, createJournal(12, "x")]);
      proxy.requests.length = 0;
      expect(await store.load(key, 4)).toEqual({
        head: createHead(1),
        etag,
        summary: summary[0],
        turns: turns.slice(8),
      });
      expect(proxy.requests).toHaveLength(1);
      expect((await store.load(key, 0)).turns).toEqual([]);
      expect(await store.getTurns(key, 9, 11)).toEqual(turns.slice(8, 11));
      expect(await store.getTurns(key, 0, Number.POSITIVE_INFINITY)).toEqual(turns);
      expect(await store.getTurns(key, 5, 4)).toEqual([]);
    },
  );

  it("accepts exactly one of many concurrent commits", async () => {
    const { key, etag, store } = await createConversation();
    const commits = Array.from({ length: 10 }, (_, i) =>
      store.commit(key, etag, { head: createHead(2), put: [createTurn(i + 2)] }),
    );
    const failures = (await Promise.allSettled(commits)).filter(({ reason }) => reason);
    expect(failures.map(({ reason }) => reason.code)).toEqual(Array(9).fill("conflict"));
    expect((await store.load(key, 20)).turns).toHaveLength(2);
  });

  it("distinguishes a duplicate row from a head that was changed, created or deleted, and writes nothing", async () => {
    const duplicate = { kind: "deduplication", id: "seen" };
    const { key, etag, store } = await createConversation([duplicate]);
    const change = {
      head: createHead(2),
      put: [createTurn(2)],
      insert: [{ kind: "deduplication", id: "new" }, duplicate],
    };
    await expect(store.commit(key, etag, change)).rejects.toMatchObject(createErrorMatcher("exists"));
    await expect(store.commit(key, undefined, change)).rejects.toMatchObject(createErrorMatcher("conflict"));
    await expect(store.commit(key, undefined, { head: createHead(2) })).rejects.toMatchObject(
      createErrorMatcher("conflict"),
    );
    await expect(store.commit(createConversationKey(), etag, change)).rejects.toMatchObject(
      createErrorMatcher("conflict"),
    );
    expect(await store.load(key, 5)).toMatchObject({ head: createHead(1), turns: [] });
    expect(await store.get(key, { kind: "deduplication", id: "new" })).toBeUndefined();
  });

  it("stores records whose ids are not valid row keys", async () => {
    const rows = ["a/b", "a?b#c", "it's", "%27", "~", "\u0000\ud800"].map((id) => createPendingQuestion(1, id));
    const { key, store } = await createConversation(rows);
    for (const row of rows) expect(await store.get(key, row)).toEqual(row);
    expect(await store.get(key, { kind: "question", id: "/".repeat(5000) })).toBeUndefined();
  });

  it("rejects a newer format, a foreign row and a corrupt row, without quoting them", async () => {
    const { key, store } = await createConversation();
    const overwriteHead = (properties) =>
      createTableClient("conversations").upsertEntity({ partitionKey: key, rowKey: "0", ...properties }, "Replace");
    await overwriteHead({ v: 2, d0: "{}" });
    await expect(store.load(key, 1)).rejects.toMatchObject(createErrorMatcher("unreadable", /format 2.*newer release/));
    await overwriteHead({});
    await expect(store.load(key, 1)).rejects.toMatchObject(createErrorMatcher("unreadable", /another program/));
    await overwriteHead({ v: 1, d0: '{"kind":"head","next":"secret"}' });
    await expect(store.load(key, 1)).rejects.toMatchObject(
      createErrorMatcher("unreadable", /\/0 is damaged at "next"$/),
    );
  });

  it("deletes the selected turns with their dependent rows and files", async () => {
    const seen = { kind: "deduplication", id: "seen", seq: 1, expiresAt: Date.now() + 1e6 };
    const turns = Array.from({ length: 90 }, (_, i) => createTurn(i + 1));
    const { key, etag, store, fileStore, usageStore, adminStore } = await createConversation(turns);
    const dependents = [
      createJournal(1, "x".repeat(600_000)),
      createPendingQuestion(1, "p"),
      { kind: "deduplication", id: "message", seq: 1 },
    ];
    const laterTurns = Array.from({ length: 30 }, (_, i) => createTurn(i + 91));
    await store.commit(key, etag, { head: createHead(120), put: [...dependents, seen, ...laterTurns] });
    for (const seq of [1, 120]) await fileStore.put(key, seq, 0, Buffer.from("file"));
    await usageStore.saveRating({ key, seq: 1, userKey: "p", reaction: "like", comment: "", at: Date.now() });
    await Promise.all([
      store.deleteTurns(key, getSequenceRange(119)),
      createInstance().store.deleteTurns(key, getSequenceRange(119)),
    ]);
    expect((await listEntities("conversations")).map(({ rowKey }) => rowKey)).toEqual(["0", "1:9999999879", "3:seen"]);
    expect([await fileStore.get(key, 1, 0), String(await fileStore.get(key, 120, 0))]).toEqual([undefined, "file"]);
    expect((await adminStore.listRatings({ from: today, to: today, limit: 5 })).ratings).toEqual([]);
  });
});

describe("long values and special characters", () => {
  it("round-trips any string", async () => {
    const specialStrings = [
      "\0",
      "\ud800",
      "\udfff",
      "😀",
      "\u2028",
      "\uffff",
      "\r\n",
      '"}',
      "\\",
      "--batch_",
      "HTTP/1.1 500",
      "$&",
    ];
    const unit = fc.oneof(fc.constantFrom(...specialStrings), fc.string({ unit: "binary", maxLength: 3 }));
    const { store } = createInstance();
    const property = fc.property(fc.string({ unit }), fc.constantFrom(1, 3000), async (text, repeatCount) => {
      const [key, turn] = [createConversationKey(), createTurn(1, { text: text.repeat(repeatCount) })];
      await store.commit(key, undefined, { head: createHead(1), insert: [turn] });
      expect(await store.get(key, turn)).toEqual(turn);
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  it("stores a value of several entities, and keeps it when its replacement conflicts", async () => {
    const turn = createTurn(1, { answer: "a😀語".repeat(400_000) });
    const { key, etag, store } = await createConversation([turn]);
    await store.commit(key, etag, { head: createHead(1) });
    const late = store.commit(key, etag, {
      head: createHead(1),
      put: [createTurn(1, { answer: "b".repeat(500_000) })],
    });
    await expect(late).rejects.toMatchObject(createErrorMatcher("conflict"));
    expect((await store.load(key, 1)).turns).toEqual([turn]);
  });

  it("commits rows that each fit an entity and together exceed 4 MiB", async () => {
    const rows = [1, 2, 3, 4, 5].map((seq) => createJournal(seq, "語".repeat(310_000)));
    const { key, store } = await createConversation(rows);
    for (const row of rows) expect(await store.get(key, row)).toEqual(row);
  });

  it("rejects more rows than a transaction allows, before sending any", async () => {
    const put = Array.from({ length: 100 }, (_, i) => createTurn(i + 1));
    await expect(createConversation(put)).rejects.toMatchObject(createErrorMatcher("too-large", /101 rows/));
    expect(proxy.requests).toEqual([]);
  });
});

describe("users", () => {
  it("loses no update when instances write at once", async () => {
    const instances = [createInstance(), createInstance(), createInstance()];
    await Promise.all(
      instances.flatMap(({ userStore }) =>
        Array.from({ length: 20 }, () => userStore.recordUsage("p", 10, Date.now())),
      ),
    );
    expect(await createInstance().userStore.getState("p")).toEqual({
      grants: [],
      tokensToday: 600,
      turnsLastMinute: 60,
    });
  });

  it("records usage in one request after the state was read", async () => {
    const { userStore } = createInstance();
    await userStore.getState("p");
    proxy.requests.length = 0;
    await userStore.recordUsage("p", 1);
    await userStore.recordUsage("p", 1);
    expect(proxy.requests.map(({ method }) => method)).toEqual(["POST", "PUT"]);
  });

  it("resets the turn count after a minute and the token count at midnight, UTC", async () => {
    const { userStore } = createInstance();
    vi.setSystemTime("2030-05-01T23:58:00Z");
    await userStore.recordUsage("p", 9, Date.now());
    vi.setSystemTime("2030-05-01T23:59:01Z");
    expect(await userStore.getState("p")).toMatchObject({ tokensToday: 9, turnsLastMinute: 0 });
    vi.setSystemTime("2030-05-02T00:00:00Z");
    await userStore.recordUsage("p", 2);
    expect((await userStore.getState("p")).tokensToday).toBe(2);
  });

  it("does not restore a grant that another instance revoked", async () => {
    const [first, second] = [createInstance().userStore, createInstance().userStore];
    const [send, move] = ["send", "move"].map((tool) => ({ toolId: `mail/${tool}`, server: "Mail", tool }));
    for (const grant of [send, send, move]) await first.addGrant("p", grant);
    expect(await second.revokeGrant("p", send.toolId)).toEqual([move]);
    await first.recordUsage("p", 1);
    expect((await first.getState("p")).grants).toEqual([move]);
  });
});

describe("usage and ratings", () => {
  it("batches a burst of turns in one write", async () => {
    const { usageStore, adminStore } = createInstance();
    await usageStore.recordTurn(
      createTurn(1, { result: { toolCalls: [{ toolId: "__proto__", status: "error", ms: 5 }] } }),
    );
    proxy.requests.length = 0;
    await Promise.all(Array.from({ length: 50 }, (_, i) => usageStore.recordTurn(createTurn(i, { ms: 1234 }))));
    expect(proxy.requests).toHaveLength(1);
    expect((await adminStore.getUsage(today, today)).total).toMatchObject({
      turnCounts: { answered: 51 },
      usage: { input: 51_000, cachedInput: 30_600, output: 10_200 },
      answerMs: { 1200: 50, 2000: 1 },
      tools: [
        { toolId: "__proto__", calls: 1, failures: 1, ms: 5 },
        { toolId: "docs/search", calls: 50, failures: 0, ms: 6000 },
      ],
    });
  });

  it("replaces a user's rating of a turn, and copies no text", async () => {
    const { key, usageStore, adminStore } = await createConversation();
    const first = { key, seq: 1, userKey: "p", reaction: "like", comment: "Good", at: Date.parse("2030-01-01") };
    const second = { ...first, reaction: "dislike", comment: "Wrong", at: Date.parse("2030-01-03") - 1 };
    for (const rating of [first, second, second]) await usageStore.saveRating(rating);
    const range = { from: "2030-01-01", to: "2030-01-02" };
    expect(await adminStore.listRatings({ ...range, limit: 5 })).toMatchObject({
      ratings: [{ rating: second, turn: { seq: 1 } }],
    });
    expect((await adminStore.getUsage(range.from, range.to)).total).toMatchObject({ like: 0, dislike: 1 });
    expect(JSON.stringify(await listEntities("ledger"))).not.toMatch(/Good|Wrong|Question|Answer /);
  });
});

describe("queues and files", () => {
  const receiveMessages = async (name) => {
    const { receivedMessageItems } = await new QueueClient(directConnectionString, name).receiveMessages({
      numberOfMessages: 32,
    });
    return receivedMessageItems.map(({ messageText, expiresOn }) => [
      JSON.parse(atob(messageText)),
      expiresOn.getUTCFullYear(),
    ]);
  };

  it("keeps a recovery message invisible for its delay", async () => {
    await createInstance().queues.enqueueRecovery({ key: "later" }, 60_000);
    await createInstance().queues.enqueueRecovery({ key: "now", upTo: 3 }, -5);
    expect(await receiveMessages("wake")).toEqual([[{ key: "now", upTo: 3 }, 9999]]);
  });

  it("queues reports that never expire, and only when threat protection is configured", async () => {
    await createInstance().queues.enqueueThreatReport({ key: "k", seq: 1 });
    expect(proxy.requests).toEqual([]);
    await createInstance({ AGENT365_ENDPOINT: "https://example.com" }).queues.enqueueThreatReport({ key: "k", seq: 2 });
    expect(await receiveMessages("threat-protection")).toEqual([[{ key: "k", seq: 2, failures: 0 }, 9999]]);
  });

  it("keeps files byte for byte and removes one turn's only", async () => {
    const { fileStore } = createInstance();
    const [key, bytes] = [createConversationKey(), randomBytes(3_000_000)];
    await fileStore.put(key, 1, 0, new Uint8Array(bytes).subarray(10));
    await fileStore.put(key, 10, 0, new Uint8Array());
    expect((await fileStore.get(key, 1, 0)).equals(bytes.subarray(10))).toBe(true);
    await fileStore.remove(key, 1);
    expect([await fileStore.get(key, 1, 0), await fileStore.get(key, 10, 0)]).toEqual([undefined, Buffer.alloc(0)]);
  });
});
