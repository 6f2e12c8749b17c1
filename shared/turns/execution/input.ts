// Assembles the model's input for a turn: the message with its quotes and files, and the history.
import { truncateWithMarker } from "../../agent/budget.ts";
import { buildHistory } from "../../agent/history.ts";
import type { Conversation } from "../../conversation/conversation.ts";
import { findMessageSequence, loadRequest } from "../../conversation/requests.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import {
  formatAssistantText,
  formatUserText,
  getCitations,
  getInputText,
  toExchanges,
} from "../../conversation/transcript.ts";
import type { Citation } from "../../domain/citation.ts";
import type { Quote, User } from "../../domain/inbound.ts";
import { createTextPart, type Message } from "../../domain/messages.ts";
import { getOriginSequence, isRecallable, selectRecallableTurns } from "../../domain/request.ts";
import { isRebuilding } from "../../domain/transitions.ts";
import type { Turn } from "../../domain/turn.ts";
import { MINUTE } from "../../lib/time.ts";
import { withAbortSignal, withTimeout } from "../../lib/timeout.ts";
import { wording } from "../../wording.ts";
import type { LoadFiles, TurnFiles } from "./attachments.ts";
import type { TurnContext } from "./context.ts";
import type { Screener } from "./screening.ts";

const MAX_QUOTE_CHARACTERS = 16_000;
/** After this, the turn is answered with the part of the summary that has been rebuilt. */
const REBUILD_TIMEOUT_MS = MINUTE;

/** `parts` end with the message itself. */
export interface TurnInput extends TurnFiles {
  /** The user's text, for tool selection and follow-ups. After a clarification it includes the original message. */
  query: string;
  history: Message[][];
  /** Every citation of the conversation, and those of the answers that `history` contains verbatim. */
  citations: { all: Citation[]; recent: Citation[] };
  previousToolNames: readonly string[];
  /** Rejects with `TurnRejectedError` if the message or its quotes do not pass screening. */
  screening: Promise<void>;
}

/** `origin` is the turn whose input the model is answering: the leased turn, or the one that it resumes. */
export type BuildInput = (context: TurnContext, origin: Turn, signal: AbortSignal) => Promise<TurnInput>;

interface Dependencies {
  historyTokens: number;
  screener: Screener;
  loadFiles: LoadFiles;
  /** Never rejects. */
  updateSummary(conversation: Conversation, user: User): Promise<void>;
}

/** Teams sends only the start of a quoted message. This substitutes the stored text, if `viewer` may see it. */
async function expandQuote(quote: Quote, conversation: Conversation, viewer: Turn): Promise<Quote> {
  if (!quote.messageId) return quote;
  const seq = await findMessageSequence(conversation.store, conversation.key, quote.messageId);
  const turn = seq === undefined ? undefined : await conversation.findTurn(seq);
  if (!turn?.result || !isRecallable(await loadRequest(conversation, turn), viewer)) return quote;
  const isUserMessage = turn.address.activityId === quote.messageId;
  const text = isUserMessage ? getInputText(turn) : formatAssistantText(turn.result.outcome);
  return { ...quote, preview: truncateWithMarker(text, MAX_QUOTE_CHARACTERS) || quote.preview };
}

export function createInputBuilder({ historyTokens, screener, loadFiles, updateSummary }: Dependencies): BuildInput {
  async function screenMessage(text: string, quotes: readonly Quote[], signal: AbortSignal): Promise<void> {
    const notice = wording.refused.attack;
    await Promise.all([
      screener.assertClean("prompt", text, notice, signal),
      screener.assertClean("document", quotes.map(({ preview }) => preview).join("\n"), notice, signal),
    ]);
  }

  return async (context, origin, signal) => {
    const { conversation, turn } = context.lease;
    if (isRebuilding(conversation.summary)) {
      await withAbortSignal(signal, withTimeout(REBUILD_TIMEOUT_MS, updateSummary(conversation, turn.user)));
    }
    const { summary } = conversation;
    const earlierTurns = conversation.turns.filter(({ seq }) => seq > summary.resetSeq && seq < turn.seq);
    const recallable = selectRecallableTurns(earlierTurns, turn);
    // The turns that this one resumes are represented by `origin` and the restored state, not by the history.
    const history = recallable.filter((earlierTurn) => getOriginSequence(earlierTurn) !== origin.seq);
    // The summary is shared by all participants, so it never contains private turns.
    const unsummarized = history.filter(({ seq, address }) => seq > summary.lastSeq || address.isPrivate);

    const { trigger } = origin;
    const storedQuotes = trigger.kind === "message" ? trigger.quotes : [];
    const quotes = await Promise.all(
      storedQuotes.map((quote) => retryTransient(() => expandQuote(quote, conversation, turn))),
    );
    const text = getInputText(origin);
    const screening = origin.seq === turn.seq ? screenMessage(text, quotes, signal) : Promise.resolve();
    // The caller handles a rejection, but only after the files have loaded.
    screening.catch(() => {});

    const files = await loadFiles(context, { origin, earlierTurns, recallable, history }, signal);
    const clarifiedTurn = trigger.kind === "card-action" && recallable.find(({ seq }) => seq === trigger.originSeq);
    return {
      ...files,
      parts: [...files.parts, createTextPart(formatUserText(origin, quotes))],
      query: clarifiedTurn ? `${getInputText(clarifiedTurn)}\n${text}` : text,
      history: buildHistory(summary.text, toExchanges(unsummarized, recallable), historyTokens),
      citations: {
        all: [...summary.citations, ...recallable.flatMap(getCitations)],
        recent: unsummarized.flatMap(getCitations),
      },
      previousToolNames:
        recallable.findLast(({ result }) => result?.offeredToolNames.length)?.result?.offeredToolNames ?? [],
      screening,
    };
  };
}
