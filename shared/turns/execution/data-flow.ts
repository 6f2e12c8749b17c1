// Determines the origins of the data in a turn's prompt.
import type { Conversation } from "../../conversation/conversation.ts";
import { findMessageSequence } from "../../conversation/requests.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import {
  type DataFlow,
  FILE_ORIGIN,
  getSummaryOrigins,
  getTurnDataFlow,
  mergeOrigins,
} from "../../domain/data-flow.ts";
import type { Quote } from "../../domain/inbound.ts";
import { isVisibleTo } from "../../domain/request.ts";
import type { Turn } from "../../domain/turn.ts";

export interface PromptSources {
  /** The turn whose input the model is answering. */
  origin: Turn;
  /** Whether the prompt contains a file, attached to this message or to an earlier one. */
  hasFiles: boolean;
}

/** A quote can bring back an answer that the history no longer contains. */
async function findQuotedAnswer(conversation: Conversation, { messageId }: Quote): Promise<Turn | undefined> {
  const seq = messageId ? await findMessageSequence(conversation.store, conversation.key, messageId) : undefined;
  const turn = seq === undefined ? undefined : await conversation.findTurn(seq);
  return turn?.address.activityId === messageId ? undefined : turn;
}

/** Returns the turn whose question `turn` answers. A typed message answers its sender's preceding clarification. */
async function findQuestionTurn(
  conversation: Conversation,
  { trigger, user }: Turn,
  earlierTurns: readonly Turn[],
): Promise<Turn | undefined> {
  if (trigger.kind === "card-action") return retryTransient(() => conversation.findTurn(trigger.questionSeq));
  const previous = earlierTurns.findLast((earlier) => earlier.user.id === user.id);
  const outcome = previous?.result?.outcome;
  return outcome?.kind === "question" && outcome.question.kind === "clarification" ? previous : undefined;
}

export async function loadPromptDataFlow(
  conversation: Conversation,
  turn: Turn,
  { origin, hasFiles }: PromptSources,
): Promise<DataFlow> {
  const { turns, summary } = conversation;
  // Requests that the history excludes count too, because other turns may have repeated their data.
  const earlierTurns = turns.filter(
    (earlier) => earlier.seq > summary.resetSeq && earlier.seq < turn.seq && isVisibleTo(earlier, turn),
  );
  const quotes = origin.trigger.kind === "message" ? origin.trigger.quotes : [];
  const [questionTurn, ...quotedTurns] = await Promise.all([
    findQuestionTurn(conversation, turn, earlierTurns),
    ...quotes.map((quote) => retryTransient(() => findQuotedAnswer(conversation, quote))),
  ]);
  const turnOrigins = [...earlierTurns, questionTurn, ...quotedTurns].map(
    (source) => getTurnDataFlow(source?.result).privateOrigins,
  );
  return {
    privateOrigins: mergeOrigins([getSummaryOrigins(summary), ...turnOrigins, hasFiles ? [FILE_ORIGIN] : []]),
    hasUntrustedInput: hasFiles || getTurnDataFlow(questionTurn?.result).hasUntrustedInput,
  };
}
