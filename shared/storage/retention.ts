// The `retention` partition of the `ledger` table lists each conversation under the time of its oldest turn, so that the
// purge visits only those with a turn past retention. Only the purge writes it.
import type { RetentionOptions } from "../conversation/admin-store.ts";
import type { Store } from "../conversation/store.ts";
import { formatTimeColumn } from "./conversations.ts";
import { quoteString } from "./entities.ts";
import { getRowKey } from "./row-keys.ts";
import type { Table } from "./table.ts";

const PARTITION_KEY = "retention";
const MIN_RANGE_SIZE = 8;
const MAX_RANGE_SIZE = 1000;

export interface RetentionDependencies {
  conversationTable: Table;
  ledgerTable: Table;
  store: Pick<Store, "get">;
}

/** No stored turn of conversation `key` precedes `firstSeq`. */
interface RetentionEntry {
  key: string;
  firstSeq: number;
}

export const formatRetentionFilter = ({ before }: RetentionOptions): string =>
  `PartitionKey eq '${PARTITION_KEY}' and RowKey lt '${formatTimeColumn(before)}'`;

export function parseRetentionEntry(rowKey: string): RetentionEntry {
  const [, key = "", firstSeq] = rowKey.split("|");
  return { key, firstSeq: Number(firstSeq) };
}

export async function addRetentionEntry(ledgerTable: Table, entry: RetentionEntry, acceptedAt: number): Promise<void> {
  const rowKey = `${formatTimeColumn(acceptedAt)}|${entry.key}|${entry.firstSeq}`;
  await ledgerTable.write(PARTITION_KEY, [{ rowKey, value: {} }]);
}

/** Yields the stored turns from `firstSeq` to `lastSeq` in ascending order, reading ranges that double in size. */
async function* scanTurnTimes(
  table: Table,
  { key, firstSeq }: RetentionEntry,
  lastSeq: number,
): AsyncIterable<{ seq: number; acceptedAt: number }> {
  let rangeSize = MIN_RANGE_SIZE;
  for (let seq = firstSeq; seq <= lastSeq; seq += rangeSize, rangeSize = Math.min(2 * rangeSize, MAX_RANGE_SIZE)) {
    const [from, to] = [seq + rangeSize - 1, seq].map((each) => getRowKey({ kind: "turn", seq: each }));
    const filter = `PartitionKey eq ${quoteString(key)} and RowKey ge '${from}' and RowKey le '${to}'`;
    const pages = await Array.fromAsync(table.scan({ filter, select: ["seq", "accepted"] }));
    for (const row of pages.flatMap(({ entities }) => entities).reverse()) {
      yield { seq: Number(row.seq), acceptedAt: Date.parse(String(row.accepted)) };
    }
  }
}

/** Erases the conversation's expired turns, lists it under its oldest remaining one, and returns the number erased. */
export async function applyRetention(
  { conversationTable, ledgerTable, store }: RetentionDependencies,
  entry: RetentionEntry,
  { before, eraseExpired }: RetentionOptions,
): Promise<number> {
  const { key } = entry;
  const nextSeq = (await store.get(key, { kind: "head" }))?.nextSeq ?? 1;
  const expiredSeqs = new Set<number>();
  let oldest: { seq: number; acceptedAt: number } | undefined;
  for await (const turn of scanTurnTimes(conversationTable, entry, nextSeq - 1)) {
    if (turn.acceptedAt >= before) {
      oldest = turn;
      break;
    }
    expiredSeqs.add(turn.seq);
  }
  if (expiredSeqs.size) await eraseExpired(key, expiredSeqs);
  // A conversation without turns is found again through its next participant. A turn that arrived during this erasure
  // may not have indexed one, so the conversation is visited once more.
  if (expiredSeqs.size) oldest ??= { seq: nextSeq, acceptedAt: Date.now() };
  if (oldest) await addRetentionEntry(ledgerTable, { key, firstSeq: oldest.seq }, oldest.acceptedAt);
  return expiredSeqs.size;
}
