import type { DeleteTurnsOptions } from "../conversation/store.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import { quoteString } from "./entities.ts";
import type { BlobFileStore } from "./files.ts";
import type { RatingStore } from "./ratings.ts";
import { REQUEST_CONCURRENCY } from "./resource.ts";
import { getOwnerRowKey, ROW_PREFIX } from "./row-keys.ts";
import type { Table } from "./table.ts";

/** Up to this many turns, listing the files of each costs less than listing those of a long conversation. */
const MAX_SEPARATE_FILE_LISTINGS = 8;
/** A filter may have 15 comparisons. */
const MAX_SEQ_RANGES = 6;

interface Dependencies {
  conversationTable: Table;
  files: Pick<BlobFileStore, "remove" | "removeSelected">;
  ratings: Pick<RatingStore, "readRating" | "deleteRating">;
}

/** Returns a condition that every one of `seqs` satisfies: their ranges, split at the widest gaps. */
function formatSeqCondition(seqs: ReadonlySet<number>): string {
  const sorted = [...seqs].sort((a, b) => a - b);
  const getGap = (index: number): number => (sorted[index] ?? 0) - (sorted[index - 1] ?? Number.NEGATIVE_INFINITY);
  const startIndexes = [...sorted.keys()]
    .filter((index) => getGap(index) > 1)
    .sort((a, b) => getGap(b) - getGap(a))
    .slice(0, MAX_SEQ_RANGES)
    .sort((a, b) => a - b);
  return startIndexes
    .map((start, index) => `(seq ge ${sorted[start]} and seq le ${sorted.at((startIndexes[index + 1] ?? 0) - 1)})`)
    .join(" or ");
}

/** Implements `Store.deleteTurns`. The turns' own rows go last, so that an interrupted erasure can still find the rest. */
export async function deleteTurns(
  { conversationTable, files, ratings }: Dependencies,
  key: string,
  seqs: ReadonlySet<number>,
  { keepsRatings }: DeleteTurnsOptions = {},
): Promise<void> {
  if (!seqs.size) return;
  const rowKeys: string[] = [];
  const ratingRowKeys: string[] = [];
  const filter = `PartitionKey eq ${quoteString(key)} and (${formatSeqCondition(seqs)})`;
  for await (const { entities } of conversationTable.scan({ filter, select: ["seq"] })) {
    for (const { rowKey, seq } of entities) {
      if (seqs.has(Number(seq))) (rowKey.startsWith(ROW_PREFIX.rating) ? ratingRowKeys : rowKeys).push(rowKey);
    }
  }
  if (seqs.size > MAX_SEPARATE_FILE_LISTINGS) await files.removeSelected(key, (seq) => seqs.has(seq));
  else await Promise.all(seqs.values().map((seq) => files.remove(key, seq)));
  await mapConcurrently(keepsRatings ? [] : ratingRowKeys, REQUEST_CONCURRENCY, async (rowKey) => {
    const rating = await ratings.readRating(key, rowKey);
    if (rating) await ratings.deleteRating(rating);
  });
  // The stable sort puts each row directly before its parts: a row whose parts are missing is unreadable.
  rowKeys.sort((a, b) => getOwnerRowKey(b).localeCompare(getOwnerRowKey(a)));
  await conversationTable.deleteRows(key, rowKeys);
}
