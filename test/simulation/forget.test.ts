import { expect, it } from "vitest";
import { createBarrier } from "../../local/mocks/index.ts";
import { getMessageRecordId } from "../../shared/domain/keys.ts";
import { createTurnEngine } from "../../shared/turns/engine.ts";
import { ADA, createHead, createPendingQuestion, createTurn, getConversationKey } from "../storage/samples.ts";
import { createMemoryStore } from "./memory-store.ts";

const KEY = getConversationKey("a:chat");
const QUESTION_ID = "00000000-0000-4000-8000-000000000000";
const noop = async () => {};

it("leaves nothing of a message that is edited while /forget erases it", async () => {
  const store = createMemoryStore();
  const turn = createTurn(1);
  turn.address.scope = "personal";
  const { activityId } = turn.address;
  const event = { address: turn.address, user: ADA, eventId: "click" };
  const messageRecord = { kind: "deduplication", id: getMessageRecordId(activityId), seq: 1 };
  const question = { ...createPendingQuestion(2, QUESTION_ID), question: { kind: "forget" } };
  store.commit(KEY, undefined, {
    head: createHead(2),
    put: [turn, { ...createTurn(2), address: turn.address }, messageRecord, question],
  });

  // The edit reads its turn just before the rows are deleted, and commits just after.
  const commitBarrier = createBarrier();
  const commit = (...args) => commitBarrier.wait().then(() => store.commit(...args));
  const common = { settings: {}, assistant: { name: "Assistant" } };
  const editingEngine = createTurnEngine({ ...common, store: { ...store, commit } });
  let edit: Promise<void> | undefined;
  async function deleteTurns(key, seqs) {
    edit ??= editingEngine.inbox.editMessage(event, { messageId: activityId, text: "Edited", editedAt: 1 });
    await commitBarrier.reached;
    store.deleteTurns(key, seqs);
    commitBarrier.release();
    await edit;
  }
  const engine = createTurnEngine({
    ...common,
    store: { ...store, deleteTurns },
    queues: { enqueueRecovery: noop, enqueueThreatReport: noop, holdThreatReports: noop },
    userStore: { getState: noop, addConversation: noop, recordUsage: noop },
    usageStore: { recordTurn: noop },
    replyService: { open: () => ({ finish: async () => "delivered", close: noop }) },
  });
  await (await engine.inbox.submitCardAction(event, QUESTION_ID, "approve")).done;
  await engine.handleRecoveryMessage({ key: KEY });

  expect(store.load(KEY, 10).turns).toMatchObject([{ seq: 3, state: "settled", result: { status: "answered" } }]);
});
