import { afterAll, beforeEach, expect, it, vi } from "vitest";
import { startMocks } from "../../local/mocks/index.ts";
import { HOUR } from "../../shared/lib/time.ts";
import { createStorage } from "../../shared/storage/index.ts";
import { createThreatReports, sendChatHistory } from "../../shared/threat/index.ts";
import { createConversationKey, createHead, createTurn } from "../storage/samples.ts";
import { createStorageAccount } from "../support/storage-account.ts";

const [account, mocks] = await Promise.all([createStorageAccount(), startMocks()]);
const { threatProtection, origin } = mocks;
const { store, reportBacklog } = createStorage({ AzureWebJobsStorage: account.connectionString }, {});
afterAll(() => Promise.all([account.close(), mocks.close()]));
beforeEach(() => mocks.reset());

async function createFixture(turns, turnSource = store) {
  const key = createConversationKey();
  await store.commit(key, undefined, { head: createHead(turns.length), put: turns });
  const backlog = { ...reportBacklog, requeue: vi.fn(), storeUndelivered: vi.fn() };
  const reports = createThreatReports({ AGENT365_ENDPOINT: origin }, { store: turnSource, backlog });
  return { key, backlog, reports, sendReport: (seq) => reports.handleMessage({ key, seq, failures: 0 }) };
}

it("sends a turn and the ten before it, with their stored ids and times", async () => {
  const at = Date.UTC(2027, 0, 4, 9);
  const turns = Array.from({ length: 15 }, (_, index) => createTurn(index + 1, { at }));
  turns[13].address.channelId = "msteams:COPILOT";
  await (await createFixture(turns)).sendReport(14);
  const [{ chatHistory, ...report }] = threatProtection.reports;
  expect(report).toEqual({ conversationId: "a:chat", messageId: "activity-14", userMessage: "Question 14" });
  expect([chatHistory.length, chatHistory[0].id]).toEqual([22, "activity-4"]);
  expect(chatHistory.slice(-2)).toEqual([
    { id: "activity-14", role: "user", content: "Ada: Question 14", timestamp: "2027-01-04T09:00:00.000Z" },
    { id: "message-14", role: "assistant", content: "Answer 14 [1]", timestamp: "2027-01-04T09:00:02.000Z" },
  ]);
  expect(threatProtection.requests[0].headers).toMatchObject({
    "x-ms-channel-id": "msteams",
    "x-ms-subchannel-id": "COPILOT",
  });
});

it("sends the current message in full, and truncates earlier ones", async () => {
  const text = "x".repeat(60_000);
  await (await createFixture([createTurn(1, { text }), createTurn(2, { text })])).sendReport(2);
  expect(threatProtection.reports[0].userMessage).toBe(text);
  expect(threatProtection.reports[0].chatHistory[0].content).toHaveLength(4000);
});

it("omits a deleted exchange, and names a file sent without text", async () => {
  const deleted = {
    ...createTurn(1, { text: "secret", answer: "About the secret" }),
    revision: { at: 1, isDeleted: true },
  };
  const upload = createTurn(2, { text: "" });
  upload.trigger.files = [{ name: "plan.docx", via: "link" }];
  const { sendReport } = await createFixture([deleted, upload]);
  await sendReport(1);
  await sendReport(2);
  expect(threatProtection.reports.map(({ userMessage }) => userMessage)).toEqual([
    "(no text)",
    expect.stringContaining("plan.docx"),
  ]);
  expect(JSON.stringify(threatProtection.reports)).not.toContain("secret");
});

it("gives a card action a unique id, and sends no user text for an installation", async () => {
  const welcome = { ...createTurn(1), trigger: { kind: "command", name: "welcome" } };
  const questionTurn = createTurn(2);
  const trigger = {
    kind: "card-action",
    questionKind: "clarification",
    questionSeq: 2,
    originSeq: 2,
    choice: "0",
    text: "This one",
  };
  await (
    await createFixture([welcome, questionTurn, { ...createTurn(3), address: questionTurn.address, trigger }])
  ).sendReport(3);
  const [{ messageId, chatHistory }] = threatProtection.reports;
  expect(messageId).toBe("activity-2:3");
  expect(chatHistory.map(({ id }) => id)).toEqual([
    "message-1",
    "activity-2",
    "message-2",
    "activity-2:3",
    "message-3",
  ]);
});

it("sends and requeues nothing for an erased turn or a malformed message", async () => {
  const { key, sendReport, reports, backlog } = await createFixture([createTurn(1), createTurn(2)]);
  await store.deleteTurns(key, new Set([2]));
  await Promise.all([sendReport(2), reports.handleMessage("junk"), reports.handlePoisonMessage({ key })]);
  expect([threatProtection.requests, backlog.requeue.mock.calls, backlog.storeUndelivered.mock.calls]).toEqual([
    [],
    [],
    [],
  ]);
});

it("requeues a report when storage fails", async () => {
  const { key, sendReport, backlog } = await createFixture([createTurn(1)], {
    getTurns: () => Promise.reject(new Error("down")),
  });
  await sendReport(1);
  expect(backlog.requeue).toHaveBeenCalledWith({ key, seq: 1, failures: 1 }, expect.any(Number));
});

it("retries with backoff for about a day, then stores and logs the report", async () => {
  threatProtection.injectFault({ status: 503, times: Number.POSITIVE_INFINITY });
  using errorLog = vi.spyOn(console, "error");
  const { key, sendReport, reports, backlog } = await createFixture([createTurn(1)]);
  await sendReport(1);
  for (const [job] of backlog.requeue.mock.calls) await reports.handleMessage(job);
  const delays = backlog.requeue.mock.calls.map(([, ms]) => ms);
  expect(delays[0]).toBeLessThanOrEqual(5000);
  expect(delays.reduce((sum, ms) => sum + ms) / HOUR).toSatisfy((hours) => hours > 18 && hours < 30);
  expect(backlog.storeUndelivered.mock.calls).toEqual([[{ key, seq: 1 }]]);
  expect(errorLog).toHaveBeenCalledWith(expect.stringContaining("threat_report.undelivered"));
});

it("rejects if a report cannot be requeued, and stores it from the poison queue", async () => {
  threatProtection.injectFault({ dropConnection: true });
  const { key, sendReport, reports, backlog } = await createFixture([createTurn(1)]);
  backlog.requeue.mockRejectedValue(new Error("down"));
  await expect(sendReport(1)).rejects.toThrow("down");
  await reports.handlePoisonMessage({ key, seq: 1, failures: 0 });
  expect(backlog.storeUndelivered.mock.calls).toEqual([[{ key, seq: 1 }]]);
});

it("returns a failed upload as a result", async () => {
  const history = { conversationId: "c", messageId: "m", userMessage: "Hi", chatHistory: [] };
  threatProtection.injectFault({ status: 500 });
  expect(await sendChatHistory(origin, history, "msteams")).toMatchObject({
    succeeded: false,
    errors: [{ message: "Threat protection returned status 500" }],
  });
  expect(await sendChatHistory(origin, history, "msteams")).toEqual({ succeeded: true, errors: [] });
});
