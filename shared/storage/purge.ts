// Deletes expired rows and orphaned parts, and erases what is past retention. It reads two indexes, not the table.

import type { AdminStore, PurgeOptions, RetentionOptions } from "../conversation/admin-store.ts";
import { StoreError } from "../conversation/store.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import { log } from "../lib/log.ts";
import { MINUTE } from "../lib/time.ts";
import { formatTimeColumn } from "./conversations.ts";
import type { Entity, Page } from "./entities.ts";
import { addExpiryEntries, type ExpiryEntry, formatDueFilter, purgeExpiryEntry } from "./expiry-index.ts";
import type { RatingStore } from "./ratings.ts";
import { REQUEST_CONCURRENCY } from "./resource.ts";
import {
  addRetentionEntry,
  applyRetention,
  formatRetentionFilter,
  parseRetentionEntry,
  type RetentionDependencies,
} from "./retention.ts";
import { PART_PREFIX } from "./row-keys.ts";
import { type PurgeCheckpoint, purgeCheckpointSchema } from "./row-schemas.ts";
import type { Table } from "./table.ts";
import { CONVERSATION_PREFIX } from "./users.ts";

interface Dependencies extends RetentionDependencies {
  userTable: Table;
  ratings: Pick<RatingStore, "deleteRatingsBefore">;
}

/** The state of one run. */
interface Run extends Dependencies {
  deadline: number;
  deletedCount: number;
}

type KeyRange = readonly [from: string, below: string];

/** Conversation keys are hexadecimal. Four concurrent scans use less than half of an account's throughput. */
const KEY_RANGES: readonly KeyRange[] = [
  ["0", "4"],
  ["4", "8"],
  ["8", "c"],
  ["c", "g"],
];

/** The partition of the `ledger` table that has the progress of each scan. */
const CHECKPOINT_PARTITION_KEY = "purge";
const PARTICIPANTS_CHECKPOINT = "participants";
/** Between this instance's clock and the timestamps of the storage service. */
const MAX_CLOCK_SKEW_MS = 10 * MINUTE;

const loadCheckpoint = async ({ ledgerTable }: Run, rowKey: string): Promise<PurgeCheckpoint> =>
  (await ledgerTable.get(CHECKPOINT_PARTITION_KEY, rowKey, purgeCheckpointSchema))?.value ?? {};

async function saveCheckpoint({ ledgerTable }: Run, rowKey: string, value: PurgeCheckpoint): Promise<void> {
  await ledgerTable.write(CHECKPOINT_PARTITION_KEY, [{ rowKey, value }]);
}

/** Returns false if the deadline passed before the last page. */
async function processPages(
  run: Run,
  pages: AsyncIterable<Page>,
  processPage: (page: Page) => Promise<unknown>,
): Promise<boolean> {
  for await (const page of pages) {
    await processPage(page);
    if (page.continuationToken && Date.now() >= run.deadline) return false;
  }
  return true;
}

/** Runs `purge`, which returns a number of deleted rows. Returns false if conversation `key` was skipped. */
async function purgeConversation(run: Run, key: string, purge: () => Promise<number>): Promise<boolean> {
  try {
    const rowCount = await purge();
    run.deletedCount += rowCount;
    return true;
  } catch (error) {
    // A damaged or contended conversation must not block the ones after it.
    if (!(error instanceof StoreError) || error.code === "unavailable") throw error;
    log.error("purge.conversation_skipped", { key, error });
    return false;
  }
}

/** Adds the rows that were stored before the expiry index existed to it. Each range is scanned once, ever. */
async function backfillExpiryIndex(run: Run, [from, below]: KeyRange): Promise<boolean> {
  const { resume, isIndexed } = await loadCheckpoint(run, from);
  if (isIndexed) return true;
  const pages = run.conversationTable.scan({
    filter: `PartitionKey ge '${from}' and PartitionKey lt '${below}' and (expires ge '0' or RowKey ge '${PART_PREFIX}')`,
    select: ["expires"],
    continuationToken: resume,
  });
  const createEntry = ({ partitionKey: key, rowKey, expires }: Entity): ExpiryEntry =>
    typeof expires === "string" ? { key, rowKey, dueAt: Date.parse(expires) } : { key, rowKey: PART_PREFIX, dueAt: 0 };
  return processPages(run, pages, async ({ entities, continuationToken }) => {
    await addExpiryEntries(run.ledgerTable, entities.map(createEntry));
    await saveCheckpoint(run, from, continuationToken ? { resume: continuationToken } : { isIndexed: true });
  });
}

function purgeDueRows(run: Run): Promise<boolean> {
  const { conversationTable, ledgerTable } = run;
  return processPages(run, ledgerTable.scan({ filter: formatDueFilter(), select: [] }), ({ entities }) =>
    mapConcurrently(entities, REQUEST_CONCURRENCY, (entry) =>
      purgeConversation(run, entry.rowKey.split("|")[1] ?? "", () =>
        purgeExpiryEntry(conversationTable, ledgerTable, entry),
      ),
    ),
  );
}

/** Visits the conversations that have gained a participant since the last run. Every new conversation has. */
async function visitNewConversations(run: Run, retention: RetentionOptions): Promise<boolean> {
  const checkpoint = await loadCheckpoint(run, PARTICIPANTS_CHECKPOINT);
  const { resume, since = 0, startedAt = Date.now() - MAX_CLOCK_SKEW_MS } = checkpoint;
  const pages = run.userTable.scan({
    filter: `RowKey ge '${CONVERSATION_PREFIX}' and RowKey lt '${PART_PREFIX}' and Timestamp ge datetime'${formatTimeColumn(since)}'`,
    select: [],
    continuationToken: resume,
  });
  return processPages(run, pages, async ({ entities, continuationToken }) => {
    const keys = new Set(entities.map(({ rowKey }) => rowKey.slice(CONVERSATION_PREFIX.length)));
    await mapConcurrently(keys, REQUEST_CONCURRENCY, async (key) => {
      const entry = { key, firstSeq: 1 };
      const isDone = await purgeConversation(run, key, () => applyRetention(run, entry, retention));
      if (!isDone) await addRetentionEntry(run.ledgerTable, entry, 0);
    });
    const next = continuationToken ? { resume: continuationToken, since, startedAt } : { since: startedAt };
    await saveCheckpoint(run, PARTICIPANTS_CHECKPOINT, next);
  });
}

function visitDueConversations(run: Run, retention: RetentionOptions): Promise<boolean> {
  const { ledgerTable } = run;
  const pages = ledgerTable.scan({ filter: formatRetentionFilter(retention), select: [] });
  return processPages(run, pages, ({ entities }) =>
    mapConcurrently(entities, REQUEST_CONCURRENCY, async (entity) => {
      const entry = parseRetentionEntry(entity.rowKey);
      const isDone = await purgeConversation(run, entry.key, () => applyRetention(run, entry, retention));
      if (isDone) await ledgerTable.deleteUnchanged([entity]);
    }),
  );
}

async function purgeRows(run: Run): Promise<boolean> {
  // The backfill gets half of the time, so that a long one does not keep indexed rows from expiring.
  const backfill = { ...run, deadline: (Date.now() + run.deadline) / 2 };
  const results = await Promise.all(KEY_RANGES.map((keyRange) => backfillExpiryIndex(backfill, keyRange)));
  return (await purgeDueRows(run)) && !results.includes(false);
}

async function purgeTurns(run: Run, retention: RetentionOptions): Promise<boolean> {
  const results = [
    await visitDueConversations(run, retention),
    await visitNewConversations(run, retention),
    // These remain after the erasure of another user's turn.
    await run.ratings.deleteRatingsBefore(retention.before, run.deadline),
  ];
  return !results.includes(false);
}

/** Implements `AdminStore.purge`. */
export async function purgeExpired(
  dependencies: Dependencies,
  { deadline, retention }: PurgeOptions,
): ReturnType<AdminStore["purge"]> {
  const run: Run = { ...dependencies, deadline, deletedCount: 0 };
  const results = await Promise.all([purgeRows(run), !retention || purgeTurns(run, retention)]);
  return { deletedCount: run.deletedCount, complete: !results.includes(false) };
}
