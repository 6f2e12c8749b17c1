import { QueueClient } from "@azure/storage-queue";
import { afterAll, afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { startMocks } from "../../local/mocks/index.ts";
import { eraseMessage, eraseParticipant, eraseTurns } from "../../shared/conversation/erasure.ts";
import { getMessageRecordId, getUserKey, listUserKeys } from "../../shared/domain/keys.ts";
import { invalidateSummary } from "../../shared/domain/transitions.ts";
import { DAY, HOUR } from "../../shared/lib/time.ts";
import { createThreatReports } from "../../shared/threat/index.ts";
import { ADA, BEN, createHead, createJournal, createSummary, createTurn } from "../storage/samples.ts";
import { GROUP_KEY as key, startOperatorFixture } from "./operator-fixture.ts";

const { createTestOperator, dumpTables, directConnectionString } = await startOperatorFixture();
const mocks = await startMocks();
afterAll(mocks.close);
afterEach(() => vi.useRealTimers());
beforeEach(async () => {
  mocks.reset();
  const queue = new QueueClient(directConnectionString, "threat-protection");
  await queue.createIfNotExists();
  await queue.clearMessages();
});

const createGroupTurn = (seq, options = {}) => createTurn(seq, { conversationId: "19:group", ...options });
const createMessageRecord = ({ seq, address }) => ({
  kind: "deduplication",
  id: getMessageRecordId(address.activityId),
  seq,
});
const deleteMessage = (storage, turn) =>
  eraseMessage(storage, turn, { messageId: turn.address.activityId, deletedAt: Date.now() });
const eraseUser = (storage) => storage.requestRoute(`erase?person=${ADA.objectId}`, "POST");
const sendReport = ({ store, reportBacklog: backlog }, seq) =>
  createThreatReports({ AGENT365_ENDPOINT: mocks.origin }, { store, backlog }).handleMessage({ key, seq });
const listReportedMessages = () => mocks.threatProtection.reports.map(({ userMessage }) => userMessage);

const ERASURES = [
  ["a deletion", deleteMessage],
  ["/forget in a group", ({ store }) => eraseParticipant(store, key, listUserKeys(ADA))],
  ["the operator's erasure", eraseUser],
];

describe.each(ERASURES)("%s", (_, erase) => {
  it("leaves no current or replaced part of a turn, a journal or a held copy", async () => {
    const storage = createTestOperator();
    // JSON escapes each of these characters with six.
    const longText = `part-secret${"\u0001".repeat(59_000)}`;
    const turn = createGroupTurn(1, { text: longText, answer: longText });
    const journal = { ...createJournal(1, longText), metrics: undefined };
    const etag = await storage.addTurns(key, [turn], [createMessageRecord(turn), journal]);
    await storage.store.commit(key, etag, { head: createHead(1), put: [turn, journal] });
    await erase(storage, turn);
    await sendReport(storage, 1);
    expect((await dumpTables()).includes("part-secret")).toBe(false);
  });

  it("removes a quote, and the answers to it, from another user's held report", async () => {
    const storage = createTestOperator();
    const turn = createGroupTurn(1, { at: Date.now() - DAY });
    const quoting = createGroupTurn(2, { user: BEN, text: "Translate this", answer: "About quote-secret" });
    quoting.trigger.quotes = [{ messageId: "activity-1", authorKey: getUserKey(ADA), preview: "quote-secret" }];
    const trigger = { kind: "card-action", questionKind: "approval", questionSeq: 2, originSeq: 2, choice: "approve" };
    const continuation = createGroupTurn(3, { user: BEN, answer: "Sent quote-secret" });
    continuation.trigger = { ...trigger, text: "Approved." };
    await storage.addTurns(key, [turn, quoting, continuation], [createMessageRecord(turn)]);
    await storage.queues.holdThreatReports(key, [continuation, quoting]);
    await eraseParticipant(storage.store, key, listUserKeys(BEN));
    await erase(storage, turn);
    expect(await dumpTables()).not.toContain("quote-secret");
    await sendReport(storage, 2);
    expect(listReportedMessages()).toEqual(["Translate this"]);
  });

  it("removes the sources in a summary that is being rebuilt, and the file names in a journal", async () => {
    const storage = createTestOperator();
    const turn = createGroupTurn(1, { at: Date.now() - DAY });
    const files = [{ name: "name-secret.txt", type: "text", mediaType: "text/plain" }];
    const metrics = { usage: turn.result.usage, toolCalls: [], stepCount: 1, notes: [], files };
    const records = [invalidateSummary(createSummary(1, "Text"), 1), { ...createJournal(1, ""), metrics }];
    await storage.addTurns(key, [turn], [createMessageRecord(turn), ...records]);
    await erase(storage, turn);
    expect((await dumpTables()).match(/Leave policy|name-secret/)).toBeNull();
  });
});

describe("a threat report", () => {
  it("survives a deletion after hours in the queue", async () => {
    const storage = createTestOperator();
    const [delivered, queued] = [createGroupTurn(1, { at: Date.now() - DAY }), createGroupTurn(2)];
    await storage.addTurns(key, [delivered, queued], [delivered, queued].map(createMessageRecord));
    await storage.queues.enqueueThreatReport({ key, seq: 2 });
    vi.setSystemTime(Date.now() + 3 * HOUR);
    for (const turn of [delivered, queued]) await deleteMessage(storage, turn);
    expect(await storage.adminStore.listHeldTurns(key)).toMatchObject([{ seq: 2 }]);
    await sendReport(storage, 2);
    expect(listReportedMessages()).toEqual(["Question 2"]);
  });

  it("survives /forget while it waits for a replay without a copy", async () => {
    const storage = createTestOperator();
    const turns = [1, 2, 3].map((seq) => createGroupTurn(seq, { at: Date.now() - 10 * DAY }));
    await storage.addTurns(key, turns);
    await storage.reportBacklog.storeUndelivered({ key, seq: 2 });
    await storage.queues.holdThreatReports(key, turns.toReversed());
    await eraseTurns(storage.store, key, new Set([1, 2, 3]));
    for (const { seq } of turns) await sendReport(storage, seq);
    expect(listReportedMessages()).toEqual(["Question 2"]);
  });

  it("has the message as it was answered, after an edit and after a deletion of that edit", async () => {
    const storage = createTestOperator();
    const turn = { ...createGroupTurn(1, { text: "Harmless" }), answeredText: "Suspicious" };
    await storage.addTurns(key, [turn], [createMessageRecord(turn)]);
    await sendReport(storage, 1);
    await deleteMessage(storage, turn);
    await sendReport(storage, 1);
    expect(listReportedMessages()).toEqual(["Suspicious", "Suspicious"]);
  });

  it("holds no copy of a turn that the operator erased during its failed upload", async () => {
    const storage = createTestOperator();
    await storage.addTurns(key, [createGroupTurn(1, { text: "race-secret" })]);
    mocks.threatProtection.injectFault({ status: 503 });
    const getTurns = vi.fn(storage.store.getTurns).mockImplementationOnce(async (...args) => {
      const turns = await storage.store.getTurns(...args);
      await eraseUser(storage);
      return turns;
    });
    await sendReport({ ...storage, store: { getTurns } }, 1);
    expect(await dumpTables()).not.toContain("race-secret");
  });
});
