// The records of conversations: one partition of the `conversations` table for each.

import type { AdminStore, DependentRef } from "../conversation/admin-store.ts";
import { type Store, StoreError } from "../conversation/store.ts";
import type { ConversationRecord, RecordRef } from "../domain/records.ts";
import type { Turn } from "../domain/turn.ts";
import type { Properties } from "./codec.ts";
import { type Entity, quoteString } from "./entities.ts";
import { createPrefixRange, getRowKey, MAX_SEQ, PART_PREFIX, ROW_PREFIX } from "./row-keys.ts";
import { parseRecord, serializeRecord } from "./row-mappers.ts";
import { rowSchema } from "./row-schemas.ts";
import type { RowWrite, Table, Write } from "./table.ts";
import { createTurnScanner, getFilterColumns } from "./turn-scan.ts";

export type ConversationStore = Omit<Store, "deleteTurns" | "deleteUserRatings" | "updateHeldTurns"> &
  Pick<AdminStore, "listRecords" | "listDependentRefs">;

/** Time columns are ISO 8601 strings, which sort chronologically and need no EDM type annotation. */
export const formatTimeColumn = (epochMs: number): string => new Date(epochMs).toISOString();

/** `seq` is the turn that the row is deleted with. An expiring deduplication record has none, and outlives its turn. */
function getColumns(record: ConversationRecord): Properties {
  if (record.kind === "head" || record.kind === "summary") return {};
  if (record.kind === "turn") {
    return { seq: record.seq, accepted: formatTimeColumn(record.acceptedAt), ...getFilterColumns(record) };
  }
  if (record.expiresAt === undefined) return { seq: record.seq };
  return { seq: record.kind === "deduplication" ? undefined : record.seq, expires: formatTimeColumn(record.expiresAt) };
}

const createWrite = (record: ConversationRecord): RowWrite => ({
  rowKey: getRowKey(record),
  value: serializeRecord(record),
  columns: getColumns(record),
});

/** Turns are stored in descending order. */
const getAscendingTurns = (records: readonly ConversationRecord[]): Turn[] =>
  records.filter((record) => record.kind === "turn").reverse();

export function createConversationStore(table: Table): ConversationStore {
  const readRecords = (entities: readonly Entity[]): Promise<ConversationRecord[]> =>
    Promise.all(entities.map((entity) => table.readValue(entity, rowSchema).then(parseRecord)));

  const store: ConversationStore = {
    scanTurns: (key, filter) => createTurnScanner({ ...store, scan: table.scan })(key, filter),
    async deleteReplacedParts(key) {
      const filter = `PartitionKey eq ${quoteString(key)} and RowKey ge '${PART_PREFIX}'`;
      const pages = await Array.fromAsync(table.scan({ filter, select: [] }));
      const parts = pages.flatMap(({ entities }) => entities);
      if (!parts.length) return;
      // A listed part can belong to a commit in progress. That commit fails once the head's ETag has changed, and a
      // conflict here means that it already has.
      const row = await table.get(key, ROW_PREFIX.head, rowSchema);
      if (row) await table.write(key, [{ rowKey: ROW_PREFIX.head, ...row }]);
      await table.deleteOrphanedParts(
        key,
        parts.map(({ rowKey }) => rowKey),
      );
    },
    async load(key, turnCount) {
      const query = { from: ROW_PREFIX.head, below: ROW_PREFIX.journal, limit: turnCount + 2 };
      const entities = await table.queryRange(key, query);
      const firstTurnIndex = entities.findIndex(({ rowKey }) => rowKey.startsWith(ROW_PREFIX.turn));
      const records = await readRecords(firstTurnIndex < 0 ? entities : entities.slice(0, firstTurnIndex + turnCount));
      const head = records.find((record) => record.kind === "head");
      const summary = records.find((record) => record.kind === "summary");
      return { head, etag: head && entities[0]?.etag, summary, turns: getAscendingTurns(records) };
    },
    async get<Ref extends RecordRef>(key: string, ref: Ref) {
      const row = await table.get(key, getRowKey(ref), rowSchema);
      return row && (parseRecord(row.value) as Extract<ConversationRecord, { kind: Ref["kind"] }>);
    },
    async getTurns(key, firstSeq, lastSeq) {
      if (lastSeq < Math.max(1, firstSeq)) return [];
      const from = getRowKey({ kind: "turn", seq: Math.min(lastSeq, MAX_SEQ) });
      const below = getRowKey({ kind: "turn", seq: Math.max(0, firstSeq - 1) });
      return getAscendingTurns(await readRecords(await table.queryRange(key, { from, below })));
    },
    async commit(key, etag, { head, put = [], insert = [], remove = [] }) {
      const result = await table.write(key, [
        { ...createWrite(head), etag, isInsert: !etag },
        ...insert.map((record) => ({ ...createWrite(record), isInsert: true })),
        ...put.map(createWrite),
        ...remove.map((ref): Write => ({ rowKey: getRowKey(ref), isDelete: true })),
      ]);
      if (result.ok) return result.etag;
      const duplicate = insert[result.failedIndex - 1];
      if (duplicate) throw new StoreError("exists", `the ${duplicate.kind} record already exists`);
      throw new StoreError("conflict", "the conversation has changed since it was read");
    },
    async listDependentRefs(key) {
      const refs: DependentRef[] = [];
      for (const kind of ["journal", "question"] as const) {
        const { from, below } = createPrefixRange(ROW_PREFIX[kind]);
        const filter = `PartitionKey eq ${quoteString(key)} and RowKey ge '${from}' and RowKey lt '${below}'`;
        for await (const { entities } of table.scan({ filter, select: ["seq"] })) {
          // A question's id is a UUID or a digest, which its row key holds unescaped.
          refs.push(...entities.map(({ rowKey, seq }) => ({ kind, seq: Number(seq), id: rowKey.slice(from.length) })));
        }
      }
      return refs;
    },
    async *listRecords(key) {
      const filter = `PartitionKey eq ${quoteString(key)} and RowKey lt '${ROW_PREFIX.rating}'`;
      for await (const { entities } of table.scan({ filter })) yield* await readRecords(entities);
    },
  };
  return store;
}
