import { QueueClient } from "@azure/storage-queue";
import { afterAll, beforeEach, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createTestUser, startTestEnvironment, waitUntil } from "../support/environment.ts";
import { readSnapshot, restoreSnapshot } from "./snapshot.ts";

const environment = await startTestEnvironment({ agent365: true, instanceCount: 0 });
afterAll(environment.close);

const server = environment.mountMcpServer("office", {
  tools: [{ name: "send_mail", description: "Send a mail", run: () => "Sent." }],
});
const snapshot = readSnapshot(environment.origin);
await restoreSnapshot(snapshot, environment);
await environment.startInstance();

// Requested before any test changes the data.
const operatorResponses = {};
for (const path of Object.keys(snapshot.operatorResponses)) {
  operatorResponses[path] = (await environment.requestRoute(`/api/operator/${path}`)).json();
}

beforeEach(environment.reset);

function openChat(name) {
  const { id, scope, userName } = snapshot.chats[name];
  return environment.createChat({ id, scope, user: createTestUser(userName) });
}

/** Sends the captured messages of `queueName` that point at the conversation of `chat`, byte for byte. */
async function restoreQueueMessages(queueName, chat) {
  const queue = new QueueClient(environment.connectionString, queueName);
  await queue.createIfNotExists();
  const texts = snapshot.queues[queueName].filter((text) => JSON.parse(atob(text)).key === chat.conversationKey);
  expect(texts).not.toEqual([]);
  for (const text of texts) await queue.sendMessage(text);
}

const createMailCall = (findToolName, to) => ({ calls: [{ name: findToolName("send_mail"), arguments: { to } }] });
const getMessageIds = (chat) => chat.messages.map(({ id }) => id);

it("returns the same exports, usage and ratings as the old release", () => {
  for (const [path, response] of Object.entries(snapshot.operatorResponses)) {
    // These two fields depend on the current time.
    const { exportedAt, tokensToday, ...expected } = response;
    expect(operatorResponses[path], path).toMatchObject(expected);
  }
});

it("continues a conversation with its history, its file and its always-allowed tool", async () => {
  environment.model.script = ({ toolResults, findToolName }) =>
    toolResults.length ? "Done." : createMailCall(findToolName, "new@example.com");
  expect((await openChat("history").sendAndWaitForReply("Mail it again")).text).toBe("Done.");
  expect(server.runs.map((run) => run.arguments)).toEqual([{ to: "new@example.com" }]);
  const prompt = environment.model.calls[0].messages.map(({ text }) => text).join("\n");
  for (const text of ["Größe 語😀", "Urlaub: 30 Tage", "The door code is 4711. Grüße"]) expect(prompt).toContain(text);
});

it("runs the write of a pending approval card once when it is approved", async () => {
  environment.model.script = ({ toolResults }) => `Result: ${toolResults.join()}`;
  const chat = openChat("pendingApproval");
  const card = { ...chat.messages[0] };
  expect((await chat.waitForReply(() => chat.clickButton(card, "Approve"))).text).toBe("Result: Sent.");
  await chat.clickButton(card, "Approve");
  await chat.waitUntilIdle();
  expect(server.runs.map((run) => run.arguments)).toEqual([{ to: "approval@example.com", body: "Grüße" }]);
  expect(await chat.loadTurns()).toHaveLength(2);
});

it("finishes an interrupted answer in the same message", async () => {
  environment.model.script = () => "The whole answer.";
  const chat = openChat("interruptedAnswer");
  const [{ id, state }] = chat.messages;
  expect(state).toBe("streaming");
  await restoreQueueMessages("wake", chat);
  await chat.waitUntilIdle();
  expect(chat.messages).toMatchObject([{ id, state: "sent", text: "The whole answer." }]);
  expect(environment.model.calls[0].question).toContain("Explain the leave policy");
});

it("does not repeat an interrupted write, and reports it in the same message", async () => {
  environment.model.script = ({ toolResults, findToolName }) =>
    toolResults.length > 1 ? "I am not sure." : createMailCall(findToolName, "interrupted@example.com");
  const chat = openChat("interruptedWrite");
  const messageIds = getMessageIds(chat);
  await restoreQueueMessages("wake", chat);
  await chat.waitUntilIdle();
  const { result } = (await chat.loadTurns()).at(-1);
  expect(result.writes).toMatchObject([{ status: "unknown" }]);
  expect(getMessageIds(chat)).toEqual(messageIds);
  expect(chat.texts.at(-1)).toBe(`I am not sure.\n\n${wording.notes.mayHaveHappened(result.writes[0].title)}`);
  expect(server.runs).toEqual([]);
});

it("delivers a threat report that was waiting for its retry", async () => {
  await restoreQueueMessages("threat-protection", openChat("history"));
  const { reports } = environment.threatProtection;
  const report = await waitUntil("the report", () => reports.find(({ userMessage }) => userMessage === "Thanks"));
  expect(report.conversationId).toBe(snapshot.chats.history.id);
});
