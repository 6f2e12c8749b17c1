// Copies of turns whose threat reports may be waiting, so that a user's deletion or `/forget` does not cancel them.
import type { AdminStore } from "../conversation/admin-store.ts";
import { type ReportBacklog, type Store, StoreError } from "../conversation/store.ts";
import { formatAssistantText } from "../conversation/transcript.ts";
import { withoutAnswer } from "../domain/erased-content.ts";
import { withoutLaterEdits } from "../domain/rating.ts";
import type { Turn, TurnPointer } from "../domain/turn.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { DAY } from "../lib/time.ts";
import { formatTimeColumn } from "./conversations.ts";
import type { Entity } from "./entities.ts";
import { createPrefixRange, formatDescending, PART_PREFIX, ROW_PREFIX, SEQ_DIGITS } from "./row-keys.ts";
import { parseRecord, serializeRecord } from "./row-mappers.ts";
import { rowSchema } from "./row-schemas.ts";
import type { Table } from "./table.ts";

/** The retries take about a day. The remainder is for an operator's replay. */
const HOLD_DURATION_MS = 7 * DAY;
/** The length at which a report truncates an answer. */
const MAX_ANSWER_LENGTH = 64_000;

export type HeldReportStore = Pick<ReportBacklog, "holdTurn" | "getHeldTurn" | "releaseTurn"> &
  Pick<Store, "updateHeldTurns"> &
  Pick<AdminStore, "listHeldTurns">;

const heldTurnSchema = rowSchema.transform((row) => parseRecord(row) as Turn);

const getHeldRowKey = ({ seq }: TurnPointer): string => ROW_PREFIX.heldReport + formatDescending(seq, SEQ_DIGITS);

/** Keeps only the text that a report sends: no sources, approval arguments or download URLs. */
function createHeldCopy(turn: Turn): Turn {
  const { answeredText: _text, editedFiles: _files, result, ...copy } = withoutAnswer(turn);
  const { trigger } = withoutLaterEdits(turn);
  const text = truncateWithEllipsis(formatAssistantText(turn.result?.outcome), MAX_ANSWER_LENGTH);
  return {
    ...copy,
    trigger:
      trigger.kind === "message"
        ? { ...trigger, files: trigger.files.map(({ name, via }) => ({ name, via })) }
        : trigger,
    result: result && { ...result, outcome: { kind: "notice", text } },
  };
}

export function createHeldReportStore(table: Table): HeldReportStore {
  const listEntities = (key: string): Promise<Entity[]> =>
    table.queryRange(key, createPrefixRange(ROW_PREFIX.heldReport));
  const readTurns = (entities: readonly Entity[]): Promise<Turn[]> =>
    Promise.all(entities.map((entity) => table.readValue(entity, heldTurnSchema)));

  return {
    async holdTurn(key, turn) {
      const rowKey = getHeldRowKey({ key, seq: turn.seq });
      // The row has no `seq` column, so it is not deleted with its turn.
      const columns = { expires: formatTimeColumn(Date.now() + HOLD_DURATION_MS) };
      // An existing copy is kept: the turn may have lost content since, and the expiry must not move.
      await table.write(key, [{ rowKey, value: serializeRecord(createHeldCopy(turn)), columns, isInsert: true }]);
    },
    getHeldTurn: async (pointer) => (await table.get(pointer.key, getHeldRowKey(pointer), heldTurnSchema))?.value,
    async releaseTurn(pointer) {
      const rowKey = getHeldRowKey(pointer);
      const parts = await table.queryRange(pointer.key, createPrefixRange(PART_PREFIX + rowKey + PART_PREFIX));
      await table.deleteRows(pointer.key, [rowKey, ...parts.map((part) => part.rowKey)]);
    },
    listHeldTurns: async (key) => readTurns(await listEntities(key)),
    async updateHeldTurns(key, update) {
      const entities = (await listEntities(key)).reverse();
      const entitiesByRowKey = new Map(entities.map((entity) => [entity.rowKey, entity]));
      for (const turn of await update(await readTurns(entities))) {
        const entity = entitiesByRowKey.get(getHeldRowKey({ key, seq: turn.seq }));
        if (!entity) continue;
        const { rowKey, etag, expires } = entity;
        const result = await table.write(key, [{ rowKey, etag, value: serializeRecord(turn), columns: { expires } }]);
        // A copy that was released meanwhile is not restored.
        if (!result.ok && (await table.get(key, rowKey, heldTurnSchema))) {
          throw new StoreError("conflict", `the held copy of turn ${turn.seq} has changed since it was read`);
        }
      }
    },
  };
}
