import { TableClient } from "@azure/data-tables";
import { beforeEach, describe, expect, it } from "vitest";
import { MINUTE } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { createBarrier, createTestUser, getCardText, type TestChat, waitUntil } from "../support/environment.ts";
import { createToolCallScript, getLastPrompt, sendMailTool, setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({
  agent365: true,
  settings: { FOLLOW_UPS: "off", MESSAGES_PER_MINUTE: "1000" },
  configureMocks: (mocks) => mocks.mountMcpServer("office", { tools: [sendMailTool] }),
});
const { model, connector, threatProtection, createChat, requestRoute } = environment;
beforeEach(() => {
  model.script = ({ question }) => `About ${question.match(/\w+-secret/)?.[0] ?? "that"}.`;
});

const sam = createTestUser("Sam");
const table = TableClient.fromConnectionString(environment.connectionString, "conversations", {
  allowInsecureConnection: true,
});

async function dumpConversation({ conversationKey }: TestChat): Promise<string> {
  const queryOptions = { filter: `PartitionKey eq '${conversationKey}'` };
  return JSON.stringify(await Array.fromAsync(table.listEntities({ queryOptions })));
}

/** Waits, because the copy for a threat report is held until that report is delivered. */
const waitUntilErased = (chat: TestChat, text: string): Promise<unknown> =>
  waitUntil(`the erasure of "${text}"`, async () => !(await dumpConversation(chat)).includes(text));

async function confirmForget(chat: TestChat, options = {}): Promise<string> {
  await chat.sendMessage("/forget", options);
  const card = chat.messages.findLast(({ card }) => card);
  const cardText = getCardText(card.card);
  await chat.waitForReply(() => chat.clickButton(card, wording.forget.buttons.approve));
  return cardText;
}

async function findRating(comment: string): Promise<object | undefined> {
  const { ratings } = (await requestRoute("/api/operator/ratings.json")).json();
  return ratings.find((rating) => rating.comment === comment);
}

describe("a deleted message", () => {
  it("leaves no answer, approval arguments or journal, and its card runs nothing", async () => {
    model.script = createToolCallScript("send_mail", { body: "mail-secret" });
    const chat = createChat();
    const { id } = await chat.sendMessage("Send mail-secret");
    const card = { ...chat.messages.at(-1) };
    await chat.deleteMessage(id);
    await waitUntilErased(chat, "mail-secret");
    await chat.clickButton(card, wording.approval.buttons.approve);
    expect(await chat.loadTurns()).toHaveLength(1);
  });

  it("leaves only the name of a write that ran", async () => {
    model.script = createToolCallScript("send_mail", { body: "mail-secret" }, () => "Sent mail-secret.");
    const chat = createChat();
    const { id } = await chat.sendMessage("Send mail-secret");
    await chat.waitForReply(() => chat.clickButton(chat.messages.at(-1), wording.approval.buttons.approve));
    await chat.deleteMessage(id);
    await waitUntilErased(chat, "mail-secret");
    expect((await chat.loadTurns()).at(-1).result.writes).toMatchObject([{ status: "ok" }]);
  });

  it("stores nothing from the turn that was answering it", async () => {
    const barrier = createBarrier();
    model.injectFault({ barrier });
    const chat = createChat();
    const activity = chat.createMessageActivity("Keep race-secret");
    const response = chat.postActivity(activity);
    await barrier.reached;
    await chat.deleteMessage(activity.id);
    barrier.release();
    await response;
    await chat.waitUntilIdle();
    await waitUntilErased(chat, "race-secret");
    expect(chat.texts.at(-1)).toContain(wording.refused.gone);
  });

  it("is not answered if its deletion arrives first", async () => {
    const chat = createChat();
    const activity = chat.createMessageActivity("Keep late-secret");
    await chat.deleteMessage(activity.id);
    await chat.postActivity(activity);
    expect([chat.messages, await chat.loadTurns()]).toEqual([[], []]);
  });
});

describe.each<[string, (chat: TestChat, messageId: string) => Promise<unknown>]>([
  ["deletion", (chat, messageId) => chat.deleteMessage(messageId)],
  ["/forget", (chat) => confirmForget(chat)],
  ["the operator's erasure", (chat) => requestRoute(`/api/operator/erase?person=${chat.user.id}`, "POST")],
])("%s in a group", (_, erase) => {
  it("removes stored and later quotes of the message and of its answer, and keeps the others' words", async () => {
    const chat = createChat({ scope: "groupChat" });
    const otherChat = chat.asUser(sam);
    await otherChat.sendMessage("The release is in October");
    const { id } = await chat.sendMessage("It is quote-secret");
    const quotes = [{ id, text: "It is quote-secret" }, { ...chat.messages.at(-1) }];
    for (const quote of quotes) await otherChat.sendMessage("Translate this", { quote });
    await erase(chat, id);
    for (const quote of quotes) await otherChat.sendMessage("And now?", { quote });
    expect(getLastPrompt(environment)).not.toContain("quote-secret");
    expect(getLastPrompt(environment)).toMatch(/in October.*Translate this/s);
    await waitUntilErased(chat, "quote-secret");
  });

  it("keeps other users' ratings without the exchange, and accepts no new feedback", async () => {
    const chat = createChat({ scope: "groupChat" });
    const { id } = await chat.sendMessage("It is rated-secret");
    const answerId = chat.messages.at(-1).id;
    await chat.asUser(sam).sendFeedback(answerId, "dislike", { feedbackText: chat.id });
    await erase(chat, id);
    expect(await findRating(chat.id)).toMatchObject({ question: expect.stringMatching(/^\(/), answer: "" });
    expect((await chat.openFeedback(answerId, "like")).body.task.value).toBe(wording.feedback.gone);
    expect((await chat.sendFeedback(answerId, "like")).status).toBe(404);
  });
});

describe("commands in a group", () => {
  it("a private /forget says what it erases, and takes only the sender's messages and ratings", async () => {
    const chat = createChat({ scope: "groupChat" });
    await chat.sendMessage("The release is in October");
    const otherChat = chat.asUser(sam);
    await otherChat.sendFeedback(chat.messages.at(-1).id, "like", { feedbackText: "From Sam" });
    await otherChat.sendMessage("It is sam-secret");
    expect(await confirmForget(otherChat, { targeted: true })).toContain(wording.forget.groupDetail);
    await chat.sendMessage("When?");
    expect(getLastPrompt(environment)).toContain("in October");
    expect(await findRating("From Sam")).toBeUndefined();
    await waitUntilErased(chat, "sam-secret");
  });

  it("/forget removes quotes of the sender's messages that were not addressed to the bot", async () => {
    const chat = createChat({ scope: "groupChat" });
    const otherChat = chat.asUser(sam);
    const activity = otherChat.createMessageActivity("Translate this");
    const quotedReply = { messageId: "17", senderId: chat.user.id, preview: "It is unstored-secret" };
    await otherChat.postActivity({
      ...activity,
      entities: [...activity.entities, { type: "quotedReply", quotedReply }],
    });
    expect(getLastPrompt(environment)).toContain("unstored-secret");
    await confirmForget(chat);
    await waitUntilErased(chat, "unstored-secret");
  });

  it.each(["/new", "New"])("a private %s resets only the sender's private context", async (command) => {
    const chat = createChat({ scope: "groupChat" });
    const otherChat = chat.asUser(sam);
    await chat.sendMessage("The release is in October");
    await chat.sendMessage("My raise", { targeted: true });
    await otherChat.sendMessage("My bonus", { targeted: true });
    await chat.sendMessage(command, { targeted: true });
    expect(chat.texts.at(-1)).toBe(wording.freshPrivateContext);
    await chat.sendMessage("And?", { targeted: true });
    expect(getLastPrompt(environment).match(/October|raise|bonus/g)).toEqual(["October"]);
    await otherChat.sendMessage("And?", { targeted: true });
    expect(getLastPrompt(environment).match(/October|raise|bonus/g)).toEqual(["October", "bonus"]);
  });

  it("a public /new names who reset the context", async () => {
    const chat = createChat({ scope: "groupChat" });
    await chat.asUser(sam).sendMessage("/new");
    expect(chat.texts).toEqual([wording.freshSharedContext("Sam")]);
  });
});

describe("a rating", () => {
  it("shows the request's message as it was answered, after an approval and an edit", async () => {
    model.script = createToolCallScript("send_mail");
    const chat = createChat();
    const { id } = await chat.sendMessage("Mail the team");
    const answer = await chat.waitForReply(() =>
      chat.clickButton(chat.messages.at(-1), wording.approval.buttons.approve),
    );
    await chat.editMessage(id, "Mail the board");
    await chat.sendFeedback(answer.id, "like", { feedbackText: chat.id });
    expect(await findRating(chat.id)).toMatchObject({ question: "Mail the team" });
    await chat.deleteMessage(id);
    await waitUntilErased(chat, "Mail the");
  });

  it("shows the files of a message without text, and keeps its comment when the form is reopened", async () => {
    const chat = createChat();
    const attachments = [connector.createFileAttachment("plan.txt", "Plan")];
    const answer = await chat.sendAndWaitForReply("", { attachments });
    await chat.sendFeedback(answer.id, "like", { feedbackText: chat.id });
    const form = (await chat.openFeedback(answer.id, "dislike")).body.task.value.card.content;
    expect(form.body[0].value).toBe(chat.id);
    await chat.sendFeedback(answer.id, "dislike");
    expect(await findRating(chat.id)).toMatchObject({ reaction: "dislike", question: "[attached: plan.txt]" });
  });
});

describe("a threat report that is waiting", () => {
  async function sendUnreportedMessage(text: string): Promise<{ chat: TestChat; id: string }> {
    threatProtection.injectFault({ status: 503, times: Number.POSITIVE_INFINITY });
    const chat = createChat();
    const { id } = await chat.sendMessage(text);
    await waitUntil("the held copy", async () => (await dumpConversation(chat)).includes('"rowKey":"6:'));
    return { chat, id };
  }

  it.each<[string, (chat: TestChat, messageId: string) => Promise<unknown>]>([
    ["/forget", (chat) => confirmForget(chat)],
    ["deletion", (chat, messageId) => chat.deleteMessage(messageId)],
  ])("is still delivered after %s, and its copy is then removed", async (name, erase) => {
    const text = `Suspicious before ${name}`;
    const { chat, id } = await sendUnreportedMessage(text);
    await erase(chat, id);
    threatProtection.reset();
    await environment.advanceClock(MINUTE);
    await waitUntil("the report", () => threatProtection.reports.some(({ userMessage }) => userMessage === text));
    await waitUntilErased(chat, text);
  });

  it("is exported and erased by the operator", async () => {
    const { chat } = await sendUnreportedMessage("Suspicious before erasure");
    await confirmForget(chat);
    const query = `conversation=${encodeURIComponent(chat.id)}`;
    expect(JSON.stringify((await requestRoute(`/api/operator/export?${query}`)).json())).toContain("before erasure");
    await requestRoute(`/api/operator/erase?${query}`, "POST");
    expect(await dumpConversation(chat)).not.toContain("before erasure");
  });
});
