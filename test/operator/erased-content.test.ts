import { expect, it } from "vitest";
import { Conversation } from "../../shared/conversation/conversation.ts";
import { eraseMessage, eraseParticipant } from "../../shared/conversation/erasure.ts";
import { summarizeHistory } from "../../shared/conversation/summarize.ts";
import { getMessageRecordId, listUserKeys } from "../../shared/domain/keys.ts";
import { ADA, BEN, createHead, createSummary, createTurn } from "../storage/samples.ts";
import { GROUP_KEY, startOperatorFixture } from "./operator-fixture.ts";

const { createTestOperator, dumpTables } = await startOperatorFixture();

it("leaves no part of a long answer, and no summary text or citation, after a deletion", async () => {
  const storage = createTestOperator();
  const turn = createTurn(1, { conversationId: "19:group", answer: "long-secret ".repeat(40_000) });
  const messageId = turn.address.activityId;
  const messageRecord = { kind: "deduplication", id: getMessageRecordId(messageId), seq: 1 };
  await storage.addTurns(GROUP_KEY, [turn], [messageRecord, createSummary(1, "long-secret")]);
  await eraseMessage(storage, turn, { messageId, deletedAt: Date.now() });
  // The copy for the threat report goes when that is delivered.
  await storage.reportBacklog.releaseTurn({ key: GROUP_KEY, seq: 1 });
  expect((await dumpTables()).match(/long-secret|Leave policy/)).toBeNull();
});

it("rebuilds a group's summary from all turns of the other users", async () => {
  const { addTurns, store } = createTestOperator();
  const turns = Array.from({ length: 160 }, (_, index) => createTurn(index + 1, { user: index === 1 ? ADA : BEN }));
  const etag = await addTurns(GROUP_KEY, turns.slice(0, 80));
  await store.commit(GROUP_KEY, etag, { head: createHead(160), put: [...turns.slice(80), createSummary(150, "Ada")] });
  await eraseParticipant(store, GROUP_KEY, listUserKeys(ADA));
  const conversation = await Conversation.load(store, GROUP_KEY);
  await summarizeHistory(conversation, 4000, async (text, exchanges) => text + exchanges.map(({ user }) => user));
  expect(conversation.summary.text).toMatch(/^Ben: Question 1,Ben: Question 3,.*Question 150/);
});
