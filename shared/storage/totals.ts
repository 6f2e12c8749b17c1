// Daily totals, in the `totals` partition of the `ledger` table. A day is sharded over several rows, which a read sums.
import { randomInt } from "node:crypto";
import type { AdminStore } from "../conversation/admin-store.ts";
import type { UsageStore } from "../conversation/store.ts";
import type { Turn } from "../domain/turn.ts";
import { addUsage, type Counts, type UsageTotals, ZERO_USAGE } from "../domain/usage.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { formatUtcDate } from "../lib/time.ts";
import { sleep } from "../lib/timeout.ts";
import { parseTotals, serializeTotals } from "./row-mappers.ts";
import { createSharedRowSchema, totalsRowSchema } from "./row-schemas.ts";
import { createSharedRows } from "./shared-rows.ts";
import type { Table } from "./table.ts";

const PARTITION_KEY = "totals";
const SHARD_COUNT = 8;
/** `recordTurn` calls within this interval are batched into one write. */
const BATCH_INTERVAL_MS = 250;
/** Bounds the size of a row. Further tools are counted under `OTHER_TOOLS`. */
const MAX_NAMED_TOOLS = 100;
const MAX_TOOL_ID_LENGTH = 160;
const OTHER_TOOLS = "(other tools)";

const ZERO_TOTALS: UsageTotals = {
  turnCounts: {},
  usage: ZERO_USAGE,
  firstTextMs: {},
  answerMs: {},
  tools: [],
  like: 0,
  dislike: 0,
};

function addCounts(a: Counts, b: Counts = {}): Counts {
  const sum = { ...a };
  for (const name in b) sum[name] = (sum[name] ?? 0) + (b[name] ?? 0);
  return sum;
}

function addTools(a: UsageTotals["tools"], b: UsageTotals["tools"], maxToolCount: number): UsageTotals["tools"] {
  const tools = new Map(a.map((tool) => [tool.toolId, tool]));
  for (const tool of b) {
    const toolId = tools.has(tool.toolId) || tools.size < maxToolCount ? tool.toolId : OTHER_TOOLS;
    const { calls = 0, failures = 0, ms = 0 } = tools.get(toolId) ?? {};
    tools.set(toolId, { toolId, calls: calls + tool.calls, failures: failures + tool.failures, ms: ms + tool.ms });
  }
  return [...tools.values()];
}

function addTotals(a: UsageTotals, b: Partial<UsageTotals>, maxToolCount = Number.POSITIVE_INFINITY): UsageTotals {
  return {
    turnCounts: addCounts(a.turnCounts, b.turnCounts),
    usage: addUsage(a.usage, b.usage ?? ZERO_USAGE),
    firstTextMs: addCounts(a.firstTextMs, b.firstTextMs),
    answerMs: addCounts(a.answerMs, b.answerMs),
    tools: addTools(a.tools, b.tools ?? [], maxToolCount),
    like: a.like + (b.like ?? 0),
    dislike: a.dislike + (b.dislike ?? 0),
  };
}

function computeTurnTotals({ acceptedAt, result }: Turn): Partial<UsageTotals> {
  if (!result) return { turnCounts: { failed: 1 } };
  // Durations are rounded to two significant digits.
  const createHistogram = (at?: number): Counts =>
    at === undefined ? {} : { [Number(Math.max(0, Math.round(at - acceptedAt)).toPrecision(2))]: 1 };
  // Commands and rejected turns end immediately, and would skew the latency histograms.
  const isTimed = result.outcome.kind === "answer";
  return {
    turnCounts: { [result.status]: 1 },
    usage: result.usage,
    ...(isTimed && { firstTextMs: createHistogram(result.firstTextAt), answerMs: createHistogram(result.decidedAt) }),
    tools: result.toolCalls.map(({ toolId, status, ms }) => ({
      toolId: truncateWithEllipsis(toolId, MAX_TOOL_ID_LENGTH),
      calls: 1,
      failures: Number(status !== "ok"),
      ms: Math.round(ms),
    })),
  };
}

export interface TotalsStore extends Pick<AdminStore, "getUsage">, Pick<UsageStore, "recordTurn"> {
  /** Adds `increment` to the totals of the UTC day of `at`. */
  addToDay(at: number, increment: Partial<UsageTotals>): Promise<void>;
}

export function createTotalsStore(table: Table): TotalsStore {
  const rows = createSharedRows(table, totalsRowSchema, serializeTotals(ZERO_TOTALS));
  const shard = randomInt(SHARD_COUNT);
  let batchInterval: Promise<void> | undefined;

  async function addToDay(at: number, increment: Partial<UsageTotals>): Promise<void> {
    await rows.update(PARTITION_KEY, `${formatUtcDate(at)}:${shard}`, (sum) =>
      serializeTotals(addTotals(parseTotals(sum), increment, MAX_NAMED_TOOLS)),
    );
  }

  return {
    addToDay,
    async recordTurn(turn) {
      await batchInterval;
      batchInterval ??= sleep(BATCH_INTERVAL_MS).then(() => {
        batchInterval = undefined;
      });
      await addToDay(turn.acceptedAt, computeTurnTotals(turn));
    },
    async getUsage(from, to) {
      const schema = createSharedRowSchema(totalsRowSchema);
      const days = new Map<string, UsageTotals>();
      // Row keys are `<day>:<shard>`, and ";" is the character after ":".
      for (const entity of await table.queryRange(PARTITION_KEY, { from, below: `${to};` })) {
        const day = entity.rowKey.slice(0, to.length);
        days.set(
          day,
          addTotals(days.get(day) ?? ZERO_TOTALS, parseTotals((await table.readValue(entity, schema)).value)),
        );
      }
      return {
        getDay: (day) => days.get(day) ?? ZERO_TOTALS,
        total: [...days.values()].reduce((sum, day) => addTotals(sum, day), ZERO_TOTALS),
      };
    },
  };
}
