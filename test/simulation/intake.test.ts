import { expect, it, vi } from "vitest";
import { StoreError } from "../../shared/conversation/store.ts";
import { getConversationKey } from "../../shared/domain/keys.ts";
import { LIMITS } from "../../shared/domain/limits.ts";
import { createTurnEnqueuer } from "../../shared/turns/intake/enqueue.ts";
import { createMessageIntake } from "../../shared/turns/intake/messages.ts";
import { createRecoveryHandlers } from "../../shared/turns/worker/recovery.ts";
import { wording } from "../../shared/wording.ts";
import { createMemoryStore } from "./memory-store.ts";

const address = {
  tenantId: "tenant",
  conversationId: "chat",
  scope: "personal",
  serviceUrl: "https://connector.invalid",
  channelId: "msteams",
  botId: "28:bot",
  isPrivate: false,
};
const key = getConversationKey(address);

/** An instance whose turns stay pending. */
function createIntake(messagesPerMinute, store = createMemoryStore()) {
  const notices = [];
  const enqueueTurn = createTurnEnqueuer({
    store,
    userStore: { getState: async () => ({ turnsLastMinute: 0 }), addConversation: async () => {} },
    queues: { enqueueRecovery: async () => {} },
    processTurns: async () => {},
  });
  const replyService = { sendNotice: async (_, text) => void notices.push(text) };
  const submit = createMessageIntake({ messagesPerMinute, enqueueTurn, loadCatalog: () => {}, replyService });
  const submitMessage = (id) =>
    submit(
      { address: { ...address, activityId: id }, user: { id: "29:ada", name: "Ada" }, eventId: id },
      { kind: "message", text: id, quotes: [], files: [] },
    );
  const listTexts = () => store.load(key, 100).turns.map(({ trigger }) => trigger.text);
  return { store, notices, submitMessage, listTexts };
}

it("counts a redelivered message once towards the rate limit", async () => {
  const { notices, submitMessage, listTexts } = createIntake(2);
  for (const id of ["a", "a", "a", "b", "a", "c"]) await submitMessage(id);
  expect([listTexts(), notices]).toEqual([["a", "b"], [wording.refused.tooFast(2)]]);
});

it("stores or refuses each of 50 simultaneous messages, in order, with two reads of the conversation", async () => {
  const { store, notices, submitMessage, listTexts } = createIntake(1000);
  const load = vi.spyOn(store, "load");
  const ids = Array.from({ length: 50 }, (_, index) => String(index));
  await Promise.all(ids.map(submitMessage));
  expect(load).toHaveBeenCalledTimes(2);
  expect(listTexts()).toEqual(ids.slice(0, LIMITS.pendingTurns));
  expect(notices).toEqual(ids.slice(LIMITS.pendingTurns).map(() => wording.refused.backlog));
});

it.each(["get", "load"])("keeps one recovery message while %s finds a row unreadable, then resumes", async (method) => {
  const { store, submitMessage } = createIntake(10);
  await submitMessage("a");
  const { head, etag } = store.load(key, 0);
  store.commit(key, etag, { head: { ...head, lease: undefined } });
  const queue = [{ key }];
  const processTurns = vi.fn();
  const queues = { enqueueRecovery: async (message) => void queue.push(message) };
  const { handleRecoveryMessage } = createRecoveryHandlers({ store, queues, processTurns });
  const read = vi.spyOn(store, method).mockRejectedValue(new StoreError("unreadable", "the row is in format 2"));
  for (let count = 0; count < 3; count++) await handleRecoveryMessage(queue.shift());
  expect([queue.length, processTurns.mock.calls.length]).toEqual([1, 0]);
  read.mockRestore();
  await handleRecoveryMessage(queue.shift());
  expect(processTurns).toHaveBeenCalledOnce();
});
