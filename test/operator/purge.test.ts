import { afterEach, describe, expect, it, vi } from "vitest";
import { DAY, formatUtcDate, HOUR } from "../../shared/lib/time.ts";
import {
  ADA,
  BEN,
  createHead,
  createJournal,
  createPendingQuestion,
  createSummary,
  createTurn,
} from "../storage/samples.ts";

import { GROUP_KEY, startOperatorFixture } from "./operator-fixture.ts";

const { proxy, createInstance, listEntities, createTableClient, createTestOperator, dumpTables } =
  await startOperatorFixture();

afterEach(() => vi.useRealTimers());

describe("the purge", () => {
  const expiredAt = Date.now() - HOUR;
  const listRowKeys = async () => (await listEntities("conversations")).map(({ rowKey }) => rowKey.slice(0, 13));

  it("deletes only expired records by default", async () => {
    const { addTurns, purge } = createTestOperator();
    const expired = [
      createJournal(1, "x", expiredAt),
      createPendingQuestion(1, "old", expiredAt),
      { kind: "deduplication", id: "old", expiresAt: expiredAt },
    ];
    const unexpired = [createPendingQuestion(1, "new"), { kind: "deduplication", id: "link", seq: 1 }];
    await addTurns(GROUP_KEY, [createTurn(1, { at: Date.now() - 4000 * DAY })], [...expired, ...unexpired]);
    proxy.fail("empty-page", 2, ({ url }) => url.includes("expires"));
    await purge();
    expect(await listRowKeys()).toEqual(["0", "1:9999999998", "3:link", "4:new"]);
  });

  it("keeps a row that was renewed after the scan read it", async () => {
    const { addTurns, purge, store } = createTestOperator();
    const etag = await addTurns(
      GROUP_KEY,
      [createTurn(1)],
      [createPendingQuestion(1, "again", expiredAt), createPendingQuestion(1, "old", expiredAt)],
    );
    let renewal = null;
    // Holds every deletion until the renewal, itself a transaction, is committed.
    proxy.fault = async ({ method, url }) => {
      if (method !== "DELETE" && (renewal || !url.includes("$batch"))) return;
      renewal ??= store.commit(GROUP_KEY, etag, { head: createHead(1), put: [createPendingQuestion(1, "again")] });
      await renewal;
    };
    await purge();
    expect(await listRowKeys()).toEqual(["0", "1:9999999998", "4:again"]);
  });

  it("deletes the parts of a replaced long value once they are an hour old", async () => {
    const { addTurns, purge, store } = createTestOperator();
    const etag = await addTurns(GROUP_KEY, [createTurn(1, { answer: "a".repeat(400_000) })]);
    const turn = createTurn(1, { answer: "b".repeat(400_000) });
    await store.commit(GROUP_KEY, etag, { head: createHead(1), put: [turn] });
    await purge();
    expect(await listRowKeys()).toHaveLength(6);
    vi.setSystemTime(Date.now() + 2 * HOUR);
    await purge();
    expect(await listRowKeys()).toHaveLength(4);
    expect(await store.get(GROUP_KEY, turn)).toEqual(turn);
  });

  it("applies RETENTION_DAYS to turns, files, ratings and summaries, despite an unreadable conversation", async () => {
    const { addTurns, purge, store, fileStore, saveRating, requestRoute } = createTestOperator({ RETENTION_DAYS: 30 });
    const turns = [
      createTurn(1, { at: Date.now() - 31 * DAY, text: "too old" }),
      createTurn(2, { at: Date.now() - 29 * DAY }),
    ];
    await addTurns(GROUP_KEY, turns, [createSummary(2, "too old")]);
    await addTurns("0", [createTurn(1, { at: 0 })]);
    await createTableClient("conversations").updateEntity({ partitionKey: "0", rowKey: "0", v: 2 });
    await fileStore.put(GROUP_KEY, 1, 0, Buffer.from("old"));
    await saveRating(GROUP_KEY, 1, ADA, "too old");
    await purge();
    expect(await dumpTables()).not.toContain("too old");
    expect(await fileStore.get(GROUP_KEY, 1, 0)).toBeUndefined();
    expect(await store.load(GROUP_KEY, 5)).toMatchObject({ head: createHead(2), turns: [{ seq: 2 }] });
    expect((await requestRoute(`ratings.json?to=${formatUtcDate(Date.now())}`)).json.ratings).toEqual([]);
  });

  it("deletes rows that were stored before the expiry index existed, when they expire", async () => {
    const { addTurns, purge } = createTestOperator();
    await addTurns(GROUP_KEY, [createTurn(1)], [createJournal(1, "x", expiredAt), createPendingQuestion(1, "new")]);
    for (const { partitionKey, rowKey } of await listEntities("ledger")) {
      await createTableClient("ledger").deleteEntity(partitionKey, rowKey);
    }
    await purge();
    expect(await listRowKeys()).toEqual(["0", "1:9999999998", "4:new"]);
    vi.setSystemTime(Date.now() + 2 * HOUR);
    await purge();
    expect(await listRowKeys()).toEqual(["0", "1:9999999998"]);
  });

  it("reads no conversation in which nothing is due, and erases each turn and remaining rating in time", async () => {
    const { addTurns, purge, saveRating, requestRoute } = createTestOperator({ RETENTION_DAYS: 30 });
    const turns = [25, 15, 5].map((age, index) =>
      createTurn(index + 1, { at: Date.now() - age * DAY, user: index === 2 ? BEN : ADA }),
    );
    await addTurns(GROUP_KEY, turns);
    await saveRating(GROUP_KEY, 3, ADA, "outlives its turn");
    await requestRoute(`erase?person=${BEN.objectId}`, "POST");
    vi.setSystemTime(Date.now() + HOUR);
    await purge();
    proxy.requests.length = 0;
    await purge();
    expect(proxy.requests.filter(({ url }) => url.includes("/conversations"))).toEqual([]);
    const turnCounts = [];
    for (let run = 0; run < 3; run++) {
      vi.setSystemTime(Date.now() + 10 * DAY);
      await purge();
      turnCounts.push((await listRowKeys()).filter((rowKey) => rowKey.startsWith("1:")).length);
    }
    expect(turnCounts).toEqual([1, 0, 0]);
    expect(await dumpTables()).not.toContain("outlives its turn");
  });

  it("stops at its deadline, and another instance resumes from there", async () => {
    const expiredRecords = Array.from({ length: 95 }, (_, index) => ({
      kind: "deduplication",
      id: `${index}`,
      expiresAt: expiredAt,
    }));
    for (let index = 0; index < 11; index++) await createTestOperator().addTurns(`f${index}`, [], expiredRecords);
    expect(await createInstance().adminStore.purge({ deadline: 0 })).toEqual({ deletedCount: 1000, complete: false });
    proxy.requests.length = 0;
    expect(await createInstance().adminStore.purge({ deadline: 0 })).toEqual({ deletedCount: 45, complete: true });
    expect(proxy.requests.filter(({ url }) => url.includes("NextPartitionKey"))).toHaveLength(1);
  });
});
