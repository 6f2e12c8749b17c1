// Helpers for the benchmarks: repetition, timing and the test environment.
import assert from "node:assert/strict";
import {
  type BotMessage,
  type ModelReply,
  type Script,
  startTestEnvironment,
  type TestChat,
  type TestEnvironment,
  type TestEnvironmentOptions,
} from "../support/environment.ts";
import { SEARCH_TOOL_DESCRIPTION } from "../support/sample-data.ts";

/** Values by label. A label ends with its unit. */
export type Measurements = Record<string, number>;

/** With `--smoke`, each benchmark runs once at its smallest size, which checks only that it works. */
export const IS_SMOKE_RUN = process.argv.includes("--smoke");

/** Returns `sizes`, or only the first in a smoke run. */
export const selectSizes = <Size>(...sizes: Size[]): Size[] => (IS_SMOKE_RUN ? sizes.slice(0, 1) : sizes);

export const formatCount = (count: number): string => count.toLocaleString("en-US");

const computeMedian = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

/** Calls `measure` `warmUpCount + runCount` times, and returns the median of each value over the last `runCount`. */
export async function measureMedians(
  measure: (runIndex: number) => Promise<Measurements>,
  { runCount = 9, warmUpCount = 2 } = {},
): Promise<Measurements> {
  if (IS_SMOKE_RUN) return measure(0);
  const runs: Measurements[] = [];
  for (let runIndex = 0; runIndex < warmUpCount + runCount; runIndex++) runs.push(await measure(runIndex));
  const measuredRuns = runs.slice(warmUpCount);
  return Object.fromEntries(
    Object.keys(runs[0] ?? {}).map((label) => [label, computeMedian(measuredRuns.map((run) => run[label] as number))]),
  );
}

/** Calls `measure` in an environment with production defaults and no effective rate limit or token budget. */
export async function withEnvironment(
  options: TestEnvironmentOptions,
  measure: (environment: TestEnvironment) => Promise<Measurements>,
): Promise<Measurements> {
  const settings = { MESSAGES_PER_MINUTE: "100000", DAILY_TOKEN_BUDGET: "1000000000", ...options.settings };
  const environment = await startTestEnvironment({ productionDefaults: true, agent365: true, ...options, settings });
  try {
    return await measure(environment);
  } finally {
    await environment.close();
  }
}

export async function measureDuration<T>(operation: () => Promise<T>): Promise<{ durationMs: number; value: T }> {
  const startedAt = performance.now();
  const value = await operation();
  return { durationMs: performance.now() - startedAt, value };
}

/** Measures from `action` to the last update of the bot's reply. Rejects unless `isExpected(reply)` is truthy. */
export async function measureReply(
  chat: TestChat,
  action: () => Promise<{ status: number }>,
  isExpected: (reply: BotMessage) => unknown,
): Promise<{ durationMs: number; reply: BotMessage }> {
  const startedAt = performance.now();
  const reply = await chat.waitForReply(action);
  assert(isExpected(reply), `Unexpected reply: ${reply.text.slice(-300)}`);
  return { durationMs: reply.updatedAt - startedAt, reply };
}

export const SEARCH_QUESTION = `${SEARCH_TOOL_DESCRIPTION} for the rules on travel.`;
export const hasCitations = ({ citations }: BotMessage): boolean => citations.length > 0;

/** The model searches once, then answers with `text` and cites the first source. Without the tool, it cites nothing. */
export const createSearchScript =
  (text: string, delays: Pick<ModelReply, "firstTokenMs" | "tokenMs"> = {}): Script =>
  ({ toolResults: [result], findToolName }) => {
    const name = findToolName(SEARCH_TOOL_DESCRIPTION);
    if (name && !result) return { ...delays, calls: [{ name, arguments: { query: "travel" } }] };
    return { ...delays, text: `${text} ${result?.match(/\[\d+\]/)?.[0] ?? ""}` };
  };
