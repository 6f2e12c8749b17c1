// Every release must read the raw entities in test/fixtures/storage-v1.json.gz. A released format's file never changes.
// To write the file of a new format: WRITE_STORAGE_FIXTURE=1 npx vitest run test/storage/fixture
import { readFileSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { getUserKey, getUserKeyById } from "../../shared/domain/keys.ts";
import { TABLES } from "../../shared/storage/names.ts";
import { serializeRating, serializeRecord, serializeTotals } from "../../shared/storage/row-mappers.ts";
import { rowSchema } from "../../shared/storage/row-schemas.ts";
import { createAllRecords, GRANT } from "./all-records.ts";
import { ADA, createHead, getConversationKey } from "./samples.ts";
import { importTables, startStorageFixture } from "./storage-fixture.ts";

const FIXTURE_URL = new URL("../fixtures/storage-v1.json.gz", import.meta.url);
const KEY = getConversationKey("a:chat");
const USER_KEY = getUserKey(ADA);
const DAY = "2027-01-04";

const { createInstance, directConnectionString, listEntities } = await startStorageFixture();

beforeEach(() => void vi.setSystemTime(DAY));
afterEach(() => vi.useRealTimers());

const readFixture = () => JSON.parse(gunzipSync(readFileSync(FIXTURE_URL)).toString());

/** The result's field names are those of `meaning` in the fixture file, and its values are in the stored format. */
async function readAllData({ adminStore, store }) {
  const allRecords = await Array.fromAsync(adminStore.listRecords(KEY));
  const { ratings } = await adminStore.listRatings({ from: DAY, to: DAY, limit: 9 });
  return {
    rows: allRecords.map(serializeRecord),
    newest: (await store.load(KEY, 2)).turns.map(({ seq }) => seq),
    byKey: await Promise.all(allRecords.map(async (record) => serializeRecord(await store.get(KEY, record)).kind)),
    standing: await adminStore.getUserState(USER_KEY),
    conversations: await adminStore.listUserConversations(USER_KEY),
    knownAs: await adminStore.findUsersByAlias(getUserKeyById(ADA.id)),
    usage: serializeTotals((await adminStore.getUsage(DAY, DAY)).total),
    ratings: ratings.map(({ rating }) => serializeRating(rating)),
    reports: await adminStore.countUndeliveredReports(9),
  };
}

/** Writes every kind of row through the adapter, and returns the content of a fixture file. */
async function createFixture() {
  const storage = createInstance();
  const { store, userStore, usageStore, reportBacklog, adminStore } = storage;
  const put = createAllRecords();
  const head = { ...createHead(7, 10), lease: { owner: "worker", expiresAt: Date.now() } };
  await store.commit(KEY, undefined, { head, put });
  await userStore.addConversation(USER_KEY, KEY, getUserKeyById(ADA.id));
  await userStore.recordUsage(USER_KEY, 1200, Date.now());
  await userStore.addGrant(USER_KEY, GRANT);
  await usageStore.recordTurn(put.find(({ kind }) => kind === "turn"));
  await usageStore.saveRating({
    key: KEY,
    seq: 1,
    userKey: USER_KEY,
    reaction: "dislike",
    comment: "Too short",
    at: Date.now(),
  });
  await reportBacklog.storeUndelivered({ key: KEY, seq: 1 });
  await adminStore.purge({ deadline: 0 });
  expect(await Array.fromAsync(adminStore.listRecords(KEY))).toEqual(expect.arrayContaining(put));
  const tables = {};
  for (const name of Object.values(TABLES)) {
    // The purge's index is derived from the other rows.
    const entities = (await listEntities(name)).filter(({ partitionKey }) => partitionKey !== "expiry");
    tables[name] = entities.map(({ etag, timestamp, ...entity }) => entity);
  }
  return { tables, meaning: await readAllData(storage) };
}

/** Masks the random ids and shard numbers, and the order of JSON keys. Long values are compared through `meaning`. */
function normalizeTables(tables) {
  // The fixture predates the optional columns by which turns are filtered.
  const json = JSON.stringify(tables, (name, value) =>
    name === "sender" || name === "quoting" || name === "senderAlias" ? undefined : value,
  )
    .replace(/~[\da-f-]{36}~/g, "~version~")
    .replaceAll(new RegExp(`"${DAY}:\\d"`, "g"), '"shard"');
  return JSON.parse(json, function (name, value) {
    if (!/^d\d$/.test(name)) return value;
    if (this.partitionKey === "purge") return JSON.parse(value).resume;
    const isChunk = "length" in this || this.rowKey.startsWith("~");
    return isChunk ? value.length : JSON.parse(value, (key, field) => (key === "stamps" ? field.length : field));
  });
}

it.runIf(process.env.WRITE_STORAGE_FIXTURE)("writes the fixture file", async () => {
  writeFileSync(FIXTURE_URL, gzipSync(JSON.stringify(await createFixture())));
});

it("reads every row of storage format 1", async () => {
  const { tables, meaning } = readFixture();
  await importTables(directConnectionString, tables);
  const storage = createInstance();
  expect(await readAllData(storage)).toMatchObject(meaning);
  expect(new Set(meaning.byKey)).toEqual(new Set(rowSchema.options.map(({ shape }) => shape.kind.value)));
  expect(await storage.adminStore.replayReports(Number.POSITIVE_INFINITY)).toBe(1);
  expect(await storage.adminStore.purge({ deadline: 0 })).toEqual({ deletedCount: 0, complete: true });
});

it("writes the keys, columns and values of storage format 1", async () => {
  const expected = readFixture();
  const actual = await createFixture();
  expect(normalizeTables(actual.tables)).toEqual(normalizeTables(expected.tables));
  expect(actual.meaning).toEqual(expected.meaning);
});
