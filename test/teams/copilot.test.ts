import { describe, expect, it, vi } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { wording } from "../../shared/wording.ts";
import { startFakeClockBot, useFakeClock } from "./fake-clock.ts";
import { createAnswer, createQuestion, mocks, retryAssertion } from "./harness.ts";

vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));
useFakeClock();

const bot = startFakeClockBot();
const { conversations } = mocks.connector;
const CLARIFICATION = { kind: "clarification", text: "Which one?", options: ["A", "B"] };

function openCopilotReply() {
  const chat = bot.createChat();
  conversations.setCopilot(chat.id);
  const { address, ...caller } = chat.createCaller();
  return { chat, reply: chat.openReply({}, { ...caller, address: { ...address, channelId: "msteams:COPILOT" } }) };
}

async function startCopilotReply() {
  const { chat, reply } = openCopilotReply();
  reply.append("First");
  await retryAssertion(() => expect(chat.getTexts()).toEqual(["First"]));
  return { chat, reply };
}

describe("in Copilot", () => {
  it("a card follows text, once", async () => {
    const { chat, reply } = await startCopilotReply();
    await reply.finish(createQuestion(CLARIFICATION, "First."));
    await reply.reopen().finish(createQuestion(CLARIFICATION, "First."));
    expect(chat.messages).toMatchObject([{ text: "First.", state: "sent" }, { card: { type: "AdaptiveCard" } }]);
    expect(chat.getRequests().filter(({ status }) => status >= 300)).toEqual([]);
  });

  it("a long answer is complete, also if delivery fails between its parts", async () => {
    const text = `First ${"Some words here.\n\n".repeat(4000)}`;
    const { chat, reply } = await startCopilotReply();
    reply.append(text.slice(5));
    await sleep(10 * SECOND);
    chat.injectFault({ status: 503, times: 5, when: () => chat.messages.length === 2 });
    await expect(reply.finish(createAnswer(text))).rejects.toMatchObject({ code: "unavailable" });
    await reply.reopen().finish(createAnswer(text));
    expect(chat.getTexts().join("")).toBe(text);
    expect(chat.messages.every(({ hasAiLabel }) => hasAiLabel)).toBe(true);
  });

  it("the stream is closed before its time limit, and the answer follows whole", async () => {
    const { chat, reply } = await startCopilotReply();
    await sleep(105 * SECOND);
    expect(chat.messages).toMatchObject([
      { text: `First\n\n${wording.answerFollows}`, state: "sent", hasAiLabel: true },
    ]);
    reply.close();
    await reply.reopen().finish(createAnswer("First and last."));
    expect(chat.getTexts().slice(1)).toEqual(["First and last."]);
  });

  it.each(["expired", "taken over"])("the answer is posted if its stream has been %s", async (cause) => {
    const { chat, reply } = await startCopilotReply();
    if (cause === "expired") conversations.rules.streamLimitMs = 0;
    reply.close();
    await reply.reopen().finish(createAnswer("Other words."));
    expect(chat.messages.at(-1)).toMatchObject({ text: "Other words.", state: "sent", feedback: "custom" });
  });

  it("no placeholder is posted where streams are rejected", async () => {
    conversations.rules.streaming = "nowhere";
    const { chat, reply } = openCopilotReply();
    reply.append("First");
    await sleep(10 * SECOND);
    await reply.finish(createAnswer("First."));
    expect(chat.getTexts()).toEqual(["First."]);
  });
});

describe("a stream that ends in a card", () => {
  it("is closed with text where Teams requires it", async () => {
    conversations.rules.cardOnlyFinals = false;
    const chat = bot.createChat();
    await chat.openReply().finish(createQuestion(CLARIFICATION));
    expect(chat.messages).toMatchObject([
      { text: wording.cardIntroduction, state: "sent", card: { type: "AdaptiveCard" } },
    ]);
    expect(chat.getRequests().map(({ status }) => status)).toEqual([201, 400, 202]);
  });

  it.each(["Teams", "Copilot"])("is closed, and the card follows, if %s rejects cards on a final", async (host) => {
    const teamsChat = bot.createChat();
    const { chat, reply } = host === "Teams" ? { chat: teamsChat, reply: teamsChat.openReply() } : openCopilotReply();
    chat.injectFault({
      status: 400,
      times: Infinity,
      when: ({ json }) => json.attachments && json.channelData?.streamId,
    });
    reply.setStatus(wording.status.thinking);
    await reply.finish(createQuestion(CLARIFICATION));
    expect(
      chat.getRequests().some(({ json, status }) => json.channelData?.streamType === "final" && status === 202),
    ).toBe(true);
    expect(chat.messages.at(-1).card).toBeDefined();
  });
});
