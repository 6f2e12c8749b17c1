// Finds stored requests.
import { getMessageRecordId } from "../domain/keys.ts";
import { QUESTION_LIFETIMES_MS } from "../domain/limits.ts";
import { groupRequests, type Request } from "../domain/request.ts";
import type { Turn } from "../domain/turn.ts";
import type { Conversation } from "./conversation.ts";
import type { Store } from "./store.ts";

const SCAN_PAGE_SIZE = 100;

/** Returns the sequence number of the turn that the channel message `messageId`, the user's or the bot's, belongs to. */
export async function findMessageSequence(store: Store, key: string, messageId: string): Promise<number | undefined> {
  return (await store.get(key, { kind: "deduplication", id: getMessageRecordId(messageId) }))?.seq;
}

/** Returns the first turn of the request that `turn` belongs to, or undefined if it has been erased. */
export async function findMessageTurn(
  store: Pick<Store, "get">,
  key: string,
  turn: Turn | undefined,
): Promise<Turn | undefined> {
  if (turn?.trigger.kind !== "card-action") return turn;
  return findMessageTurn(store, key, await store.get(key, { kind: "turn", seq: turn.trigger.originSeq }));
}

/** Whether the question in which `turn` ended, if any, could still be answered at `epochMs`. */
function acceptsContinuation({ result }: Turn, epochMs: number): boolean {
  if (result?.outcome.kind !== "question") return false;
  return epochMs <= result.decidedAt + QUESTION_LIFETIMES_MS[result.outcome.question.kind];
}

/** Loads every stored turn of the request that `turn` belongs to. */
export async function loadRequest(conversation: Conversation, turn: Turn): Promise<Request> {
  const parent = turn.trigger.kind === "card-action" && (await conversation.findTurn(turn.trigger.originSeq));
  if (parent) return loadRequest(conversation, parent);
  const { store, key, head } = conversation;
  const windowStart = conversation.turns[0]?.seq ?? head.nextSeq;
  let turns = [turn];
  let scannedUntil = turn.acceptedAt;
  // Continuations have no index, so later turns are scanned for as long as the request's last question was open.
  for (let seq = turn.seq + 1; seq < head.nextSeq; seq += SCAN_PAGE_SIZE) {
    if (!acceptsContinuation(turns.at(-1) ?? turn, scannedUntil)) break;
    const page =
      seq >= windowStart
        ? conversation.turns.filter((later) => later.seq >= seq)
        : await store.getTurns(key, seq, seq + SCAN_PAGE_SIZE - 1);
    turns = groupRequests([...turns, ...page])[0]?.turns ?? turns;
    scannedUntil = page.at(-1)?.acceptedAt ?? scannedUntil;
  }
  return { id: turn.seq, turns };
}
