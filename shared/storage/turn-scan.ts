// Finds turns by sender or by having quotes, through columns of their rows, without reading the other turns' values.
import type { Store, TurnFilter } from "../conversation/store.ts";
import { listUserKeys } from "../domain/keys.ts";
import type { Turn } from "../domain/turn.ts";
import type { Properties } from "./codec.ts";
import { type Entity, quoteString } from "./entities.ts";
import { getRowKey, MAX_SEQ } from "./row-keys.ts";

/** Bounds the memory of a scan, since a turn can be hundreds of kilobytes. */
const TURNS_PER_READ = 50;

const hasQuotes = ({ trigger }: Turn): boolean => trigger.kind === "message" && trigger.quotes.length > 0;

export function getFilterColumns(turn: Turn): Properties {
  const [sender, alias] = listUserKeys(turn.user);
  return { sender, senderAlias: alias, ...(hasQuotes(turn) && { quoting: "1" }) };
}

function matchesColumns({ sender, senderAlias, quoting }: Properties, filter: TurnFilter): boolean {
  if (filter.kind === "sent-by") return filter.userKeys.some((key) => key === sender || key === senderAlias);
  return filter.kind === "all" || Boolean(quoting);
}

function formatCondition(filter: TurnFilter): string | undefined {
  if (filter.kind !== "sent-by") return filter.kind === "quoting" ? "quoting eq '1'" : undefined;
  const conditions = filter.userKeys.map(quoteString).map((key) => `sender eq ${key} or senderAlias eq ${key}`);
  return `(${conditions.join(" or ")})`;
}

interface Dependencies extends Pick<Store, "get" | "getTurns"> {
  scan(query: { filter: string; select: string[] }): AsyncIterable<{ entities: Entity[] }>;
}

/** Implements `Store.scanTurns`. */
export function createTurnScanner({ scan, get, getTurns }: Dependencies): Store["scanTurns"] {
  /** Yields the sequence numbers of the rows in the range that match `filter` or lack the columns, descending. */
  async function* scanSeqs(key: string, range: [number, number], filter: TurnFilter, condition?: string) {
    const [firstSeq, lastSeq] = range;
    if (lastSeq < firstSeq) return;
    const conditions = [
      `PartitionKey eq ${quoteString(key)}`,
      `RowKey ge '${getRowKey({ kind: "turn", seq: lastSeq })}'`,
      `RowKey le '${getRowKey({ kind: "turn", seq: firstSeq })}'`,
      ...(condition ? [condition] : []),
    ];
    const query = { filter: conditions.join(" and "), select: ["seq", "sender", "senderAlias", "quoting"] };
    for await (const { entities } of scan(query)) {
      yield* entities.filter((row) => !row.sender || matchesColumns(row, filter)).map(({ seq }) => Number(seq));
    }
  }

  return async function* scanTurns(key, filter) {
    const head = await get(key, { kind: "head" });
    if (!head) return;
    const firstSeq = filter.kind === "quoting" ? filter.firstSeq : 1;
    const maxSeq = filter.lastSeq ?? MAX_SEQ;
    // A filter cannot test for a missing column, so the rows that may predate the columns are filtered here.
    const boundarySeq = Math.max(firstSeq, head.firstFilterableSeq ?? head.nextSeq);
    const seqs = [
      ...(await Array.fromAsync(scanSeqs(key, [boundarySeq, maxSeq], filter, formatCondition(filter)))),
      ...(await Array.fromAsync(scanSeqs(key, [firstSeq, Math.min(maxSeq, boundarySeq - 1)], filter))),
    ];
    // Each run of consecutive turns is one range query.
    for (let index = 0; index < seqs.length;) {
      const lastSeq = seqs[index] ?? 0;
      let runLength = 1;
      while (runLength < TURNS_PER_READ && seqs[index + runLength] === lastSeq - runLength) runLength++;
      const turns = await getTurns(key, lastSeq - runLength + 1, lastSeq);
      yield* turns.filter((turn) => matchesColumns(getFilterColumns(turn), filter)).reverse();
      index += runLength;
    }
  };
}
