import { beforeEach, expect, it } from "vitest";
import { LIMITS } from "../../shared/domain/limits.ts";
import { MINUTE } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { ATTACK_PROMPT, createBarrier, createTestUser, type TestChat, waitUntil } from "../support/environment.ts";
import { getLastPrompt, setUpEnvironment } from "./fixtures.ts";

const MESSAGES_PER_MINUTE = 12;
const environment = await setUpEnvironment({
  shield: true,
  settings: { MESSAGES_PER_MINUTE: String(MESSAGES_PER_MINUTE) },
});
const { model, connector } = environment;
beforeEach(() => {
  model.script = () => "Noted.";
});

let userCount = 0;
const createChat = () => environment.createChat({ user: createTestUser(`User ${++userCount}`) });
const attachFile = (content: string) => ({ attachments: [connector.createFileAttachment("plan.txt", content)] });

async function exceedLength(chat: TestChat): Promise<string> {
  await chat.sendMessage("x".repeat(LIMITS.messageCharacters + 1), attachFile("refused content"));
  return wording.refused.tooLong;
}

async function exceedRate(chat: TestChat): Promise<string> {
  for (let count = 1; count < MESSAGES_PER_MINUTE; count++) await chat.sendMessage("/help");
  await chat.sendMessage("And this", attachFile("refused content"));
  await environment.advanceClock(MINUTE + 1000);
  return wording.refused.tooFast(MESSAGES_PER_MINUTE);
}

async function exceedBacklog(chat: TestChat): Promise<string> {
  const barrier = createBarrier();
  model.script = () => barrier.wait().then(() => "Noted.");
  const responses = [chat.sendMessage("Hello")];
  await barrier.reached;
  // Commands do not age the older file out of the prompt.
  for (let count = 1; count < LIMITS.pendingTurns; count++) responses.push(chat.sendMessage("/help"));
  await waitUntil("a full backlog", async () => (await chat.loadTurns()).length === LIMITS.pendingTurns + 1);
  await chat.sendMessage("And this", attachFile("refused content"));
  barrier.release();
  await Promise.all(responses);
  await chat.waitUntilIdle();
  await environment.advanceClock(MINUTE + 1000);
  return wording.refused.backlog;
}

async function attachFlaggedFileInEdit(chat: TestChat): Promise<string> {
  const { id } = await chat.sendMessage("And this");
  await chat.waitUntilIdle();
  const fields = { type: "messageUpdate", id, channelData: { eventType: "editMessage" } };
  await chat.postActivity(chat.createMessageActivity("And this", { ...attachFile(ATTACK_PROMPT), fields }));
  return wording.edit.failed;
}

it.each([
  ["its length", exceedLength],
  ["the rate limit", exceedRate],
  ["the backlog", exceedBacklog],
  ["a flagged edit", attachFlaggedFileInEdit],
])("sends no older file after a message with a file was refused for %s", async (_, causeRefusal) => {
  const chat = createChat();
  await chat.sendAndWaitForReply("Read it", attachFile("older content"));
  const notice = await causeRefusal(chat);
  expect(chat.texts.join("\n")).toContain(notice);
  await chat.sendAndWaitForReply("Summarize the file that I just attached");
  expect(getLastPrompt(environment)).toContain("could not be used");
  expect(getLastPrompt(environment)).not.toContain("older content");
  await chat.sendAndWaitForReply("Try this", attachFile("newer content"));
  await chat.sendAndWaitForReply("Summarize it");
  expect(getLastPrompt(environment)).toContain("newer content");
});

it("still sends the older file after a refused message without a file", async () => {
  const chat = createChat();
  await chat.sendAndWaitForReply("Read it", attachFile("older content"));
  await chat.sendMessage("x".repeat(LIMITS.messageCharacters + 1));
  await chat.sendAndWaitForReply("Summarize it");
  expect(getLastPrompt(environment)).toContain("older content");
});

it.each([
  [15_000, /END\n<\/quote>/],
  [17_000, /a\n\[cut: 1003 more characters\]\n<\/quote>/],
])("gives the model a quote of %i characters in full or with a truncation marker", async (length, expected) => {
  const chat = createChat();
  model.script = () => `${"a".repeat(length)}END`;
  const quote = await chat.sendAndWaitForReply("Write");
  await chat.sendAndWaitForReply("Explain", { quote });
  expect(model.calls.at(-1).messages.at(-1).text).toMatch(expected);
});
