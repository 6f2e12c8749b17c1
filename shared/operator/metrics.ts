// Flattens stored totals and ratings. The field names are the JSON keys and CSV columns of the downloads.

import type { AdminStore, RatingPage } from "../conversation/admin-store.ts";
import { formatAssistantText, getCitations, getInputText } from "../conversation/transcript.ts";
import type { Citation } from "../domain/citation.ts";
import { hasErasedAnswer } from "../domain/erased-content.ts";
import type { Rating } from "../domain/rating.ts";
import type { Turn } from "../domain/turn.ts";
import type { Counts, UsageTotals } from "../domain/usage.ts";
import { listDays, type Period } from "./parameters.ts";

export const METRIC_NAMES = [
  ...["turns", "failedTurns", "inputTokens", "cachedInputTokens", "outputTokens"],
  ...["firstTextMedianMs", "firstTextP95Ms", "answerMedianMs", "answerP95Ms"],
  ...["toolCalls", "toolFailures", "likes", "dislikes", "cacheWriteTokens"],
] as const;

/** A latency is undefined if the period has no answered turn. */
export type Metrics = Record<(typeof METRIC_NAMES)[number], number | undefined>;

export interface ToolMetrics {
  tool: string;
  calls: number;
  failures: number;
  meanMs: number;
}

export interface UsageSummary extends Period {
  total: Metrics;
  days: (Metrics & { day: string })[];
  tools: ToolMetrics[];
}

export interface RatedExchange extends Pick<Rating, "reaction" | "comment"> {
  at: string;
  question: string;
  answer: string;
  sources: Omit<Citation, "snippet">[];
  tools: { tool: string; status: string }[];
  traceId: string;
}

const sumValues = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/** Uses the nearest-rank method. `Object.entries` returns integer keys in ascending order. */
function computePercentile(histogram: Counts, percent: number): number | undefined {
  let rank = (sumValues(Object.values(histogram)) * percent) / 100;
  for (const [ms, count] of Object.entries(histogram)) {
    rank -= count;
    if (rank <= 0) return Number(ms);
  }
  return undefined;
}

function computeMetrics({ turnCounts, usage, firstTextMs, answerMs, tools, like, dislike }: UsageTotals): Metrics {
  return {
    turns: sumValues(Object.values(turnCounts)),
    failedTurns: turnCounts.failed ?? 0,
    inputTokens: usage.input,
    cachedInputTokens: usage.cachedInput,
    outputTokens: usage.output,
    firstTextMedianMs: computePercentile(firstTextMs, 50),
    firstTextP95Ms: computePercentile(firstTextMs, 95),
    answerMedianMs: computePercentile(answerMs, 50),
    answerP95Ms: computePercentile(answerMs, 95),
    toolCalls: sumValues(tools.map(({ calls }) => calls)),
    toolFailures: sumValues(tools.map(({ failures }) => failures)),
    likes: like,
    dislikes: dislike,
    cacheWriteTokens: usage.cacheWrite ?? 0,
  };
}

/** Sorted by `failures`, then by `calls`, descending. */
function computeToolMetrics({ tools }: UsageTotals): ToolMetrics[] {
  return tools
    .map(({ toolId, calls, failures, ms }) => ({ tool: toolId, calls, failures, meanMs: Math.round(ms / calls) }))
    .sort((a, b) => b.failures - a.failures || b.calls - a.calls);
}

export async function loadUsageSummary(adminStore: AdminStore, period: Period): Promise<UsageSummary> {
  const { getDay, total } = await adminStore.getUsage(period.from, period.to);
  const days = listDays(period).map((day) => ({ day, ...computeMetrics(getDay(day)) }));
  return { ...period, total: computeMetrics(total), days, tools: computeToolMetrics(total) };
}

/** Release 0.1.0 did not mark the answer to a clarification when its message was deleted. */
const isMessageDeleted = (turn: Turn | undefined, messageTurn: Turn | undefined): boolean =>
  Boolean(turn?.revision?.isDeleted || messageTurn?.revision?.isDeleted);

/** Returns the message of the request as it was when `turn` answered it. A message without text is shown by its files. */
function getRatedQuestion(turn: Turn | undefined, messageTurn: Turn | undefined): string {
  if (isMessageDeleted(turn, messageTurn)) return "(deleted by its sender)";
  if (!turn || !messageTurn) return "(erased)";
  const { trigger } = messageTurn;
  const text = turn.answeredText ?? getInputText(messageTurn);
  if (text || trigger.kind !== "message") return text;
  const fileNames = trigger.files.map(({ name }) => `[attached: ${name}]`);
  return [...trigger.quotes.map(({ preview }) => `> ${preview}`), ...fileNames].join("\n");
}

/** Omits the user's identity, and the question, answer and sources that were deleted or erased. */
export function toRatedExchange({ rating, turn, messageTurn }: RatingPage["ratings"][number]): RatedExchange {
  const hasAnswer = turn && !hasErasedAnswer(turn) && !isMessageDeleted(turn, messageTurn);
  return {
    at: new Date(rating.at).toISOString(),
    reaction: rating.reaction,
    comment: rating.comment,
    question: getRatedQuestion(turn, messageTurn),
    answer: hasAnswer ? formatAssistantText(turn.result?.outcome) : "",
    sources: hasAnswer ? getCitations(turn).map(({ number, title, url }) => ({ number, title, url })) : [],
    tools: turn?.result?.toolCalls.map(({ toolId, status }) => ({ tool: toolId, status })) ?? [],
    traceId: turn?.traceId ?? "",
  };
}
