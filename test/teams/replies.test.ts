import { describe, expect, it, vi } from "vitest";
import { createTestUser, getCardButtons } from "../../local/mocks/index.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { wording } from "../../shared/wording.ts";
import { startFakeClockBot, useFakeClock } from "./fake-clock.ts";
import { createAnswer, createSignInQuestion, mocks, retryAssertion } from "./harness.ts";

vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));
useFakeClock();

const bot = startFakeClockBot();
const { conversations } = mocks.connector;
const createCitation = (number, fields = {}) => ({
  number,
  url: `https://example.com/${number}`,
  title: `Page ${number}`,
  snippet: "About it.",
  ...fields,
});
const isFinal = ({ json }) => json?.type === "message";

/** Opens a reply and waits until Teams shows the text "First". */
async function startReply(scope?) {
  const chat = bot.createChat(scope);
  const reply = chat.openReply();
  reply.append("First");
  await retryAssertion(() => expect(reply.getDeliveredText()).toBe("First"));
  return { chat, reply };
}

describe("a streamed answer", () => {
  it.each(["personal", "groupChat", "channel"])(
    "shows a status, text, then the final message in a %s",
    async (scope) => {
      const chat = bot.createChat(scope);
      const reply = chat.openReply();
      reply.setStatus("Thinking…");
      await retryAssertion(() => expect(chat.messages[0]?.status).toBe("Thinking…"));
      reply.append("You have");
      await retryAssertion(() => expect(chat.getTexts()).toEqual(["You have"]));
      const citations = [createCitation(7, { title: "T".repeat(200), snippet: "s\n".repeat(200) })];
      const delivery = await reply.finish(
        createAnswer("You have 25 [7].", { citations, followUps: ["Why?", "When?"] }),
      );
      expect([delivery, chat.getRequests().length]).toEqual(["delivered", 3]);
      expect(chat.messages).toMatchObject([
        {
          state: "sent",
          text: "You have 25 [7].",
          hasAiLabel: true,
          feedback: "custom",
          suggestedActions: ["Why?", "When?"],
        },
      ]);
      expect(chat.messages[0].citations).toMatchObject([{ position: 7, url: "https://example.com/7" }]);
    },
  );

  it("sends updates a second apart, and never an image or a mention", async () => {
    const { chat, reply } = await startReply();
    const text = "First ![x](https://example.com/?secret)\n<at>Everyone</at>\n<img src=x>\nDone.";
    for (const character of text.slice(5)) {
      reply.append(character);
      await sleep(35);
    }
    await reply.finish(createAnswer(text));
    const updates = chat.getRequests().slice(1, -1);
    expect(updates.length).toBeGreaterThan(1);
    for (const [index, { receivedAt }] of updates.slice(1).entries())
      expect(receivedAt - updates[index].receivedAt).toBeGreaterThan(990);
    for (const { body, status } of chat.getRequests())
      expect([status < 300, /!\[|<at|<img/.test(body)]).toEqual([true, false]);
  });

  it.each([{}, { targeted: true }])(
    "puts no markup in a status, chip, citation or file name (%j)",
    async (messageOptions) => {
      const markup = "`<img src=x>` <at>All</at> ![a](https://example.com/a)";
      const chat = bot.createChat("groupChat");
      const reply = chat.openReply(messageOptions);
      reply.setStatus(markup);
      const citations = [createCitation(1, { title: markup.repeat(9), snippet: markup.repeat(9) })];
      await reply.finish(
        createAnswer(`See [1]. ${wording.refused.file(markup, "empty")}`, { citations, followUps: [markup] }),
      );
      expect(chat.messages).toMatchObject([
        { citations: [{ position: 1 }], suggestedActions: [expect.stringContaining("All")] },
      ]);
      expect(chat.getRequests().filter(({ body }) => !body.includes("All") || /!\[|<[a-z/]/.test(body))).toEqual([]);
    },
  );

  it("detects Stop while no text arrives, and sends nothing more", async () => {
    const { chat, reply } = await startReply();
    chat.stopStream();
    await retryAssertion(() => expect(reply.stopSignal.aborted).toBe(true));
    const requestCount = chat.getRequests().length;
    reply.append(" and more");
    expect(await reply.finish(createAnswer("First and more"))).toBe("stopped");
    expect([reply.getDeliveredText(), chat.getTexts(), chat.getRequests().length]).toEqual([
      "First",
      ["First"],
      requestCount,
    ]);
  });

  it("resumes the same stream after a pause, even one during the opening request", async () => {
    const chat = bot.createChat();
    const reply = chat.openReply();
    chat.injectFault({ delayMs: 100 });
    reply.setStatus("Thinking…");
    await reply.pause();
    reply.close();
    const next = reply.reopen();
    next.setStatus("Sending…");
    await retryAssertion(() => expect(chat.messages).toMatchObject([{ status: "Sending…" }]));
    await next.finish(createAnswer("Sent."));
    expect(chat.getTexts()).toEqual(["Sent."]);
    expect(chat.getRequests().map(({ method, status }) => `${method} ${status}`)).toEqual([
      "POST 201",
      "POST 202",
      "POST 202",
    ]);
    expect(reply.owner.savedState.sequence).toBeUndefined();
  });

  it("returns stopped without a retry when the bot is blocked", async () => {
    const chat = bot.createChat();
    const reply = chat.openReply();
    conversations.setBlocked(chat.id);
    expect([await reply.finish(createAnswer("Hello")), chat.getRequests().length]).toEqual(["stopped", 1]);
  });

  it("retracts streamed text that the outcome does not extend", async () => {
    const { chat, reply } = await startReply();
    await reply.finish({ kind: "notice", text: "Filtered." });
    expect(chat.messages).toMatchObject([{ text: "Filtered.", state: "sent", hasAiLabel: false, feedback: undefined }]);
  });

  it("replies to a targeted message with targeted messages", async () => {
    const chat = bot.createChat("groupChat");
    const reply = chat.openReply({ targeted: true });
    await reply.finish(createAnswer("Private. ".repeat(5000)));
    expect([chat.messages.length, chat.asUser(createTestUser("Sam")).messages]).toEqual([2, []]);
  });
});

describe("faults", () => {
  it.each([
    ["412", { status: 412 }],
    ["500", { status: 500, times: 2 }],
    ["a 504 after processing", { status: 504, afterHandling: true }],
    ["a lost response", { dropConnection: true, afterHandling: true }],
  ])("%s on the final message leaves one answer", async (_, fault) => {
    const { chat, reply } = await startReply();
    chat.injectFault({ ...fault, when: isFinal });
    expect(await reply.finish(createAnswer("First and last."))).toBe("delivered");
    expect(chat.messages).toMatchObject([{ text: "First and last.", state: "sent", hasAiLabel: true }]);
  });

  it("a lost response to the opening leaves at worst an empty message", async () => {
    const chat = bot.createChat();
    chat.injectFault({ dropConnection: true, afterHandling: true });
    await chat.openReply().finish(createAnswer("Once."));
    expect(chat.getTexts()).toEqual(["", "Once."]);
  });

  it("Retry-After on an update also delays the final message", async () => {
    const chat = bot.createChat();
    const reply = chat.openReply();
    chat.injectFault({ status: 429, headers: { "retry-after": "2" }, when: ({ json }) => json.text === "First" });
    reply.append("First");
    await retryAssertion(() => expect(chat.getRequests()[1]?.status).toBe(429));
    await reply.finish(createAnswer("First."));
    expect(chat.getRequests()[2].receivedAt - chat.getRequests()[1].receivedAt).toBeGreaterThan(1990);
    expect(chat.getTexts()).toEqual(["First."]);
  });

  it("a failed delivery can be repeated by the same or another attempt", async () => {
    const { chat, reply } = await startReply();
    chat.injectFault({ status: 503, times: 5, when: isFinal });
    await expect(reply.finish(createAnswer("First."))).rejects.toMatchObject({ code: "unavailable" });
    await reply.finish(createAnswer("First."));
    await reply.reopen().finish(createAnswer("First."));
    expect(chat.messages).toMatchObject([{ text: "First.", state: "sent" }]);
  });

  it("rejected entities become plain links", async () => {
    const { chat, reply } = await startReply();
    chat.injectFault({ status: 400, times: Infinity, when: ({ body }) => body.includes("schema.org") });
    await reply.finish(
      createAnswer("First [1].", {
        citations: [createCitation(1, { title: "A ![b]", url: "https://example.com/(1)" })],
      }),
    );
    const link = wording.sourceLink(1, "A !\u2060[b]", "https://example.com/(1)");
    expect(chat.getTexts()).toEqual([`First [1].\n\n${link}`]);
    expect(link).toContain("[A !\u2060\\[b\\]](https://example.com/%281%29)");
  });

  it.each(["save", "confirmOwnership"])("an owner whose %s rejects shows no text", async (method) => {
    const chat = bot.createChat();
    const reply = chat.openReply();
    reply.owner[method] = () => Promise.reject(new Error("lost the lease"));
    reply.append("Secret");
    await expect(reply.finish(createAnswer("Secret"))).rejects.toThrow("lost the lease");
    expect(chat.getTexts().join("")).toBe("");
  });

  it("a deleted placeholder is replaced", async () => {
    const { chat, reply } = await startReply();
    conversations.deleteActivity(chat.id, chat.messages[0].id);
    await reply.finish(createAnswer("First."));
    expect(chat.getTexts()).toEqual(["First."]);
  });
});

describe("tenant differences", () => {
  it("posts and edits when streams are rejected, and does not retry streaming", async () => {
    conversations.rules.streaming = "nowhere";
    const { chat, reply } = await startReply("groupChat");
    await reply.finish(createAnswer("First."));
    await chat.openReply().finish(createAnswer("Second."));
    expect(chat.getTexts()).toEqual(["First.", "Second."]);
    expect(chat.messages[0]).toMatchObject({ hasAiLabel: true, feedback: "custom" });
    expect(chat.getRequests().filter(({ status }) => status === 403)).toHaveLength(1);
  });

  it("edits the same message after the stream's time limit", async () => {
    const { chat, reply } = await startReply();
    conversations.rules.streamLimitMs = 0;
    reply.append(" more");
    await retryAssertion(() => expect(chat.getTexts()).toEqual(["First more"]));
    await reply.finish(createAnswer("First more."));
    expect(chat.messages).toMatchObject([{ text: "First more.", feedback: "custom" }]);
  });

  it.each([
    [true, true],
    [true, false],
    [false, true],
    [false, false],
  ])("recovers with one message (open streams editable: %s, text streamed again: %s)", async (editable, streams) => {
    conversations.rules.editOpenStreams = editable;
    const { chat, reply } = await startReply();
    const { id } = chat.messages[0];
    reply.close();
    const next = reply.reopen();
    if (streams) {
      next.append("Other");
      await retryAssertion(() => expect(chat.getTexts()).toEqual(["Other"]));
    }
    await next.finish(createAnswer("Other words."));
    expect(chat.messages).toMatchObject([
      { text: "Other words.", state: "sent", id: reply.owner.savedState.messageIds[0] },
    ]);
    expect(chat.messages[0].id === id).toBe(editable);
  });

  it("delivers the complete longest answer when Teams throttles", async () => {
    conversations.rules.throttle = true;
    const text = "Some words here.\n\n".repeat(11_000);
    const chat = bot.createChat();
    await chat.openReply().finish(createAnswer(text));
    expect(chat.getTexts().join("")).toBe(text);
    expect(chat.getRequests().map(({ status }) => status)).toContain(429);
  });

  it("never shows a private card to a group that cannot have targeted messages", async () => {
    conversations.rules.targetedMessages = false;
    const chat = bot.createChat("groupChat");
    await chat.openReply().finish({ kind: "tools", servers: [], notes: [], grants: [] });
    expect(chat.messages).toMatchObject([{ text: wording.askInPersonalChat, card: undefined }]);
  });
});

describe("an answer that exceeds one message", () => {
  const text = `First${Array.from({ length: 1500 }, (_, index) => ` words in part ${index}.`).join("\n\n")}`;

  async function startLongReply(scope?, messageOptions?) {
    const chat = bot.createChat(scope);
    const reply = chat.openReply(messageOptions);
    reply.append(text);
    await retryAssertion(() => expect(reply.getDeliveredText()).toBe(text));
    return { chat, reply };
  }

  it.each([
    ["a stream", "personal", {}],
    ["edits", "groupChat", { targeted: true }],
  ])("continues after %s, in the messages that it keeps when final", async (_, scope, messageOptions) => {
    const { chat, reply } = await startLongReply(scope, messageOptions);
    const ids = chat.messages.map(({ id }) => id);
    expect([ids.length, chat.getTexts().join("")]).toEqual([2, text]);
    await reply.finish(createAnswer(`${text} Done.`));
    expect(chat.getTexts().join("")).toBe(`${text} Done.`);
    expect(chat.messages).toMatchObject(ids.map((id) => ({ id, hasAiLabel: true, state: "sent" })));
    expect(chat.getRequests().filter(({ status }) => status >= 300)).toEqual([]);
  });

  it("can still be stopped", async () => {
    const { chat, reply } = await startLongReply();
    chat.stopStream();
    reply.append(" Unseen.");
    await retryAssertion(() => expect(reply.stopSignal.aborted).toBe(true));
    expect([reply.getDeliveredText(), chat.getTexts().join("")]).toEqual([text, text]);
  });

  it("is retracted from every message", async () => {
    const { chat, reply } = await startLongReply();
    await reply.finish({ kind: "notice", text: "Filtered." });
    expect(chat.getTexts()).toEqual(["Filtered."]);
  });

  it.each([
    ["a short answer", createAnswer("Short."), [{ text: "Short." }]],
    [
      "a sign-in",
      createSignInQuestion(),
      [{ text: wording.signIn.needed("Mail") }, { text: "", signInCard: { connectionName: "agent365" } }],
    ],
  ])("leaves no stale message when the attempt after a crash ends in %s", async (_, outcome, messages) => {
    const { chat, reply } = await startLongReply();
    reply.close();
    await reply.reopen().finish(outcome);
    expect(chat.messages).toMatchObject(messages);
  });

  it("keeps its order when the first message has to be replaced", async () => {
    const { chat, reply } = await startLongReply();
    conversations.deleteActivity(chat.id, chat.messages[0].id);
    await reply.finish(createAnswer(text));
    expect(chat.getTexts().join("")).toBe(text);
  });

  it.each(["save", "confirmOwnership"].flatMap((method) => [1, 2, 3, 4].map((call) => [method, call])))(
    "is delivered completely and once after a crash at %s number %d",
    async (method, failingCall) => {
      const longText = text.repeat(3);
      const chat = bot.createChat("groupChat");
      const reply = chat.openReply();
      const original = reply.owner[method];
      let callCount = 0;
      reply.owner[method] = (state) =>
        ++callCount === failingCall ? Promise.reject(new Error("crash")) : original(state);
      await expect(reply.finish(createAnswer(longText))).rejects.toThrow("crash");
      await reply.reopen().finish(createAnswer(longText));
      const texts = chat
        .getTexts()
        .filter((messageText) => messageText !== wording.placeholder(wording.status.continuing));
      expect(texts.join("")).toBe(longText);
    },
  );
});

describe("the final message", () => {
  it("does not wait for a stream update that hangs", async () => {
    const { chat, reply } = await startReply();
    chat.injectFault({ delayMs: Infinity });
    reply.append(" more");
    await retryAssertion(() => expect(chat.getRequests()).toHaveLength(3));
    await reply.finish(createAnswer("First more."));
    expect(chat.messages).toMatchObject([{ text: "First more.", state: "sent" }]);
    expect(chat.getRequests()[2].signal.aborted).toBe(false);
  });

  it("does wait for a slow edit, which would overwrite it", async () => {
    const chat = bot.createChat("groupChat");
    const reply = chat.openReply({ targeted: true });
    chat.injectFault({ delayMs: 1500, when: ({ method }) => method === "PUT" });
    reply.append("First");
    await retryAssertion(() => expect(chat.getRequests()).toHaveLength(2));
    await reply.finish(createAnswer("First and last."));
    expect(chat.messages[0].history.map(({ text }) => text).slice(1)).toEqual(["First", "First and last."]);
  });

  it("continues in parts, each with its own citations, which a second attempt does not duplicate", async () => {
    const filler = "Some words here.\n\n".repeat(1600);
    const outcome = createAnswer(`First [1]. ${filler}Then [2] and \`rows[1]\`. ${filler}Last [3].`, {
      citations: [1, 2, 3].map((number) => createCitation(number)),
      followUps: ["More?"],
    });
    const { chat, reply } = await startReply();
    reply.append(outcome.text.slice(5));
    await retryAssertion(() => expect(reply.getDeliveredText().length).toBeGreaterThan(20_000));
    await reply.finish(outcome);
    await reply.reopen().finish(outcome);
    expect(chat.getTexts().join("")).toBe(outcome.text);
    expect(chat.messages).toMatchObject([
      { citations: [{ position: 1 }], hasAiLabel: true, suggestedActions: [], feedback: undefined },
      { citations: [{ position: 2 }], hasAiLabel: true, suggestedActions: [], feedback: undefined },
      { citations: [{ position: 3 }], hasAiLabel: true, suggestedActions: ["More?"], feedback: "custom" },
    ]);
    expect(chat.getRequests().filter(({ status }) => status >= 300)).toEqual([]);
  });

  it("attaches 20 citations and links the rest", async () => {
    const citations = Array.from({ length: 21 }, (_, index) => createCitation(index + 1));
    const chat = bot.createChat();
    await chat.openReply().finish(createAnswer(citations.map(({ number }) => `[${number}]`).join(" "), { citations }));
    expect(chat.messages[0].citations).toHaveLength(20);
    const suffix = `[21]\n\n${wording.sourceLink(21, "Page 21", "https://example.com/21")}`;
    expect(chat.messages[0].text.slice(-suffix.length)).toBe(suffix);
  });

  it.each([
    ["buttons", ["Why?"]],
    ["off", []],
  ])("has no suggested actions when FOLLOW_UPS is %s", async (FOLLOW_UPS, buttons) => {
    const chat = startFakeClockBot({ FOLLOW_UPS }).createChat();
    await chat.openReply().finish(createAnswer("Because.", { followUps: ["Why?"] }));
    const [{ suggestedActions, card }] = chat.messages;
    expect([suggestedActions, getCardButtons(card).map(({ title }) => title)]).toEqual([[], buttons]);
  });
});

it.each([false, true])(
  "a timed-out edit cannot overwrite the final message (after a handoff: %s)",
  async (isHandedOff) => {
    const chat = bot.createChat("groupChat");
    chat.injectFault({ status: 403 });
    chat.injectFault({ delayMs: Infinity, when: ({ method }) => method === "PUT" });
    const reply = chat.openReply();
    reply.append("First");
    const delayedEdit = await retryAssertion(
      () => chat.getRequests().find(({ method }) => method === "PUT") ?? expect.unreachable(),
    );
    expect(delayedEdit.body).toContain("AIGeneratedContent");
    if (isHandedOff) await reply.pause();
    expect(await (isHandedOff ? reply.reopen() : reply).finish(createAnswer("First and last."))).toBe("delivered");
    expect(await mocks.connector.serveRequest(delayedEdit)).toMatchObject({ status: 404 });
    expect(chat.messages).toMatchObject([{ text: "First and last.", hasAiLabel: true }]);
  },
);

describe("the final message is neither delayed nor resent", () => {
  /** Finishes `reply`, and asserts that this takes `expectedRequestCount` requests and no wait. */
  async function expectImmediateFinish(chat, reply, text, expectedRequestCount) {
    const [startedAt, requestCount] = [Date.now(), chat.getRequests().length];
    await reply.finish(createAnswer(text));
    expect(Date.now() - startedAt).toBeLessThan(1000);
    expect(chat.getRequests().length - requestCount).toBe(expectedRequestCount);
    expect(chat.getTexts().join("")).toBe(text);
  }

  it("after the placeholder's post timed out", async () => {
    const chat = bot.createChat("groupChat");
    chat.injectFault({ status: 503, times: 4 });
    chat.injectFault({ delayMs: Infinity });
    const reply = chat.openReply({ targeted: true });
    reply.append("First");
    await retryAssertion(() => expect(chat.getRequests()).toHaveLength(5));
    await sleep(10_000);
    await expectImmediateFinish(chat, reply, "First.", 2);
  });

  it("after a stream update timed out while a later part is edited", async () => {
    const text = "Some words here.\n\n".repeat(1500).trim();
    const chat = bot.createChat();
    const reply = chat.openReply();
    reply.append(text);
    await retryAssertion(() => expect(reply.getDeliveredText()).toBe(text));
    chat.injectFault({ delayMs: Infinity });
    await retryAssertion(() => expect(chat.getRequests().at(-1).signal.aborted).toBe(true));
    await expectImmediateFinish(chat, reply, text, 2);
  });
});
