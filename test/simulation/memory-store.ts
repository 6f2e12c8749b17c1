import { StoreError } from "../../shared/conversation/store.ts";
import { listUserKeys } from "../../shared/domain/keys.ts";
import { parseRecord, serializeRecord } from "../../shared/storage/row-mappers.ts";
import { rowSchema } from "../../shared/storage/row-schemas.ts";

const getRowKey = (ref) => `${ref.kind}:${ref.id ?? ref.seq ?? ""}`;

/** An in-memory `Store` with Table Storage's rules for a transaction. Records pass through the stored format. */
export function createMemoryStore({ hasFencing = true, hasJournal = true } = {}) {
  const partitions = new Map();
  const getPartition = (key) => partitions.getOrInsertComputed(key, () => ({ rows: new Map(), version: 0 }));
  const getEtag = (key) => (getPartition(key).version ? String(getPartition(key).version) : undefined);
  const readRow = (row) => row && parseRecord(JSON.parse(row.json));
  const get = (key, ref) => readRow(getPartition(key).rows.get(getRowKey(ref)));
  const listTurns = (key) =>
    [...getPartition(key).rows.values()].filter(({ kind }) => kind === "turn").sort((a, b) => a.seq - b.seq);
  return {
    get,
    load: (key, turnCount) => ({
      head: get(key, { kind: "head" }),
      etag: getEtag(key),
      summary: get(key, { kind: "summary" }),
      turns: turnCount ? listTurns(key).slice(-turnCount).map(readRow) : [],
    }),
    getTurns: (key, firstSeq, lastSeq) =>
      listTurns(key)
        .filter(({ seq }) => seq >= firstSeq && seq <= lastSeq)
        .map(readRow),
    async *scanTurns(key, { kind, userKeys, firstSeq }) {
      const isMatch = ({ seq, trigger, user }) =>
        kind === "quoting"
          ? seq >= firstSeq && trigger.quotes?.length
          : listUserKeys(user).some((userKey) => userKeys.includes(userKey));
      yield* listTurns(key).map(readRow).filter(isMatch).reverse();
    },
    deleteUserRatings() {},
    deleteReplacedParts() {},
    updateHeldTurns() {},
    deleteTurns(key, seqs) {
      const { rows } = getPartition(key);
      for (const [rowKey, { seq }] of rows) if (seqs.has(seq)) rows.delete(rowKey);
    },
    commit(key, etag, { head, put = [], insert = [], remove = [] }) {
      const { rows } = getPartition(key);
      // Without `hasJournal` only checkpoints are dropped. A question's journal, which has no metrics, holds its calls.
      const records = [head, ...put, ...insert].filter(
        (record) => hasJournal || record.kind !== "journal" || !record.metrics,
      );
      if (new Set(records.map(getRowKey)).size < records.length) throw new Error("The transaction repeats a row");
      if (hasFencing && etag !== getEtag(key)) throw new StoreError("conflict", "the head's ETag has changed");
      if (insert.some((record) => rows.has(getRowKey(record)))) throw new StoreError("exists", "the row exists");
      for (const record of records) {
        const json = JSON.stringify(rowSchema.parse(serializeRecord(record)));
        rows.set(getRowKey(record), { kind: record.kind, seq: record.seq, json });
      }
      for (const ref of remove) rows.delete(getRowKey(ref));
      getPartition(key).version++;
      return getEtag(key);
    },
  };
}
