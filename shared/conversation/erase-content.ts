// The steps of erasure.ts that rewrite stored turns: a request loses its content, and so do the quotes of it.
import {
  clearJournal,
  clearSummary,
  ERASED_QUOTE,
  hasStarted,
  withoutAnswer,
  withoutMessage,
} from "../domain/erased-content.ts";
import type { Quote } from "../domain/inbound.ts";
import { getMessageRecordId, listUserKeys } from "../domain/keys.ts";
import type { Change, DeduplicationRecord, Journal, PendingQuestion } from "../domain/records.ts";
import { groupRequests } from "../domain/request.ts";
import type { Turn } from "../domain/turn.ts";
import type { Conversation } from "./conversation.ts";
import { findMessageSequence, loadRequest } from "./requests.ts";

/** A commit holds at most 100 rows. */
const TOMBSTONES_PER_COMMIT = 90;

/** Selects the quotes to erase. */
export interface QuoteSelector {
  messageIds: Iterable<string>;
  /** Also selects quotes of this user's messages that were not addressed to the bot, and so have no turn. */
  author?: { userKeys: ReadonlySet<string>; names: ReadonlySet<string> };
  /** No earlier turn can have a selected quote. */
  firstSeq: number;
  /** The copies held for the threat reports of this user keep their quotes, so that they cannot alter their reports. */
  ownerKeys: ReadonlySet<string>;
}

/** Loads the journal and the question that `turn` left, if they are still stored. */
async function loadDependentRecords(
  { store, key }: Conversation,
  { seq, result }: Turn,
): Promise<{ journal: Journal | undefined; question: PendingQuestion | undefined }> {
  const outcome = result?.outcome;
  // A sign-in question has no content, and the same row serves the user's other requests.
  const hasQuestion = outcome?.kind === "question" && outcome.question.kind !== "sign-in";
  const [journal, question] = await Promise.all([
    store.get(key, { kind: "journal", seq }),
    hasQuestion ? store.get(key, { kind: "question", id: outcome.pendingId }) : undefined,
  ]);
  return { journal, question };
}

/**
 * Returns the change that stores the `turns` of one request without their answers, journals and questions, and clears
 * a summary that covers them. `Lease.write` applies the same to a turn that is running.
 */
async function createAnswerErasure(conversation: Conversation, turns: readonly Turn[]): Promise<Change> {
  const records = await Promise.all(turns.map((turn) => loadDependentRecords(conversation, turn)));
  const seqs = turns.map(({ seq }) => seq);
  // A message that has not started has no answer to erase, and can still be answered.
  const hasAnswer = turns.some(hasStarted);
  return {
    head: conversation.head,
    put: [
      ...turns.map((turn) => (hasAnswer ? { ...withoutAnswer(turn), isAnswerErased: true } : turn)),
      ...records.flatMap(({ journal }) => (journal ? [clearJournal(journal)] : [])),
      clearSummary(conversation.summary, seqs),
    ],
    remove: records.flatMap(({ question }) => question ?? []),
  };
}

/** Like `createAnswerErasure`, and also removes the request's message, which was deleted at `deletedAt`. */
export function createRequestErasure(
  conversation: Conversation,
  turns: readonly Turn[],
  deletedAt: number,
): Promise<Change> {
  const revision = { at: deletedAt, isDeleted: true };
  return createAnswerErasure(
    conversation,
    turns.map((turn) => ({ ...withoutMessage(turn), revision })),
  );
}

export const createTombstone = (messageId: string): DeduplicationRecord => ({
  kind: "deduplication",
  id: getMessageRecordId(messageId),
  isErased: true,
});

/** Marks `messageIds` as erased in records that outlive their turns, so that later quotes of them are not stored. */
export async function storeTombstones(conversation: Conversation, messageIds: Iterable<string>): Promise<void> {
  const tombstones = [...new Set(messageIds)].map(createTombstone);
  while (tombstones.length) {
    const put = tombstones.splice(0, TOMBSTONES_PER_COMMIT);
    await conversation.update(() => ({ head: conversation.head, put }));
  }
}

/** Whether `quote` is of a user's message that is deleted or erased, or of an answer that is erased. */
async function isQuoteErased(conversation: Conversation, { messageId }: Quote): Promise<boolean> {
  if (!messageId) return false;
  const { store, key } = conversation;
  const record = await store.get(key, { kind: "deduplication", id: getMessageRecordId(messageId) });
  const turn = record?.seq === undefined ? undefined : await conversation.findTurn(record.seq);
  if (!turn) return record?.isErased === true;
  return Boolean(turn.revision?.isDeleted || (turn.isAnswerErased && turn.address.activityId !== messageId));
}

/** For a message that is being admitted. Must run within the transition that stores it, which fences the reads. */
export const replaceErasedQuotes = (conversation: Conversation, quotes: readonly Quote[]): Promise<Quote[]> =>
  Promise.all(quotes.map(async (quote) => ((await isQuoteErased(conversation, quote)) ? ERASED_QUOTE : quote)));

/**
 * Replaces the selected quotes in stored messages. The answers to those messages are about the quoted text, so they are
 * erased too, and then the quotes of those answers. The quoting users' own words, files and ratings remain.
 */
export async function eraseQuotes(conversation: Conversation, selector: QuoteSelector): Promise<void> {
  const { store, key } = conversation;
  const { author, firstSeq, ownerKeys } = selector;
  const messageIds = new Set(selector.messageIds);
  const erasedSeqs = new Set<number>();

  async function isSelected({ messageId, authorKey, author: name }: Quote): Promise<boolean> {
    if (messageId && messageIds.has(messageId)) return true;
    if (authorKey) return author?.userKeys.has(authorKey) ?? false;
    // The name is all that identifies the author of a quote that has no key and belongs to no stored turn.
    if (!name || !author?.names.has(name)) return false;
    return !messageId || (await findMessageSequence(store, key, messageId)) === undefined;
  }

  /** Returns undefined if `turn` has no selected quote. */
  async function replaceQuotes(turn: Turn | undefined): Promise<Turn | undefined> {
    if (turn?.trigger.kind !== "message") return undefined;
    const selections = await Promise.all(turn.trigger.quotes.map(isSelected));
    if (!selections.includes(true)) return undefined;
    const quotes = turn.trigger.quotes.map((quote, index) => (selections[index] ? ERASED_QUOTE : quote));
    return { ...turn, trigger: { ...turn.trigger, quotes } };
  }

  function selectAnswers(turns: readonly Turn[]): void {
    for (const { seq, reply } of turns) {
      erasedSeqs.add(seq);
      for (const id of reply?.messageIds ?? []) messageIds.add(id);
    }
  }

  async function eraseQuotesOfTurn(seq: number): Promise<Change | undefined> {
    const turn = await replaceQuotes(await conversation.findTurn(seq));
    if (!turn) return undefined;
    const { turns } = await loadRequest(conversation, turn);
    selectAnswers(turns);
    return createAnswerErasure(conversation, turns);
  }

  /** A copy can outlive its turn, so its own quotes are checked too. */
  async function eraseQuotesOfCopies(copies: readonly Turn[]): Promise<Turn[]> {
    const erasedCopies: Turn[] = [];
    const isOwned = ({ user }: Turn): boolean => listUserKeys(user).some((userKey) => ownerKeys.has(userKey));
    for (const { turns } of groupRequests(copies.filter((copy) => !isOwned(copy)))) {
      const messageCopy = await replaceQuotes(turns[0]);
      if (!messageCopy && !turns.some(({ seq }) => erasedSeqs.has(seq))) continue;
      selectAnswers(turns);
      erasedCopies.push(...(messageCopy ? turns.with(0, messageCopy) : turns).map(withoutAnswer));
    }
    return erasedCopies;
  }

  const candidates: { seq: number; quotes: Quote[] }[] = [];
  for await (const { seq, trigger } of store.scanTurns(key, { kind: "quoting", firstSeq })) {
    if (trigger.kind === "message") {
      candidates.push({ seq, quotes: trigger.quotes.map((quote) => ({ ...quote, preview: "" })) });
    }
  }
  // In ascending order, because an answer is quoted only by later turns.
  for (const { seq, quotes } of candidates.reverse()) {
    const selections = await Promise.all(quotes.map(isSelected));
    if (selections.includes(true)) await conversation.update(() => eraseQuotesOfTurn(seq));
  }
  await store.updateHeldTurns(key, eraseQuotesOfCopies);
}
