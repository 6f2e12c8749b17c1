import { describe, expect, it } from "vitest";
import { Conversation } from "../../shared/conversation/conversation.ts";
import { loadRequest } from "../../shared/conversation/requests.ts";
import { groupRequests, selectRecallableTurns } from "../../shared/domain/request.ts";
import { createHead, createTurn } from "../storage/samples.ts";
import { createMemoryStore } from "./memory-store.ts";

const QUESTIONS = {
  clarification: { kind: "clarification", text: "Which?", options: ["a", "b"] },
  approval: { kind: "approval", calls: [], offersAlways: false, revealsToGroup: false },
};

function withQuestionResult(turn, kind) {
  const outcome = { kind: "question", text: "", citations: [], pendingId: "id", question: QUESTIONS[kind] };
  return { ...turn, result: { ...turn.result, status: "asked", outcome } };
}

const createContinuation = (seq, questionKind, originSeq) => ({
  ...createTurn(seq),
  trigger: { kind: "card-action", questionKind, questionSeq: originSeq, originSeq, choice: "0", text: "a" },
});

/** Turn 1 is continued by a clarification in `clarificationSeq`, and that by an approval in `approvalSeq`. */
function createTurns(turnCount, clarificationSeq, approvalSeq) {
  return Array.from({ length: turnCount }, (_, index) => createTurn(index + 1))
    .with(0, withQuestionResult(createTurn(1), "clarification"))
    .with(
      clarificationSeq - 1,
      withQuestionResult(createContinuation(clarificationSeq, "clarification", 1), "approval"),
    )
    .with(approvalSeq - 1, createContinuation(approvalSeq, "approval", clarificationSeq));
}

const getSeqs = (turns) => turns.map(({ seq }) => seq);

it("groups a message with its clarification and its approval under the message's sequence number", () => {
  const requests = groupRequests(createTurns(5, 3, 5)).map(({ id, turns }) => [id, getSeqs(turns)]);
  expect(requests).toEqual([
    [1, [1, 3, 5]],
    [2, [2]],
    [4, [4]],
  ]);
});

describe("the history excludes a whole request", () => {
  const turns = createTurns(5, 3, 5);
  it.each([
    ["whose message was deleted", turns.with(0, { ...turns[0], revision: { at: 1, isDeleted: true } })],
    [
      "whose last turn was filtered",
      turns.with(4, { ...turns[4], result: { ...turns[4].result, status: "filtered" } }),
    ],
  ])("%s", (_, changedTurns) => {
    expect(getSeqs(selectRecallableTurns(turns))).toEqual([1, 2, 3, 4, 5]);
    expect(getSeqs(selectRecallableTurns(changedTurns))).toEqual([2, 4]);
  });
});

it.each([1, 150, 290])("loads a request that spans hundreds of turns, starting from turn %i", async (seq) => {
  const store = createMemoryStore();
  const turns = createTurns(300, 150, 290);
  store.commit("key", undefined, { head: createHead(300), put: turns });
  const request = await loadRequest(await Conversation.load(store, "key"), turns[seq - 1]);
  expect([request.id, getSeqs(request.turns)]).toEqual([1, [1, 150, 290]]);
});
