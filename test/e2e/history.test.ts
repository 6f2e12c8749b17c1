import { beforeEach, describe, expect, it } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { createBarrier, createTestUser, type MockRequest, type TestChat, waitUntil } from "../support/environment.ts";
import { createToolCallScript, getLastPrompt, setUpEnvironment, skipUsageWriteInterval } from "./fixtures.ts";

const environment = await setUpEnvironment({
  settings: { HISTORY_TOKENS: "600", FOLLOW_UPS: "off", MESSAGES_PER_MINUTE: "1000" },
});
const { model, connector, storage, createChat } = environment;
beforeEach(() => {
  model.script = () => "Noted.";
  // The summary keeps every `code-<n>` marker of its input.
  model.completionScript = ({ question }) => `Summary of ${[...new Set(question.match(/code-\w+/g))].join(" ")}`;
});

const sam = createTestUser("Sam");
const serializeTurns = async (chat: TestChat): Promise<string> => JSON.stringify(await chat.loadTurns());

describe("the history", () => {
  it("survives a restart, and is separate for each thread", async () => {
    const thread = createChat({ scope: "channel" });
    await thread.sendAndWaitForReply("My project is Heron");
    await environment.restartInstances();
    await createChat({ scope: "channel", id: thread.id.replace(/\d+$/, "1") }).sendAndWaitForReply("Hello");
    expect(getLastPrompt(environment)).not.toContain("Heron");
    await thread.sendAndWaitForReply("Which project?");
    expect(getLastPrompt(environment)).toContain("Alex: My project is Heron");
  });

  it("includes a targeted message only for its sender's other targeted messages", async () => {
    const group = createChat({ scope: "groupChat" });
    const { id } = await group.sendMessage("My raise is secret", { targeted: true });
    expect(group.asUser(sam).messages).toEqual([]);
    for (const [chat, options] of [
      [group, {}],
      [group.asUser(sam), { targeted: true }],
      [group.asUser(sam), { quote: { id, text: "guess" } }],
    ] as const) {
      await chat.sendAndWaitForReply("What is new?", options);
      expect(getLastPrompt(environment)).not.toContain("raise");
    }
    await group.sendAndWaitForReply("And privately?", { targeted: true });
    expect(getLastPrompt(environment)).toContain("raise");
  });

  it("reflects edits and deletions by the sender only", async () => {
    const chat = createChat({ scope: "groupChat" });
    const firstMessage = await chat.sendMessage("We meet in Oslo");
    const secondMessage = await chat.sendMessage("The password is swordfish");
    await chat.editMessage(firstMessage.id, "We meet in Bergen");
    await chat.asUser(sam).editMessage(firstMessage.id, "We never meet");
    await chat.deleteMessage(secondMessage.id);
    await chat.sendAndWaitForReply("When?");
    expect(getLastPrompt(environment)).toContain("Bergen");
    expect(getLastPrompt(environment)).not.toMatch(/Oslo|never|swordfish/);
    expect(await serializeTurns(chat)).not.toMatch(/never|swordfish/);
  });

  it("loses a clarification and its answer when the request's message is deleted", async () => {
    const call = {
      name: "request_clarification",
      arguments: { question: "Which heron?", options: ["Grey", "Purple"] },
    };
    model.script = () => ({ calls: [call] });
    const chat = createChat();
    const { id } = await chat.sendMessage("Tell me about the heron");
    model.script = () => "The purple heron lives in reeds.";
    await chat.waitForReply(() => chat.clickButton(chat.messages[0], "Purple"));
    await chat.deleteMessage(id);
    model.script = () => "Nothing.";
    await chat.sendAndWaitForReply("What did we discuss?");
    expect(getLastPrompt(environment)).not.toMatch(/heron|purple/i);
  });

  it("provides the full text of a quoted answer, even after /new", async () => {
    const chat = createChat();
    model.script = () => `${"Long answer. ".repeat(40)}Last words.`;
    const answer = await chat.sendAndWaitForReply("Explain");
    await chat.sendAndWaitForReply("/new");
    await chat.sendAndWaitForReply("Shorter");
    expect(getLastPrompt(environment)).not.toContain("Explain");
    await chat.sendAndWaitForReply("/new");
    await chat.sendAndWaitForReply("Shorter", { quote: answer });
    expect(getLastPrompt(environment)).toMatch(/<quote.*Last words\./s);
  });

  it('is not reset by "new" without a slash', async () => {
    const chat = createChat();
    await chat.sendAndWaitForReply("A new laptop or a used one?");
    await chat.sendAndWaitForReply("New");
    expect(getLastPrompt(environment)).toMatch(/used one\?.*New$/s);
  });

  it("is erased by /forget only after confirmation", async () => {
    const chat = createChat();
    await chat.sendAndWaitForReply("My project is Heron");
    async function runForgetCommand(buttonTitle: string): Promise<void> {
      const card = await chat.sendAndWaitForReply("/forget");
      await chat.waitForReply(() => chat.clickButton(card, buttonTitle));
    }
    await runForgetCommand(wording.forget.buttons.decline);
    expect(await serializeTurns(chat)).toContain("Heron");
    await runForgetCommand(wording.forget.buttons.approve);
    expect(await serializeTurns(chat)).not.toContain("Heron");
  });
});

describe("a long conversation", () => {
  /** Sends messages marked `code-1` to `code-<messageCount>`, waits for a summary, and returns their ids. */
  async function sendMarkedMessages(chat: TestChat, messageCount: number): Promise<string[]> {
    const messageIds: string[] = [];
    for (let marker = 1; marker <= messageCount; marker++) {
      messageIds.push((await chat.sendMessage(`code-${marker} ${"filler ".repeat(40)}`)).id);
      await skipUsageWriteInterval(environment);
    }
    await waitUntil(
      "a summary",
      async () => (await storage.store.get(chat.conversationKey, { kind: "summary" }))?.text,
    );
    return messageIds;
  }

  it("has its old turns summarized in few model calls, and keeps all turns stored", async () => {
    const chat = createChat();
    await sendMarkedMessages(chat, 24);
    await chat.sendAndWaitForReply("And?");
    const prompt = getLastPrompt(environment);
    for (let marker = 1; marker <= 24; marker++) expect(prompt).toMatch(new RegExp(`code-${marker}\\b`));
    expect(prompt.length).toBeLessThan(3500);
    expect(model.completionCalls.length).toBeLessThanOrEqual(4);
    expect(await chat.loadTurns()).toHaveLength(25);
  });

  it("has a deleted message removed from its summary", async () => {
    const chat = createChat();
    const messageIds = await sendMarkedMessages(chat, 10);
    await chat.deleteMessage(messageIds[1]);
    for (const text of ["And?", "And then?"]) {
      await chat.sendAndWaitForReply(text);
      expect(getLastPrompt(environment)).toMatch(/code-1\b/);
      expect(getLastPrompt(environment)).not.toMatch(/code-2\b/);
    }
  });
});

describe("an attachment", () => {
  it("is available in the next turn, and its download URL is not stored", async () => {
    const chat = createChat();
    const file = connector.createFileAttachment("rooms.csv", "\uFEFFroom,seats\r\nAurora,12\r\n");
    await chat.sendAndWaitForReply("", { attachments: [file] });
    await chat.sendAndWaitForReply("How many seats?");
    expect(getLastPrompt(environment)).toContain("Aurora,12");
    expect(await serializeTurns(chat)).not.toContain(file.content.uniqueId);
  });

  it.each<[string, (chat: TestChat, messageId: string) => Promise<unknown>]>([
    ["deleted", (chat, messageId) => chat.deleteMessage(messageId)],
    [
      "erased",
      (chat) => environment.requestRoute(`/api/operator/erase?conversation=${encodeURIComponent(chat.id)}`, "POST"),
    ],
  ])("is not left in storage if its message is %s during the download", async (_, removeMessage) => {
    const isDownload = ({ path }: MockRequest) => path.startsWith("/files/");
    const barrier = createBarrier();
    connector.injectFault({ when: isDownload, barrier });
    const chat = createChat();
    const attachments = [connector.createFileAttachment("diary.txt", "Dear diary")];
    const activity = chat.createMessageActivity("Read it", { attachments });
    const response = chat.postActivity(activity);
    await barrier.reached;
    await removeMessage(chat, activity.id);
    barrier.release();
    await response;
    await chat.waitUntilIdle();
    await expect
      .poll(() => storage.fileStore.get(chat.conversationKey, 1, 0), { timeout: 20 * SECOND })
      .toBeUndefined();
    expect((await chat.loadTurns()).flatMap(({ result }) => result.files)).toEqual([]);
  });

  it("that is long is truncated in the prompt, and the rest can be searched", async () => {
    model.script = createToolCallScript("read_file", { name: "log.txt", find: "needle" });
    const attachments = [connector.createFileAttachment("log.txt", `${"hay\n".repeat(100_000)}the NEEDLE\n`)];
    expect((await createChat().sendAndWaitForReply("Find it", { attachments })).text).toContain("100001: the NEEDLE");
    expect(getLastPrompt(environment)).toContain("[cut at 48000 of 400011 characters");
  });

  it("that is unreadable is reported with its name and the cause", async () => {
    const damagedFile = connector.createFileAttachment("plan.docx", new Uint8Array([0x50, 0x4b, 3, 4, 0, 0, 0, 0]));
    const notice = wording.refused.file("plan.docx", "damaged");
    expect((await createChat().sendAndWaitForReply("Sum it up", { attachments: [damagedFile] })).text).toBe(notice);
    expect(model.calls).toEqual([]);
    const attachments = [damagedFile, connector.createFileAttachment("a.txt", "Fine text")];
    expect((await createChat().sendAndWaitForReply("Sum them up", { attachments })).text).toBe(`Noted.\n\n${notice}`);
    expect(getLastPrompt(environment)).toMatch(/Fine text.*"plan\.docx" could not be read/s);
  });
});
