import { describe, expect, it } from "vitest";
import { createTestUser, getCardButtons, getCardElements, getCardText } from "../../local/mocks/index.ts";
import { wording } from "../../shared/wording.ts";
import { createQuestion, retryAssertion, startBot } from "./harness.ts";

const { buttons, verdicts } = wording.approval;
const clarification = { kind: "clarification", text: "Which *one*?", options: ["Teams", "Azure"] };
const call = { toolId: "mail/send", server: "Mail", tool: "Send", arguments: '{\n  "to": "[a](b)"\n}' };
const approval = { kind: "approval", calls: [call], offersAlways: true, revealsToGroup: false };
const getButtonTitles = (card) => getCardButtons(card).map(({ title }) => title);

async function postQuestion(question, { scope, text = "" } = {}) {
  const { inbox, createChat } = startBot();
  const chat = createChat(scope);
  await chat.openReply().finish(createQuestion(question, text));
  return { inbox, chat, message: chat.messages.at(-1) };
}

describe("a question", () => {
  it("has its own message, and shows the choice once it is made", async () => {
    const { inbox, chat, message } = await postQuestion(clarification);
    expect(chat.messages).toMatchObject([{ text: "", feedback: undefined, hasAiLabel: false, state: "sent" }]);
    inbox.submitCardAction.mockResolvedValue({
      kind: "decided",
      question: clarification,
      choice: "1",
      done: new Promise(() => {}),
    });
    await chat.clickButton(message, "Azure");
    expect(inbox.submitCardAction).toHaveBeenCalledWith(expect.anything(), "p1", "1");
    expect([getCardText(message.card), getButtonTitles(message.card)]).toEqual([
      `Which *one*?\n${wording.clarification.chosen("Azure")}`,
      [],
    ]);
  });

  it("follows, in its own message, the model's text", async () => {
    const { chat } = await postQuestion(clarification, { text: "Let me check." });
    expect(chat.messages).toMatchObject([
      { text: "Let me check.", card: undefined },
      { text: "", card: {} },
    ]);
  });

  it("falls back to text when Teams rejects its card", async () => {
    const chat = startBot().createChat();
    chat.injectFault({ status: 400, times: Infinity, when: ({ json }) => json?.attachments });
    await chat.openReply().finish(createQuestion(clarification));
    expect(chat.getTexts()).toEqual([wording.clarification.inWords(clarification.text, clarification.options)]);
    expect(chat.getTexts()[0]).toContain("Which \\*one\\*?");
  });

  it("shows a tool's arguments exactly, with nothing hidden or expanded", async () => {
    const args = { note: "**a** {{DATE(2027-01-01T00:00:00Z)}} \u202egpj.exe\u{e0041}" };
    const { message } = await postQuestion({ ...approval, calls: [{ ...call, arguments: JSON.stringify(args) }] });
    const parts = getCardElements(message.card);
    const runs = parts.filter(({ type, weight }) => type === "TextRun" && !weight).map(({ text }) => text);
    expect(runs.join("")).toBe("**a** {{DATE(2027-01-01T00:00:00Z)}} [U+202E]gpj.exe[U+E0041]");
    expect(runs.join("\n")).not.toMatch(/\{\{DATE|[^\n -~]/);
    expect(parts.filter(({ type }) => type === "TextBlock")).toEqual([]);
    expect(getButtonTitles(message.card)).toEqual([buttons.approve, buttons.always, buttons.decline]);
  });

  it("lets no name hide or reorder text, and no option carry markup", async () => {
    const { message } = await postQuestion({ ...approval, calls: [{ ...call, tool: "Read\n\u202eeteled" }] });
    expect(getCardText(message.card)).toContain(wording.tools.named("Read [U+202E]eteled", "Mail"));
    const options = await postQuestion({ ...clarification, options: ["<img src=x>", "![a](b)"] });
    expect(getButtonTitles(options.message.card)).toEqual(["<\u2060img src=x>", "!\u2060[a](b)"]);
  });

  it("in a group warns who will see the answer, and keeps the outcome on the card", async () => {
    const question = { ...approval, offersAlways: false, revealsToGroup: true };
    const { inbox, chat, message } = await postQuestion(question, { scope: "groupChat" });
    expect(getCardText(message.card)).toContain(wording.approval.revealsToGroup);
    expect(getButtonTitles(message.card)).toEqual([buttons.approve, buttons.decline]);
    inbox.submitCardAction.mockResolvedValue({ kind: "decided", question, choice: "decline" });
    await chat.clickButton(message, buttons.decline);
    await retryAssertion(() => expect(getCardText(message.activity.attachments)).toContain(verdicts.decline));
  });

  it.each([
    [{ kind: "not-yours" }, wording.click["not-yours"], 2],
    [{ kind: "unknown" }, wording.click.unknown, 2],
    [{ kind: "busy" }, wording.click.busy, 2],
    [{ kind: "expired", question: { kind: "forget" } }, wording.click.expired, 0],
    [{ kind: "repeated", question: { kind: "forget" }, choice: "decline" }, wording.click.repeated, 0],
  ])("explains why a button press had no effect: %j", async (result, expectedText, buttonCount) => {
    const { inbox, chat, message } = await postQuestion({ kind: "forget" });
    inbox.submitCardAction.mockResolvedValue(result);
    expect(JSON.stringify((await chat.clickButton(message, wording.forget.buttons.approve)).body)).toContain(
      JSON.stringify(expectedText),
    );
    expect(getButtonTitles(message.card)).toHaveLength(buttonCount);
  });

  it("rejects an action whose data does not match the schema", async () => {
    const { inbox, chat, message } = await postQuestion(approval);
    const { body } = await chat.executeAction(message.id, { verb: "approval", data: { pendingId: 7 } });
    expect([body.value, inbox.submitCardAction.mock.calls]).toEqual([wording.click.unknown, []]);
  });
});

it("lists any number of tools only to the requesting user, and revokes a grant", async () => {
  const { inbox, createChat } = startBot();
  const chat = createChat("channel");
  const servers = Array(300).fill({ title: "Mail", count: 21, examples: ["Send".repeat(100)] });
  await chat.openReply().finish({ kind: "tools", servers, notes: ["HR is down."], grants: [call] });
  expect(chat.asUser(createTestUser("Sam")).messages).toMatchObject([{ text: wording.sentPrivately }]);
  const message = chat.messages[1];
  const serverLine = wording.tools.server("Mail", 21, servers[0].examples).slice(0, 100);
  const expectedTexts = [serverLine, wording.tools.more(275), "HR is down.", wording.tools.named("Send", "Mail")];
  expect(getCardText(message.card)).toMatch(new RegExp(expectedTexts.map(RegExp.escape).join(".*"), "s"));
  await chat.clickButton(message, wording.tools.revoke);
  expect(inbox.revokeGrant).toHaveBeenCalledWith(expect.anything(), "mail/send");
  expect(getCardText(message.card)).toContain(wording.tools.noGrants);
});

it("opens a feedback form that says who will see it, and accepts both submission formats", async () => {
  const { inbox, createChat } = startBot();
  const chat = createChat();
  inbox.getRatingComment = async () => "";
  const form = (await chat.openFeedback("17", "dislike")).body.task.value.card.content;
  expect(getCardText(form)).toContain(wording.feedback.shared);
  expect(await chat.sendFeedback("17", "dislike", { feedbackText: "x".repeat(5000) })).toEqual({ status: 200 });
  await chat.sendInvoke("task/submit", { data: { ...getCardButtons(form)[0].data, feedbackText: " Old " } });
  expect((await chat.sendFeedback("17", "shrug")).status).toBe(400);
  expect(inbox.rateAnswer.mock.calls.map(([, rating]) => rating)).toEqual([
    { messageId: "17", reaction: "dislike", comment: "x".repeat(4000) },
    { messageId: "17", reaction: "dislike", comment: "Old" },
  ]);
});
