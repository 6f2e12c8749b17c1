// Threat reports: their queue, and the `reports` partition of the `ledger` table for those that exhausted their retries.
import type { AdminStore } from "../conversation/admin-store.ts";
import type { Queues, ReportBacklog } from "../conversation/store.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import { HOUR } from "../lib/time.ts";
import type { HeldReportStore } from "./held-reports.ts";
import type { Queue } from "./queues.ts";
import { REQUEST_CONCURRENCY } from "./resource.ts";
import { createPrefixRange } from "./row-keys.ts";
import { turnPointerSchema } from "./row-schemas.ts";
import type { Table } from "./table.ts";

const PARTITION_KEY = "reports";
const REPLAY_BATCH_SIZE = 100;
/**
 * A delivery is not recorded, which saves every turn a write. A report counts as queued if its turn is newer than the
 * oldest visible message, less this margin for the messages that are invisible because an instance has dequeued them.
 */
const IN_FLIGHT_MARGIN_MS = HOUR;
const ALL_ROWS = createPrefixRange("");

export type ReportStore = ReportBacklog &
  Pick<Queues, "enqueueThreatReport" | "holdThreatReports"> &
  HeldReportStore &
  Pick<AdminStore, "countUndeliveredReports" | "replayReports">;

export function createReportStore(table: Table, queue: Queue, heldReports: HeldReportStore): ReportStore {
  const requeue: ReportBacklog["requeue"] = ({ key, seq, failures, isHeld }, delayMs) =>
    queue.enqueue({ key, seq, failures, isHeld }, delayMs);
  const enqueueThreatReport: Queues["enqueueThreatReport"] = (turn) => requeue({ ...turn, failures: 0 }, 0);

  async function listUndeliveredSeqs(key: string): Promise<Set<number>> {
    const entities = await table.queryRange(PARTITION_KEY, createPrefixRange(`${key}:`));
    return new Set(entities.map(({ rowKey }) => Number(rowKey.slice(key.length + 1))));
  }

  return {
    ...heldReports,
    requeue,
    async holdThreatReports(key, turns) {
      const [oldestQueuedAt, undeliveredSeqs] = await Promise.all([queue.peekOldestTime(), listUndeliveredSeqs(key)]);
      const queuedSince = (oldestQueuedAt ?? Date.now()) - IN_FLIGHT_MARGIN_MS;
      const firstUndeliveredSeq = undeliveredSeqs.values().reduce((a, b) => Math.min(a, b), Infinity);
      for await (const turn of turns) {
        const { seq, state, result, revision } = turn;
        const mayBeQueued = state !== "settled" || (result?.decidedAt ?? 0) > queuedSince;
        if (!mayBeQueued && seq < firstUndeliveredSeq) break;
        // The report of a deleted message was held at its deletion.
        if (revision?.isDeleted || !(mayBeQueued || undeliveredSeqs.has(seq))) continue;
        await heldReports.holdTurn(key, turn);
        await requeue({ key, seq, failures: 0, isHeld: true }, 0);
      }
    },
    enqueueThreatReport,
    async storeUndelivered({ key, seq }) {
      await table.write(PARTITION_KEY, [{ rowKey: `${key}:${seq}`, value: { key, seq } }]);
    },
    countUndeliveredReports: async (limit) => (await table.queryRange(PARTITION_KEY, { ...ALL_ROWS, limit })).length,
    async replayReports(deadline) {
      let replayedCount = 0;
      let from = "";
      while (Date.now() < deadline) {
        const entities = await table.queryRange(PARTITION_KEY, { ...ALL_ROWS, from, limit: REPLAY_BATCH_SIZE });
        await mapConcurrently(entities, REQUEST_CONCURRENCY, async (entity) => {
          const pointer = await table.readValue(entity, turnPointerSchema);
          await requeue(
            { ...pointer, failures: 0, ...((await heldReports.getHeldTurn(pointer)) && { isHeld: true }) },
            0,
          );
        });
        await table.deleteUnchanged(entities);
        replayedCount += entities.length;
        if (entities.length < REPLAY_BATCH_SIZE) break;
        // "!" sorts before every character of a row key, so this starts directly after the last row.
        from = `${entities.at(-1)?.rowKey}!`;
      }
      return replayedCount;
    },
  };
}
