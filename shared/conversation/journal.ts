// Journals carry the agent loop's state across a crash, a move to the queue, or the wait for an approval or a sign-in.
import { type AgentState, createAgentState } from "../domain/agent-state.ts";
import type { Message } from "../domain/messages.ts";
import type { Journal, TurnMetrics } from "../domain/records.ts";
import { getOriginSequence } from "../domain/request.ts";
import type { Turn } from "../domain/turn.ts";
import { DAY } from "../lib/time.ts";
import type { Conversation } from "./conversation.ts";
import { retryTransient } from "./retry-transient.ts";

/** Longer than a queue message's maximum delay, so that a recovery always finds the record of a write. */
const JOURNAL_LIFETIME_MS = 8 * DAY;

/** In base64 characters. A journal is stored twice for each write. */
const MAX_IMAGE_CHARACTERS = 4_000_000;
const IMAGE_REMOVED_MARKER = "[An image of this result is no longer available. Do not guess what it shows.]";

/** Keeps the newest tool images that fit in `MAX_IMAGE_CHARACTERS`, and marks the results that lose one. */
function limitImages(messages: readonly Message[]): Message[] {
  let remainingLength = MAX_IMAGE_CHARACTERS;
  const limitMessage = (message: Message): Message => {
    if (message.role !== "tool" || !message.images) return message;
    const images = message.images.filter(({ base64 }) => {
      const fits = base64.length <= remainingLength;
      if (fits) remainingLength -= base64.length;
      return fits;
    });
    if (images.length === message.images.length) return message;
    return {
      ...message,
      text: `${message.text}\n\n${IMAGE_REMOVED_MARKER}`,
      images: images.length ? images : undefined,
    };
  };
  return messages.toReversed().map(limitMessage).reverse();
}

/** Copies `state`. */
export function createJournal(seq: number, text: string, state: AgentState, metrics?: TurnMetrics): Journal {
  const messages = limitImages(state.messages);
  const expiresAt = Date.now() + JOURNAL_LIFETIME_MS;
  return { kind: "journal", seq, expiresAt, text, state: structuredClone({ ...state, messages }), metrics };
}

/** Overwrites a journal that is no longer needed, so that its tool results do not outlive the turn. */
export const createEmptyJournal = (seq: number): Journal => ({
  ...createJournal(seq, "", createAgentState()),
  expiresAt: Date.now(),
});

/** Loads the journal of an earlier attempt at `turn`, and that of the turn whose question `turn` answers. */
export async function loadJournals(
  { store, key }: Conversation,
  turn: Turn,
): Promise<{ own: Journal | undefined; inherited: Journal | undefined }> {
  const { trigger, seq } = turn;
  const load = (seq: number): Promise<Journal | undefined> =>
    retryTransient(() => store.get(key, { kind: "journal", seq }));
  const [own, inherited] = await Promise.all([
    turn.attemptCount > 1 || turn.requiresQueue ? load(seq) : undefined,
    trigger.kind === "card-action" && getOriginSequence(turn) !== seq ? load(trigger.questionSeq) : undefined,
  ]);
  return { own, inherited };
}
