// A rating is stored in its conversation's partition. The `ledger` table indexes ratings by reaction and time.
import type { AdminStore, RatingPage } from "../conversation/admin-store.ts";
import { findMessageTurn } from "../conversation/requests.ts";
import { type Store, StoreError, type UsageStore } from "../conversation/store.ts";
import type { Rating } from "../domain/rating.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import { retry } from "../lib/retry.ts";
import { DAY } from "../lib/time.ts";
import { type Entity, quoteString } from "./entities.ts";
import { REQUEST_CONCURRENCY } from "./resource.ts";
import { createPrefixRange, formatDescending, getRatingRowKey, ROW_PREFIX } from "./row-keys.ts";
import { parseRating, serializeRating } from "./row-mappers.ts";
import { ratingPointerSchema, ratingRowSchema } from "./row-schemas.ts";
import { CONFLICT_RETRY_OPTIONS } from "./shared-rows.ts";
import type { Table } from "./table.ts";
import type { TotalsStore } from "./totals.ts";

export interface RatingStore
  extends Pick<UsageStore, "saveRating" | "getRating">,
    Pick<Store, "deleteUserRatings">,
    Pick<AdminStore, "listRatings" | "listConversationRatings" | "deleteRating"> {
  readRating(key: string, rowKey: string): Promise<Rating | undefined>;
  /** Deletes the ratings given before `epochMs`. Returns false if it stopped at `deadline`. */
  deleteRatingsBefore(epochMs: number, deadline: number): Promise<boolean>;
}

interface Dependencies {
  conversationTable: Table;
  ledgerTable: Table;
  store: Pick<Store, "get">;
  totals: Pick<TotalsStore, "addToDay">;
}

const REACTIONS = ["like", "dislike"] as const;
const TIME_DIGITS = 14;

const ratingSchema = ratingRowSchema.transform(parseRating);

const getIndexPartitionKey = (reaction: string): string => `ratings:${reaction}`;
const formatIndexTime = (epochMs: number): string => formatDescending(epochMs, TIME_DIGITS);
const getIndexRowKey = ({ at, key, seq, userKey }: Rating): string => `${formatIndexTime(at)}:${key}:${seq}:${userKey}`;
const isSameIndexEntry = (a: Rating, b: Rating): boolean => a.at === b.at && a.reaction === b.reaction;

export function createRatingStore({ conversationTable, ledgerTable, store, totals }: Dependencies): RatingStore {
  const deleteIndexEntry = (rating: Rating): Promise<void> =>
    ledgerTable.deleteRows(getIndexPartitionKey(rating.reaction), [getIndexRowKey(rating)]);

  /** Stores `rating`, and returns the same user's previous rating of the turn. */
  function replaceRating(rating: Rating): Promise<Rating | undefined> {
    const { key, seq, userKey } = rating;
    const write = { rowKey: getRatingRowKey(seq, userKey), value: serializeRating(rating), columns: { seq } };
    let previous: Rating | undefined;
    return retry(async (attemptNumber) => {
      const row = await conversationTable.get(key, write.rowKey, ratingSchema);
      // An earlier attempt was applied, and its response was lost.
      if (attemptNumber > 1 && row && isSameIndexEntry(row.value, rating)) return previous;
      previous = row?.value;
      const result = await conversationTable.write(key, [{ ...write, etag: row?.etag, isInsert: !row }]);
      if (!result.ok) throw new StoreError("conflict", "the rating changed during every attempt to replace it");
      return previous;
    }, CONFLICT_RETRY_OPTIONS);
  }

  /** Returns an empty array if the entry's rating has been replaced or deleted. */
  async function resolveIndexEntry(entry: Entity): Promise<RatingPage["ratings"]> {
    const { key, seq, person: userKey, at } = await ledgerTable.readValue(entry, ratingPointerSchema);
    const [row, turn] = await Promise.all([
      conversationTable.get(key, getRatingRowKey(seq, userKey), ratingSchema),
      store.get(key, { kind: "turn", seq }),
    ]);
    const isCurrent = row?.value.at === at && getIndexPartitionKey(row.value.reaction) === entry.partitionKey;
    return isCurrent ? [{ rating: row.value, turn, messageTurn: await findMessageTurn(store, key, turn) }] : [];
  }

  const ratings: RatingStore = {
    readRating: async (key, rowKey) => (await conversationTable.get(key, rowKey, ratingSchema))?.value,
    getRating: ({ key, seq }, userKey) => ratings.readRating(key, getRatingRowKey(seq, userKey)),
    async deleteRatingsBefore(epochMs, deadline) {
      for (const partitionKey of REACTIONS.map(getIndexPartitionKey)) {
        const filter = `PartitionKey eq '${partitionKey}' and RowKey ge '${formatIndexTime(epochMs - 1)}'`;
        for await (const { entities, continuationToken } of ledgerTable.scan({ filter })) {
          await mapConcurrently(entities, REQUEST_CONCURRENCY, async (entry) => {
            const { key, seq, person: userKey } = await ledgerTable.readValue(entry, ratingPointerSchema);
            const rowKey = getRatingRowKey(seq, userKey);
            const rating = await ratings.readRating(key, rowKey);
            if (rating && rating.at < epochMs) await conversationTable.deleteRows(key, [rowKey]);
            await ledgerTable.deleteUnchanged([entry]);
          });
          if (continuationToken && Date.now() >= deadline) return false;
        }
      }
      return true;
    },
    async deleteUserRatings(key, userKey) {
      for (const rating of await ratings.listConversationRatings(key, userKey)) await ratings.deleteRating(rating);
    },
    async saveRating(rating) {
      const indexEntry = { rowKey: getIndexRowKey(rating), value: ratingPointerSchema.parse(serializeRating(rating)) };
      await ledgerTable.write(getIndexPartitionKey(rating.reaction), [indexEntry]);
      const previous = await replaceRating(rating);
      await Promise.all([
        totals.addToDay(rating.at, { [rating.reaction]: 1 }),
        previous && totals.addToDay(previous.at, { [previous.reaction]: -1 }),
        previous && !isSameIndexEntry(previous, rating) && deleteIndexEntry(previous),
      ]);
    },
    async listRatings({ from, to, reaction, after = "", limit }) {
      const newestKey = formatIndexTime(Date.parse(to) + DAY - 1);
      const below = formatIndexTime(Date.parse(from) - 1);
      const query = { from: after > newestKey ? after : newestKey, below, limit: limit + 1 };
      const partitionKeys = (reaction ? [reaction] : REACTIONS).map(getIndexPartitionKey);
      const results = await Promise.all(partitionKeys.map((key) => ledgerTable.queryRange(key, query)));
      const entries = results.flat().sort((a, b) => (a.rowKey < b.rowKey ? -1 : 1));
      const resolved = await mapConcurrently(entries.slice(0, limit), REQUEST_CONCURRENCY, resolveIndexEntry);
      return { ratings: resolved.flat(), next: entries[limit]?.rowKey };
    },
    async listConversationRatings(key, userKey) {
      const range = createPrefixRange(ROW_PREFIX.rating);
      if (userKey) {
        const filter = `PartitionKey eq ${quoteString(key)} and RowKey ge '${range.from}' and RowKey lt '${range.below}'`;
        const pages = await Array.fromAsync(conversationTable.scan({ filter, select: [] }));
        const rows = pages.flatMap(({ entities }) => entities).filter(({ rowKey }) => rowKey.endsWith(`:${userKey}`));
        const found = await mapConcurrently(rows, REQUEST_CONCURRENCY, ({ rowKey }) => ratings.readRating(key, rowKey));
        return found.filter((rating) => rating !== undefined);
      }
      const entities = await conversationTable.queryRange(key, range);
      return Promise.all(entities.map((entity) => conversationTable.readValue(entity, ratingSchema)));
    },
    async deleteRating(rating) {
      await deleteIndexEntry(rating);
      await conversationTable.deleteRows(rating.key, [getRatingRowKey(rating.seq, rating.userKey)]);
    },
  };
  return ratings;
}
