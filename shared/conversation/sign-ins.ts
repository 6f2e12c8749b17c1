// Finds the requests that wait for a user's sign-in. They are derived from the turns, so erasing one affects no other.
import { QUESTION_LIFETIMES_MS } from "../domain/limits.ts";
import { getOriginSequence } from "../domain/request.ts";
import type { Turn } from "../domain/turn.ts";
import { HOUR } from "../lib/time.ts";
import { type Conversation, WINDOW_SIZE } from "./conversation.ts";

const SCAN_PAGE_SIZE = 100;
/** Allows for the time between a turn's acceptance and its question. */
const SCAN_PERIOD_MS = QUESTION_LIFETIMES_MS["sign-in"] + HOUR;

export interface PendingSignIn {
  /** The turn that ended in the sign-in question. */
  turn: Turn;
  connection: string;
}

/** Returns the turns since the last reset that were accepted in the last `SCAN_PERIOD_MS`, and possibly older ones. */
async function loadRecentTurns({ store, key, summary, turns: windowTurns }: Conversation): Promise<Turn[]> {
  const turns = [...windowTurns];
  let lastSeq = turns.length < WINDOW_SIZE ? 0 : (turns[0]?.seq ?? 0) - 1;
  for (; lastSeq > summary.resetSeq; lastSeq -= SCAN_PAGE_SIZE) {
    if ((turns[0]?.acceptedAt ?? 0) < Date.now() - SCAN_PERIOD_MS) break;
    turns.unshift(...(await store.getTurns(key, lastSeq - SCAN_PAGE_SIZE + 1, lastSeq)));
  }
  return turns.filter((turn) => getOriginSequence(turn) > summary.resetSeq);
}

/** Returns the unexpired sign-in questions of user `userId` that have no continuation, in the order of their requests. */
export async function findPendingSignIns(conversation: Conversation, userId: string): Promise<PendingSignIn[]> {
  const turns = (await loadRecentTurns(conversation)).filter(({ user }) => user.id === userId);
  const continuedSeqs = new Set(turns.map(({ trigger }) => trigger.kind === "card-action" && trigger.questionSeq));
  return turns
    .toSorted((a, b) => getOriginSequence(a) - getOriginSequence(b))
    .flatMap((turn) => {
      const { result, revision, seq } = turn;
      if (result?.outcome.kind !== "question" || result.outcome.question.kind !== "sign-in") return [];
      const isExpired = result.decidedAt + QUESTION_LIFETIMES_MS["sign-in"] <= Date.now();
      if (isExpired || revision?.isDeleted || continuedSeqs.has(seq)) return [];
      return [{ turn, connection: result.outcome.question.connection }];
    });
}
