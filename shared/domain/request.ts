// A request is a message together with its continuations: the turns that follow a clarification, an approval or a
// sign-in. Editing, deletion, filtering and the history apply to a whole request, never to one of its turns.
import { EMPTY_DATA_FLOW } from "./data-flow.ts";
import type { Caller } from "./inbound.ts";
import type { Turn, TurnResult } from "./turn.ts";

export interface Request {
  /** The sequence number of the turn that holds the message. */
  id: number;
  /** In ascending order. Never empty, but the first turns are missing if they lie outside the turns that were grouped. */
  turns: Turn[];
}

/** Groups `turns`, which must be in ascending order, into requests in the order of their first turns. */
export function groupRequests(turns: readonly Turn[]): Request[] {
  const requestsBySeq = new Map<number, Request>();
  for (const turn of turns) {
    const parentSeq = turn.trigger.kind === "card-action" ? turn.trigger.originSeq : turn.seq;
    const request = requestsBySeq.get(parentSeq) ?? { id: parentSeq, turns: [] };
    request.turns.push(turn);
    requestsBySeq.set(parentSeq, request).set(turn.seq, request);
  }
  return [...new Set(requestsBySeq.values())];
}

/**
 * Returns the turn whose input the model answers in `turn`. An approval or a sign-in resumes the agent loop of an
 * earlier turn; every other trigger, including the choice in a clarification, starts a loop of its own.
 */
export const getOriginSequence = ({ trigger, seq }: Turn): number =>
  trigger.kind === "card-action" && trigger.questionKind !== "clarification" ? trigger.originSeq : seq;

/** Whether the agent loop handles `turn`, as opposed to a command or the confirmation of one. */
export const isAgentTurn = ({ trigger }: Turn): boolean =>
  trigger.kind === "message" || (trigger.kind === "card-action" && trigger.questionKind !== "forget");

export const isBlocked = ({ status }: TurnResult): boolean => status === "filtered" || status === "refused";

/** Whether `turn` did nothing but ask for a sign-in. The model, and so its content filter, may not have seen it. */
export const isSignInPrompt = ({ result }: Turn): boolean =>
  result?.outcome.kind === "question" && result.outcome.question.kind === "sign-in" && !result.writes.length;

/** Whether `viewer` may see `turn`. Without a viewer: whether every participant may. */
export const isVisibleTo = ({ address, user }: Turn, viewer?: Caller): boolean =>
  !address.isPrivate || (viewer?.address.isPrivate === true && viewer.user.id === user.id);

/** Whether the model may be shown `request` in a turn of `viewer`. Without a viewer: in anyone's turn. */
export function isRecallable({ turns }: Request, viewer?: Caller): boolean {
  return turns.every((turn) => {
    const isExcluded =
      turn.revision?.isDeleted || (turn.result && (isBlocked(turn.result) || turn.result.isUnscreened));
    return isAgentTurn(turn) && isVisibleTo(turn, viewer) && !isExcluded;
  });
}

/** Whether `turn` is a `/new` that only its sender saw. It resets only that user's private context. */
export const isPrivateReset = ({ trigger, address }: Turn): boolean =>
  trigger.kind === "command" && trigger.name === "new" && address.isPrivate && address.scope !== "personal";

/** Groups `turns`, and omits the private requests that precede the last private `/new` of `viewer`. */
function groupCurrentRequests(turns: readonly Turn[], viewer: Caller | undefined): Request[] {
  const resetSeq = turns.findLast((turn) => isPrivateReset(turn) && isVisibleTo(turn, viewer))?.seq ?? 0;
  return groupRequests(turns).filter((request) => request.id > resetSeq || !request.turns[0]?.address.isPrivate);
}

/** Reduces `turn` to the titles of its writes. It has neither the user's text nor the model's. */
function keepOnlyWrites(turn: Turn, result: TurnResult): Turn {
  const titles = result.writes
    .filter(({ status }) => status !== "error")
    .map(({ title, status }) => (status === "ok" ? title : `${title} (unconfirmed)`));
  const text = `(A request is left out here. These calls had already run for it: ${titles.join(", ")})`;
  return {
    ...turn,
    trigger: { kind: "message", text: "", quotes: [], files: [] },
    result: { ...result, outcome: { kind: "notice", text }, files: [], dataFlow: EMPTY_DATA_FLOW },
  };
}

/** `TurnResult.writes` accumulates within one agent loop, so the last turn of each loop that has any lists them all. */
function findWritingTurns({ turns }: Request, viewer: Caller | undefined): Turn[] {
  const writingTurns = turns.filter(
    (turn) => turn.result?.writes.some(({ status }) => status !== "error") && isVisibleTo(turn, viewer),
  );
  return [...new Map(writingTurns.map((turn) => [getOriginSequence(turn), turn])).values()];
}

/**
 * Returns those of `turns` that have a result and belong to a recallable request, in ascending order. Of any other
 * request only its writes remain, because a model that does not know of them would repeat them.
 */
export function selectRecallableTurns(turns: readonly Turn[], viewer?: Caller): Turn[] {
  const { recallable = [], excluded = [] } = Object.groupBy(groupCurrentRequests(turns, viewer), (request) =>
    isRecallable(request, viewer) ? "recallable" : "excluded",
  );
  const recallableTurns = new Set(recallable.flatMap((request) => request.turns));
  const writingTurns = new Set(excluded.flatMap((request) => findWritingTurns(request, viewer)));
  return turns.flatMap((turn) => {
    if (!turn.result) return [];
    if (turn.isAnswerErased && recallableTurns.has(turn) && turn.result.writes.length) {
      return { ...keepOnlyWrites(turn, turn.result), trigger: turn.trigger };
    }
    return recallableTurns.has(turn) ? turn : writingTurns.has(turn) ? keepOnlyWrites(turn, turn.result) : [];
  });
}
