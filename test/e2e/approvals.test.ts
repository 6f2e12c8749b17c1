import { beforeEach, describe, expect, it } from "vitest";
import { RECOVERY_DELAY_MS } from "../../shared/domain/transitions.ts";
import { SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import {
  type BotMessage,
  createBarrier,
  createTestUser,
  getCardButtons,
  getCardText,
  type McpMock,
  type McpTool,
  type TestChat,
  waitUntil,
} from "../support/environment.ts";
import {
  createSequencePattern,
  createToolCallScript,
  getLastPrompt,
  searchTool,
  sendMailTool,
  setUpEnvironment,
} from "./fixtures.ts";

const { approve: APPROVE, always: ALWAYS_ALLOW, decline: DECLINE } = wording.approval.buttons;
const MAIL_ARGUMENTS = { to: "a@example.com", body: "**Pay** <b>now</b>" };

const payslipTool: McpTool = { name: "payslip", readOnly: true, run: () => "Salary 81234" };
const mailTool = { ...sendMailTool };
let server: McpMock;
const environment = await setUpEnvironment({
  agent365: true,
  instanceCount: 2,
  settings: { MESSAGES_PER_MINUTE: "1000" },
  configureMocks(mocks) {
    server = mocks.mountMcpServer("office", { tools: [mailTool, searchTool] });
    mocks.mountGatewayServer("hr", { tools: [payslipTool] });
  },
});
const { model, connector, createChat } = environment;
beforeEach(() => {
  mailTool.run = sendMailTool.run;
  model.script = createToolCallScript("send_mail", MAIL_ARGUMENTS);
});

const getButtonTitles = ({ card }: BotMessage) => getCardButtons(card).map(({ title }) => title);
const getRunArguments = () => server.runs.map((run) => run.arguments);
const clickAndWaitForReply = (chat: TestChat, card: BotMessage, title: string) =>
  chat.waitForReply(() => chat.clickButton(card, title));

/** Returns the display name of the tool for which the first turn requested approval. */
const getApprovedToolTitle = async (chat: TestChat): Promise<string> =>
  (await chat.loadTurns())[0].result.outcome.question.calls[0].tool;

function blockMailTool() {
  const barrier = createBarrier();
  mailTool.run = () => barrier.wait().then(() => "Sent.");
  return barrier;
}

describe("a write", () => {
  it("runs once, with the arguments on the card, and only when its requester approves", async () => {
    const chat = createChat({ scope: "groupChat" });
    const card = { ...(await chat.sendAndWaitForReply("Mail them")) };
    expect(getCardText(card.card)).toContain("body: \n**Pay** <b>now</b>");
    expect(getButtonTitles(card)).toEqual([APPROVE, DECLINE]);
    await chat.asUser(createTestUser("Sam")).clickButton(card, APPROVE);
    await chat.clickButton(card, APPROVE, { choice: "always" });
    await chat.clickButton(card, APPROVE, { pendingId: "' or 1 eq 1" });
    expect(await chat.loadTurns()).toHaveLength(1);
    await Promise.all([chat.clickButton(card, APPROVE), chat.clickButton(card, APPROVE)]);
    await chat.waitUntilIdle();
    expect(chat.texts.filter((text) => text === "Result: Sent.")).toHaveLength(1);
    expect(getRunArguments()).toEqual([MAIL_ARGUMENTS]);
  });

  it("does not run when declined", async () => {
    const chat = createChat();
    const card = await chat.sendAndWaitForReply("Mail them");
    expect((await clickAndWaitForReply(chat, card, DECLINE)).text).toContain("declined");
    expect(server.runs).toEqual([]);
  });

  it("requires a new approval for other arguments, and is not repeated with the same ones", async () => {
    const recipients = ["a", "a", "b"];
    model.script = ({ findToolName, toolResults }) => ({
      calls: [{ name: findToolName("send_mail"), arguments: { to: recipients[toolResults.length] } }],
    });
    const chat = createChat();
    const secondCard = await clickAndWaitForReply(chat, await chat.sendAndWaitForReply("Mail them"), APPROVE);
    expect(getCardText(secondCard.card)).toContain("to: \nb");
    expect(getRunArguments()).toEqual([{ to: "a" }]);
  });

  it("is not offered for approval if its arguments do not fit on the card", async () => {
    model.script = createToolCallScript("send_mail", { body: "x".repeat(20_000) });
    expect((await createChat().sendAndWaitForReply("Mail it")).text).toContain("too long to show");
  });

  it("cannot be approved after /new", async () => {
    const chat = createChat();
    const card = await chat.sendAndWaitForReply("Mail them");
    await chat.sendAndWaitForReply("/NEW");
    await chat.clickButton(card, APPROVE);
    await chat.waitUntilIdle();
    expect(server.runs).toEqual([]);
  });

  it("does not run if its approval was queued behind /new", async () => {
    const chat = createChat();
    const card = await chat.sendAndWaitForReply("Mail them");
    const barrier = createBarrier();
    model.script = () => barrier.wait().then(() => "Fine.");
    const responses = [chat.sendMessage("Think")];
    await barrier.reached;
    responses.push(chat.sendMessage("/new"));
    await waitUntil("/new to be stored", async () => (await chat.loadTurns()).length === 3);
    await chat.clickButton(card, APPROVE);
    barrier.release();
    await Promise.all(responses);
    await chat.waitUntilIdle();
    expect(chat.texts.at(-1)).toContain(wording.refused.gone);
    expect(server.runs).toEqual([]);
  });

  it("needs no further approval once always allowed, even if that click was queued", async () => {
    const barrier = blockMailTool();
    model.script = ({ findToolName, toolResults, question }) =>
      toolResults.length < (question.includes("both") ? 2 : 1)
        ? { calls: [{ name: findToolName("send_mail"), arguments: { to: toolResults.length } }] }
        : "All sent.";
    const chat = createChat({ user: createTestUser("Queued") });
    const firstCard = await chat.sendAndWaitForReply("Mail one");
    const secondCard = await chat.sendAndWaitForReply("Mail both");
    await chat.clickButton(firstCard, APPROVE);
    await barrier.reached;
    await chat.clickButton(secondCard, ALWAYS_ALLOW);
    barrier.release();
    await chat.waitUntilIdle();
    expect(chat.texts.slice(2)).toEqual(["All sent.", "All sent."]);
    expect(server.runs).toHaveLength(3);
  });

  it("has its answer removed from the history when the request's message is deleted", async () => {
    model.script = createToolCallScript("send_mail", {}, () => "I mailed the word swordfish.");
    const chat = createChat();
    const { id } = await chat.sendMessage("Mail the word swordfish");
    await clickAndWaitForReply(chat, chat.messages[0], APPROVE);
    await chat.deleteMessage(id);
    model.script = () => "Nothing.";
    await chat.sendAndWaitForReply("What now?");
    expect(getLastPrompt(environment)).toContain("What now?");
    expect(getLastPrompt(environment)).not.toContain("swordfish");
  });

  it("reports an unreadable file to the user before the approval, and to the model after it", async () => {
    const attachments = [
      connector.createFileAttachment("plan.docx", "PK\x03\x04"),
      connector.createFileAttachment("a.txt", "Fine text"),
    ];
    const chat = createChat();
    const card = await chat.sendAndWaitForReply("Mail these", { attachments });
    expect(chat.texts.join()).toContain(wording.refused.file("plan.docx", "damaged"));
    await clickAndWaitForReply(chat, card, APPROVE);
    expect(getLastPrompt(environment)).toMatch(/Fine text.*"plan\.docx" could not be read.*Sent\./s);
  });

  it("can be always allowed for one user, in personal chats, until the grant is revoked", async () => {
    const user = createTestUser("Robin");
    const chat = createChat({ user });
    await clickAndWaitForReply(chat, await chat.sendAndWaitForReply("Mail them"), ALWAYS_ALLOW);
    expect((await chat.sendAndWaitForReply("Once more")).text).toBe("Result: Sent.");
    expect(server.runs).toHaveLength(2);
    for (const otherChat of [createChat(), createChat({ user, scope: "groupChat" })]) {
      expect(getButtonTitles(await otherChat.sendAndWaitForReply("Mail them"))).toContain(APPROVE);
    }
    await chat.clickButton(await chat.sendAndWaitForReply("/tools"), wording.tools.revoke);
    expect(getButtonTitles(await chat.sendAndWaitForReply("And again"))).toContain(APPROVE);
    expect(server.runs).toHaveLength(2);
  });

  it("that ran before Stop is reported to the user and to the next turn", async () => {
    model.script = createToolCallScript("send_mail", {}, () => ({ text: "word ".repeat(2000), tokenMs: 15 }));
    const chat = createChat();
    await chat.clickButton(await chat.sendAndWaitForReply("Mail them"), APPROVE);
    await chat.waitForMessage("word");
    chat.stopStream();
    await environment.advanceClock(SECOND);
    await chat.waitUntilIdle();
    const note = wording.notes.didRun(await getApprovedToolTitle(chat));
    expect(chat.texts.at(-1)).toBe(note);
    model.script = () => "Nothing more.";
    await chat.sendAndWaitForReply("Go on");
    expect(getLastPrompt(environment)).toMatch(createSequencePattern("word", note, "Go on"));
  });

  it("that ran before a clarification is reported to the next turn", async () => {
    const call = { name: "request_clarification", arguments: { question: "Who else?", options: ["Sam", "Kim"] } };
    model.script = createToolCallScript("send_mail", {}, () => ({ calls: [call] }));
    const chat = createChat();
    const clarification = await clickAndWaitForReply(chat, await chat.sendAndWaitForReply("Mail them"), APPROVE);
    model.script = () => "Done.";
    await clickAndWaitForReply(chat, clarification, "Kim");
    const note = wording.notes.didRun(await getApprovedToolTitle(chat));
    expect(getLastPrompt(environment)).toMatch(createSequencePattern(note, "Who else?"));
  });

  it("is not repeated after its instance crashes, and is reported as unconfirmed", async () => {
    const barrier = blockMailTool();
    model.script = ({ findToolName, toolResults }) =>
      toolResults.length > 1 ? "I am not sure." : { calls: [{ name: findToolName("send_mail") }] };
    const chat = createChat();
    await chat.clickButton(await chat.sendAndWaitForReply("Mail them"), APPROVE);
    await barrier.reached;
    await Promise.all(environment.instances.map(({ kill }) => kill()));
    await environment.advanceClock(RECOVERY_DELAY_MS);
    await environment.startInstance();
    await chat.waitUntilIdle();
    const note = wording.notes.mayHaveHappened(await getApprovedToolTitle(chat));
    expect(chat.texts.at(-1)).toBe(`I am not sure.\n\n${note}`);
    expect(server.runs).toHaveLength(1);
    barrier.release();
  });
});

it("requires approval to read with a user's token in a group, and hides the result from the next turn", async () => {
  model.script = createToolCallScript("payslip", {}, () => "It was paid.");
  expect((await createChat().sendAndWaitForReply("Was I paid?")).text).toBe("It was paid.");
  const group = createChat({ scope: "channel" });
  const card = await group.sendAndWaitForReply("Was I paid?");
  expect(getCardText(card.card)).toContain(wording.approval.revealsToGroup);
  expect((await clickAndWaitForReply(group, card, APPROVE)).text).toBe("It was paid.");
  expect(getLastPrompt(environment)).toContain("81234");
  model.script = () => "Nothing.";
  await group.asUser(createTestUser("Sam")).sendAndWaitForReply("What did you read?");
  expect(getLastPrompt(environment)).toMatch(/Alex: Was I paid\?.*It was paid\..*Sam: What/s);
  expect(getLastPrompt(environment)).not.toContain("81234");
  const journal = await environment.storage.store.get(group.conversationKey, { kind: "journal", seq: 1 });
  expect(journal.state.messages).toEqual([]);
});

it.each(["sso", "button", "code"])("answers the question once after a sign-in by %s", async (method) => {
  model.script = createToolCallScript("payslip");
  const chat = createChat({ user: createTestUser(`User ${method}`) });
  environment.userTokens.signOut(chat.user);
  const card = await chat.sendAndWaitForReply("Was I paid?");
  // With single sign-on, each of the user's Teams clients sends a token.
  await Promise.all([chat.signIn(card, method), method === "sso" && chat.signIn(card, method)]);
  await chat.waitUntilIdle();
  expect(chat.texts.filter((text) => text.includes("81234"))).toHaveLength(1);
  expect(getLastPrompt(environment).match(/Was I paid/g)).toHaveLength(1);
});
