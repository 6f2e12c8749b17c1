import { describe, expect, it, vi } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { ChannelUnavailableError } from "../../shared/turns/delivery/reply.ts";
import { wording } from "../../shared/wording.ts";
import { startFakeClockBot, useFakeClock } from "./fake-clock.ts";
import { createAnswer, mocks, retryAssertion } from "./harness.ts";

vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));
useFakeClock();

const { conversations } = mocks.connector;
const TEXT = "word ".repeat(10).trim();

/** Streams `TEXT` for 5 s, and repeats `finish` as the queue would. */
async function runTurn(chat) {
  const reply = chat.openReply();
  reply.setStatus(wording.status.thinking);
  for (const word of TEXT.split(/(?= )/)) {
    await sleep(500);
    reply.append(word);
  }
  const finish = () =>
    reply
      .finish(createAnswer(TEXT))
      .catch((error) => (error instanceof ChannelUnavailableError ? finish() : Promise.reject(error)));
  await finish();
}

describe("under the tenant's limit", () => {
  it("every answer arrives, in two accepted requests, with few rejected ones", async () => {
    Object.assign(conversations.rules, { throttle: true, tenantRequestsPerSecond: 2 });
    const bot = startFakeClockBot();
    const chats = Array.from({ length: 70 }, () => bot.createChat());
    await Promise.all(chats.map((chat, index) => sleep(30 * index).then(() => runTurn(chat))));
    expect(chats.map((chat) => chat.getTexts())).toEqual(chats.map(() => [TEXT]));
    const statuses = chats.map((chat) => chat.getRequests().map(({ status }) => status));
    expect(statuses.map((list) => list.filter((status) => status < 300).length)).toEqual(chats.map(() => 2));
    expect(statuses.flat().filter((status) => status === 429).length).toBeLessThan(35);
  });

  it("a refusal goes before waiting placeholders, and drafts resume afterwards", async () => {
    Object.assign(conversations.rules, { throttle: true, tenantRequestsPerSecond: 2 });
    const bot = startFakeClockBot();
    const chats = Array.from({ length: 30 }, () => bot.createChat());
    const turns = Promise.all(chats.map(runTurn));
    await sleep(3 * SECOND);
    const refusedChat = bot.createChat();
    await bot.teams.replyService.sendNotice(refusedChat.createCaller(), wording.refused.backlog);
    expect(refusedChat.getTexts()).toEqual([wording.refused.backlog]);
    expect(chats.filter((chat) => chat.messages.length).length).toBeLessThan(15);
    await turns;
    await sleep(31 * SECOND);
    const laterChat = bot.createChat();
    await runTurn(laterChat);
    expect(laterChat.messages[0].history.length).toBeGreaterThan(3);
  });
});

describe("under a conversation's limit", () => {
  it("each of 70 refusals arrives, and other conversations keep their drafts", async () => {
    conversations.rules.throttle = true;
    const bot = startFakeClockBot();
    const [group, otherChat] = [bot.createChat("groupChat"), bot.createChat()];
    for (let index = 0; index < 70; index++)
      void bot.teams.replyService.sendNotice(group.createCaller(), `Refusal ${index}`);
    await runTurn(otherChat);
    expect(otherChat.messages[0].history.length).toBeGreaterThan(3);
    await sleep(90 * SECOND);
    expect([group.messages.length, new Set(group.getTexts()).size]).toEqual([70, 70]);
  });

  it("a 429 is not a failed attempt", async () => {
    const chat = startFakeClockBot().createChat();
    chat.injectFault({ status: 429, times: 20 });
    await chat.openReply().finish(createAnswer("Late."));
    expect(chat.getTexts()).toEqual(["Late."]);
  });

  it("a long Retry-After is passed to the turn, and a pause does not wait for a short one", async () => {
    const bot = startFakeClockBot();
    const [chat, pausedChat] = [bot.createChat(), bot.createChat()];
    chat.injectFault({ status: 429, headers: { "retry-after": "600" } });
    await expect(chat.openReply().finish(createAnswer("Late."))).rejects.toMatchObject({
      retryAfterMs: expect.toSatisfy((ms) => ms > 590 * SECOND),
    });
    pausedChat.injectFault({ status: 429, headers: { "retry-after": "30" } });
    const reply = pausedChat.openReply();
    reply.setStatus(wording.status.thinking);
    await retryAssertion(() => expect(pausedChat.getRequests()).toHaveLength(1));
    await reply.pause();
    expect(pausedChat.messages).toEqual([]);
  });

  it("streams keep to one request a second once Teams has enforced that", async () => {
    conversations.rules.throttle = true;
    const bot = startFakeClockBot();
    const [first, second] = [bot.createChat(), bot.createChat()];
    await runTurn(first);
    await runTurn(second);
    expect(second.getRequests().filter(({ status }) => status === 429)).toEqual([]);
  });
});

describe("a placeholder is deleted", () => {
  const bot = startFakeClockBot();

  it("if its id arrives after the request has timed out", async () => {
    const chat = bot.createChat();
    chat.injectFault({ delayMs: 20 * SECOND });
    await chat.openReply().finish(createAnswer("Once."));
    await sleep(30 * SECOND);
    expect(chat.getTexts()).toEqual(["Once."]);
  });

  it("if its attempt ended while it was being posted", async () => {
    const chat = bot.createChat();
    chat.injectFault({ delayMs: SECOND });
    const reply = chat.openReply();
    reply.setStatus(wording.status.thinking);
    await retryAssertion(() => expect(chat.getRequests()).toHaveLength(1));
    reply.close();
    await sleep(5 * SECOND);
    expect(chat.messages).toEqual([]);
  });

  it.each([
    [true, 0],
    [false, 1],
  ])("after a failed save only if its id is known to be unsaved (%s)", async (isUnsaved, expectedCount) => {
    const chat = bot.createChat();
    const reply = chat.openReply();
    Object.assign(reply.owner, { save: () => Promise.reject(new Error("lost")), isUnsaved: async () => isUnsaved });
    await expect(reply.finish(createAnswer("Never."))).rejects.toThrow("lost");
    expect(chat.messages).toHaveLength(expectedCount);
  });
});
