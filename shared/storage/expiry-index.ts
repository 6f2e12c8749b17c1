// The `expiry` partition of the `ledger` table lists the conversation rows that expire, by hour, so that the purge reads
// only those that are due. A turn without a card, a write or a handoff stores no such row.
import { mapConcurrently } from "../lib/concurrency.ts";
import { DAY, HOUR } from "../lib/time.ts";
import { formatTimeColumn } from "./conversations.ts";
import { type Entity, quoteString } from "./entities.ts";
import { REQUEST_CONCURRENCY } from "./resource.ts";
import { PART_PREFIX } from "./row-keys.ts";
import type { Table } from "./table.ts";

export const EXPIRY_PARTITION_KEY = "expiry";

/** A newer part can belong to a write that is still in progress. */
const MIN_ORPHAN_AGE_MS = HOUR;
/** Nothing records that a long value was replaced by a short one, so parts that are in use are checked again. */
const PART_RECHECK_INTERVAL_MS = DAY;

/** `rowKey` is that of a row of conversation `key`, or `PART_PREFIX` for all of its parts. */
export interface ExpiryEntry {
  key: string;
  rowKey: string;
  dueAt: number;
}

const formatHour = (epochMs: number): string => formatTimeColumn(epochMs).slice(0, 13);

export const createPartsEntry = (key: string): ExpiryEntry => ({
  key,
  rowKey: PART_PREFIX,
  dueAt: Date.now() + MIN_ORPHAN_AGE_MS,
});

/** Idempotent. Takes up to 100 `entries` in one request. */
export async function addExpiryEntries(ledgerTable: Table, entries: readonly ExpiryEntry[]): Promise<void> {
  const rowKeys = [...new Set(entries.map(({ key, rowKey, dueAt }) => `${formatHour(dueAt)}|${key}|${rowKey}`))];
  while (rowKeys.length) {
    const writes = rowKeys.splice(0, 100).map((rowKey) => ({ rowKey, value: {} }));
    await ledgerTable.write(EXPIRY_PARTITION_KEY, writes);
  }
}

/** Returns `table` with a `write` that concurrently indexes each row that has an `expires` column. */
export function withExpiryIndex(table: Table, ledgerTable: Table): Table {
  return {
    ...table,
    write(key, writes) {
      const entries = writes.flatMap((write): ExpiryEntry[] => {
        const expires = "columns" in write ? write.columns?.expires : undefined;
        return typeof expires === "string" ? [{ key, rowKey: write.rowKey, dueAt: Date.parse(expires) }] : [];
      });
      const result = table.write(key, writes);
      if (!entries.length) return result;
      // Both settle before a rejection, so that a retry does not overtake the first write.
      const indexing = addExpiryEntries(ledgerTable, entries);
      return Promise.allSettled([result, indexing]).then(() => indexing.then(() => result));
    },
  };
}

/** Deletes the orphaned parts of conversation `key`, and schedules another check if any part remains. */
async function purgeParts(table: Table, ledgerTable: Table, key: string): Promise<number> {
  const filter = `PartitionKey eq ${quoteString(key)} and RowKey ge '${PART_PREFIX}'`;
  const pages = await Array.fromAsync(table.scan({ filter, select: ["Timestamp"] }));
  const parts = pages.flatMap(({ entities }) => entities);
  const oldParts = parts.filter(({ timestamp }) => Date.parse(String(timestamp)) < Date.now() - MIN_ORPHAN_AGE_MS);
  const isOrphaned = await mapConcurrently(oldParts, REQUEST_CONCURRENCY, (part) => table.isOrphanedPart(part));
  const deletedCount = await table.deleteUnchanged(oldParts.filter((_, index) => isOrphaned[index]));
  if (deletedCount < parts.length) {
    const delayMs = oldParts.length < parts.length ? MIN_ORPHAN_AGE_MS : PART_RECHECK_INTERVAL_MS;
    await addExpiryEntries(ledgerTable, [{ key, rowKey: PART_PREFIX, dueAt: Date.now() + delayMs }]);
  }
  return deletedCount;
}

/** The filter for the entries whose hour has begun. */
export const formatDueFilter = (): string =>
  `PartitionKey eq '${EXPIRY_PARTITION_KEY}' and RowKey lt '${formatHour(Date.now() + HOUR)}'`;

/** Deletes the row that `entry` lists if it has expired, and then the entry. Returns the number of rows deleted. */
export async function purgeExpiryEntry(table: Table, ledgerTable: Table, entry: Entity): Promise<number> {
  const [hour, key = "", rowKey = ""] = entry.rowKey.split("|");
  let deletedCount = 0;
  if (rowKey === PART_PREFIX) deletedCount = await purgeParts(table, ledgerTable, key);
  else {
    const row = await table.getEntity(key, rowKey, ["PartitionKey", "RowKey", "expires"]);
    const expiresAt = Date.parse(String(row?.expires));
    if (row && expiresAt < Date.now()) deletedCount = await table.deleteUnchanged([row]);
    // A row that was renewed to another hour has another entry.
    else if (expiresAt && formatHour(expiresAt) === hour) return 0;
  }
  await ledgerTable.deleteUnchanged([entry]);
  return deletedCount;
}
