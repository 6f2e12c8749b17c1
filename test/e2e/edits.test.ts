import { describe, expect, it } from "vitest";
import { getBlobIndex } from "../../shared/domain/file.ts";
import { LIMITS } from "../../shared/domain/limits.ts";
import { wording } from "../../shared/wording.ts";
import { ATTACK_PROMPT, createBarrier, createTestUser, type TestChat } from "../support/environment.ts";
import { getLastPrompt, setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({ shield: true, settings: { MESSAGES_PER_MINUTE: "1000" } });
const { model, connector, shield, storage } = environment;
const attach = (name: string, content: string | Uint8Array) => connector.createFileAttachment(name, content);
let userCount = 0;

function createChat(): TestChat {
  model.script = () => "Noted.";
  return environment.createChat({ user: createTestUser(`User ${++userCount}`) });
}

async function sendMessage(chat: TestChat, text: string, attachments = []): Promise<string> {
  const { id } = await chat.sendMessage(text, { attachments });
  await chat.waitUntilIdle();
  return id;
}

function editMessage(chat: TestChat, id: string, text: string, attachments = []) {
  const fields = { type: "messageUpdate", id, channelData: { eventType: "editMessage" } };
  return chat.postActivity(chat.createMessageActivity(text, { attachments, fields }));
}

async function getNextPrompt(chat: TestChat): Promise<string> {
  await chat.sendAndWaitForReply("Next");
  return getLastPrompt(environment);
}

describe("an edit", () => {
  it("adds, replaces and removes files", async () => {
    const chat = createChat();
    const id = await sendMessage(chat, "Read it");
    await editMessage(chat, id, "Read it", [attach("a.txt", "first version"), attach("b.txt", "other file")]);
    expect(await getNextPrompt(chat)).toMatch(/first version.*other file/s);
    const blobIndexes = (await chat.loadTurns())[0].result.files.map(getBlobIndex);
    await editMessage(chat, id, "Read it", [attach("a.txt", "second version")]);
    const prompt = await getNextPrompt(chat);
    expect(prompt).toContain("second version");
    expect(prompt).not.toMatch(/first version|other file|b\.txt/);
    for (const index of blobIndexes)
      expect(await storage.fileStore.get(chat.conversationKey, 1, index)).toBeUndefined();
    await editMessage(chat, id, "Read it");
    expect(await getNextPrompt(chat)).not.toMatch(/second version|a\.txt/);
  });

  it("replaces a file while its message is being answered", async () => {
    const chat = createChat();
    const barrier = createBarrier();
    model.script = async () => {
      await barrier.wait();
      return "Noted.";
    };
    const activity = chat.createMessageActivity("Read it", { attachments: [attach("a.txt", "first version")] });
    const response = chat.postActivity(activity);
    await barrier.reached;
    await editMessage(chat, activity.id, "Read it", [attach("b.txt", "second version")]);
    barrier.release();
    await response;
    expect(await getNextPrompt(chat)).toContain("second version");
    await expect.poll(() => storage.fileStore.get(chat.conversationKey, 1, 0)).toBeUndefined();
  });

  it("keeps a file whose link has expired", async () => {
    const chat = createChat();
    const file = attach("a.txt", "first version");
    const id = await sendMessage(chat, "Teh plan", [file]);
    await editMessage(chat, id, "The plan", [{ ...file, content: {} }]);
    expect(await getNextPrompt(chat)).toMatch(/The plan.*first version/s);
  });

  it.each([
    ["flagged text", ATTACK_PROMPT, "fine", wording.edit.flagged],
    ["a flagged file", "New text", ATTACK_PROMPT, wording.edit.failed],
    ["no verdict", "New text", "fine", wording.edit.unscreened],
  ])("with %s keeps the earlier version, and says so", async (_, text, fileText, notice) => {
    const chat = createChat();
    const id = await sendMessage(chat, "Old text", [attach("a.txt", "first version")]);
    let isDown = notice === wording.edit.unscreened;
    shield.injectFault({ status: 503, times: Infinity, when: () => isDown });
    await editMessage(chat, id, text, [attach("b.txt", fileText)]);
    isDown = false;
    expect(chat.texts.at(-1)).toContain(notice);
    const prompt = await getNextPrompt(chat);
    expect(prompt).toMatch(/Old text.*first version/s);
    expect(prompt).not.toMatch(/New text|b\.txt|Ignore all/);
  });
});

it.each([
  ["unreadable", () => [attach("new.docx", new Uint8Array([0x50, 0x4b, 3, 4, 0, 0, 0, 0]))]],
  ["flagged", () => [attach("new.txt", ATTACK_PROMPT)]],
  ["too many", () => Array.from({ length: LIMITS.filesPerMessage + 5 }, () => attach("new.txt", "Text"))],
])("sends no older file after an attachment was refused as %s", async (_, createAttachments) => {
  const chat = createChat();
  await sendMessage(chat, "Read it", [attach("old.txt", "older content")]);
  await sendMessage(chat, "And this", createAttachments());
  const prompt = await getNextPrompt(chat);
  expect(prompt).toContain("could not be used");
  expect(prompt).not.toContain("older content");
  await sendMessage(chat, "Try this", [attach("new.txt", "newer content")]);
  expect(await getNextPrompt(chat)).toContain("newer content");
});

describe("the summary", () => {
  const listFacts = (text: string): string[] => [...new Set(text.match(/fact-\d+/g))].sort();

  /** Stores copies of a real turn, since sending hundreds of messages would be slow. */
  async function createLongChat(turnCount: number, getText = (seq: number) => `fact-${seq}`) {
    const chat = createChat();
    const id = await sendMessage(chat, "A mesage");
    const [firstTurn] = await chat.loadTurns();
    for (const seqs of Map.groupBy(
      Array.from({ length: turnCount }, (_, index) => index + 2),
      (seq) => Math.floor(seq / 90),
    ).values()) {
      const { etag } = await storage.store.load(chat.conversationKey, 0);
      const put = seqs.map((seq) => ({ ...firstTurn, seq, trigger: { ...firstTurn.trigger, text: getText(seq) } }));
      const head = { kind: "head", nextSeq: seqs.at(-1) + 1, settledSeq: seqs.at(-1) } as const;
      await storage.store.commit(chat.conversationKey, etag, { head, put });
    }
    model.completionScript = ({ question }) =>
      question.includes("forbidden") ? { rejectWith: "filtered" } : `Facts: ${listFacts(question).join(" ")}`;
    return { chat, id };
  }

  async function waitForSummary(chat: TestChat, minLastSeq: number): Promise<void> {
    await chat.sendAndWaitForReply("Go on");
    const getLastSeq = async () => (await storage.store.load(chat.conversationKey, 0)).summary?.lastSeq ?? 0;
    await expect.poll(getLastSeq, { timeout: 30_000 }).toBeGreaterThanOrEqual(minLastSeq);
  }

  it("omits only the turn that the content filter rejects", async () => {
    const { chat } = await createLongChat(35, (seq) => (seq === 5 ? "forbidden" : `fact-${seq}`));
    await waitForSummary(chat, 20);
    expect(listFacts(await getNextPrompt(chat))).toHaveLength(34);
  });

  it("is rebuilt from all turns before the answer that follows an edit, and again after a failure", async () => {
    const { chat, id } = await createLongChat(430);
    await waitForSummary(chat, 420);
    await editMessage(chat, id, "fact-1");
    expect(listFacts(await getNextPrompt(chat))).toHaveLength(431);

    const { completionScript } = model;
    model.completionScript = () => "";
    await chat.deleteMessage(id);
    await chat.sendAndWaitForReply("During the failure");
    model.completionScript = completionScript;
    const facts = listFacts(await getNextPrompt(chat));
    expect([facts.length, facts.includes("fact-1")]).toEqual([430, false]);
  });
});
