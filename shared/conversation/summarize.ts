// Merges older turns into the conversation's summary. The turns stay stored, so a summary can be rebuilt from them.
import { getSummaryOrigins, getTurnDataFlow, mergeOrigins } from "../domain/data-flow.ts";
import { LIMITS } from "../domain/limits.ts";
import type { Exchange } from "../domain/messages.ts";
import type { ConversationSummary } from "../domain/records.ts";
import { selectRecallableTurns } from "../domain/request.ts";
import { isRebuilding } from "../domain/transitions.ts";
import { estimateTokens } from "../domain/usage.ts";
import { type Conversation, WINDOW_SIZE } from "./conversation.ts";
import { getCitations, toExchange, toExchanges } from "./transcript.ts";

/** Allows for `LIMITS.pendingTurns`, so that no unsummarized turn is pushed out of the window. */
const MAX_UNSUMMARIZED_TURNS = WINDOW_SIZE - LIMITS.pendingTurns - 2;
const MAX_RETAINED_TURNS = 8;
const MAX_CITATIONS = 100;
/** Bounds the memory of a rebuild, and the work that it loses if it is interrupted. */
const MAX_TURNS_PER_COMMIT = 400;
const MAX_DISCARDED_SUMMARIES = 2;

/** Returns `summary` merged with `exchanges`. If it rejects, the stored summary stays as it is. */
export type MergeSummary = (summary: string, exchanges: readonly Exchange[]) => Promise<string>;

/**
 * Returns the last turn to summarize, or undefined if no summary is due. It includes all but the newest few turns, so
 * that the prompt's prefix changes rarely and stays cached.
 */
function findSummaryEnd({ head, summary, turns }: Conversation, tokenBudget: number): number | undefined {
  const unsummarized = selectRecallableTurns(turns).filter(
    ({ seq }) => seq > summary.lastSeq && seq <= head.settledSeq,
  );
  const tokenCounts = unsummarized
    .map(toExchange)
    .map(({ user, assistant }) => estimateTokens(user) + estimateTokens(assistant));
  const sumTokensFrom = (index: number): number => tokenCounts.slice(index).reduce((sum, count) => sum + count, 0);
  if (sumTokensFrom(0) <= tokenBudget && head.settledSeq - summary.lastSeq < MAX_UNSUMMARIZED_TURNS) return undefined;
  const firstRetained = unsummarized.find(
    ({ seq }, index) =>
      seq > head.settledSeq - MAX_RETAINED_TURNS &&
      (sumTokensFrom(index) <= tokenBudget / 4 || index === unsummarized.length - 1),
  );
  const lastSeq = firstRetained ? firstRetained.seq - 1 : head.settledSeq - MAX_RETAINED_TURNS;
  return lastSeq > summary.lastSeq ? lastSeq : undefined;
}

/** Returns the conversation's summary extended up to turn `lastSeq`. */
async function extendSummary(
  { summary, store, key, turns: windowTurns }: Conversation,
  lastSeq: number,
  merge: MergeSummary,
): Promise<ConversationSummary> {
  const firstSeq = summary.lastSeq + 1;
  // A request can straddle either end of the range, and any of its turns can exclude it.
  const windowStart = windowTurns[0]?.seq ?? 0;
  const overlap = lastSeq < windowStart ? WINDOW_SIZE : 0;
  const [fromSeq, toSeq] = [Math.max(summary.resetSeq + 1, firstSeq - overlap), lastSeq + overlap];
  const recallable = selectRecallableTurns([
    ...windowTurns.filter(({ seq }) => seq > summary.resetSeq && seq < fromSeq),
    ...(await store.getTurns(key, fromSeq, toSeq)),
    ...windowTurns.filter(({ seq }) => seq > toSeq),
  ]);
  const turns = recallable.filter(({ seq }) => seq >= firstSeq && seq <= lastSeq);
  const exchanges = toExchanges(turns, recallable);
  const text = exchanges.length ? await merge(summary.text, exchanges) : summary.text;
  const citationsByNumber = new Map(
    [...summary.citations, ...turns.flatMap(getCitations)].map((citation) => [citation.number, citation]),
  );
  const citations = [...citationsByNumber.values()].slice(-MAX_CITATIONS);
  const turnOrigins = turns.map(({ result }) => getTurnDataFlow(result).privateOrigins);
  const privateOrigins = mergeOrigins([getSummaryOrigins(summary), ...turnOrigins]);
  return { ...summary, lastSeq, text, citations, privateOrigins, revision: summary.revision + 1 };
}

/** Updates the summary if one is due. A result is discarded if the summary's `revision` has changed meanwhile. */
export async function summarizeHistory(
  conversation: Conversation,
  tokenBudget: number,
  merge: MergeSummary,
): Promise<void> {
  let discardedCount = 0;
  while (discardedCount < MAX_DISCARDED_SUMMARIES) {
    const endSeq = findSummaryEnd(conversation, tokenBudget);
    if (endSeq === undefined) return;
    const { revision, lastSeq: previousSeq } = conversation.summary;
    const lastSeq = Math.min(endSeq, previousSeq + MAX_TURNS_PER_COMMIT);
    const updated = await extendSummary(conversation, lastSeq, merge);
    await conversation.update(() =>
      conversation.summary.revision === revision && conversation.head.settledSeq >= lastSeq
        ? { head: conversation.head, put: [updated] }
        : undefined,
    );
    if (conversation.summary !== updated) discardedCount++;
    // An answer waits for a rebuild, so only that starts again after a discarded result.
    if (!isRebuilding(conversation.summary) && (conversation.summary !== updated || lastSeq === endSeq)) return;
  }
}
