import { expect, it } from "vitest";
import { getUserKeyById } from "../../shared/domain/keys.ts";
import { formatUtcDate, SECOND } from "../../shared/lib/time.ts";
import { createTestUser, type TestChat, waitUntil } from "../support/environment.ts";
import { searchTool, sendMailTool, setUpEnvironment, UNAUTHORIZED_FAULT } from "./fixtures.ts";

const environment = await setUpEnvironment({
  configureMocks: (mocks) => mocks.mountMcpServer("office", { tools: [searchTool, sendMailTool] }),
  settings: { FOLLOW_UPS: "off", TURN_MAX_STEPS: "4", HISTORY_TOKENS: "600" },
});
const { model, storage, createChat } = environment;

const usage = { input: 1000, output: 100 };
const getLastResult = async (chat: TestChat) => (await chat.loadTurns()).at(-1).result;

async function expectTokensToday({ user }: TestChat, expectedCount: number): Promise<void> {
  const getTokensToday = async () => (await storage.userStore.getState(getUserKeyById(user.aadObjectId))).tokensToday;
  await expect.poll(getTokensToday, { timeout: 20 * SECOND }).toBe(expectedCount);
}

async function createChatWithMailGrant(userName: string): Promise<TestChat> {
  const chat = createChat({ user: createTestUser(userName) });
  const grant = { toolId: "office/send_mail", server: "office", tool: "send_mail" };
  await storage.userStore.addGrant(getUserKeyById(chat.user.aadObjectId), grant);
  return chat;
}

it("counts the tokens and tool calls from before a turn moved to the queue", async () => {
  const toolNames = ["search", "send_mail"];
  model.script = ({ findToolName, toolResults }) =>
    toolResults.length < 2
      ? { calls: [{ name: findToolName(toolNames[toolResults.length]) }], usage }
      : { text: "Sent.", usage };
  const chat = await createChatWithMailGrant("Ada");
  expect((await chat.sendAndWaitForReply("Look it up and mail it")).text).toBe("Sent.");
  expect(await getLastResult(chat)).toMatchObject({
    usage: { input: 3000, output: 300 },
    toolCalls: [{ toolId: "office/search" }, { toolId: "office/send_mail" }],
  });
  await expectTokensToday(chat, 3300);
});

it("applies one step limit before and after a turn moves to the queue", async () => {
  model.script = ({ findToolName, toolResults, toolChoice }) =>
    toolChoice === "none"
      ? "Enough."
      : { calls: [{ name: findToolName(toolResults.length === 2 ? "send_mail" : "search") }] };
  const chat = await createChatWithMailGrant("Ben");
  expect((await chat.sendAndWaitForReply("Dig")).text).toBe("Enough.");
  expect(model.calls).toHaveLength(4);
});

it("estimates the tokens of a stopped answer", async () => {
  model.script = () => ({ text: "word ".repeat(2000), tokenMs: 15 });
  const chat = createChat({ user: createTestUser("Cem") });
  const response = chat.sendMessage("four".repeat(5000));
  const partialAnswer = await chat.waitForMessage("word");
  chat.stopStream();
  await environment.advanceClock(SECOND);
  await response;
  await chat.waitUntilIdle();
  const { input, output } = (await getLastResult(chat)).usage;
  expect(input).toBeGreaterThan(5000);
  expect(input).toBeLessThan(6500);
  expect(output).toBeGreaterThanOrEqual(partialAnswer.text.length / 4);
  await expectTokensToday(chat, input + output);
});

it("adds an estimate for a broken stream to the reported usage of its retry", async () => {
  const replies = [
    { text: "four".repeat(50), fault: "break", tokenMs: 1 },
    { text: "Whole.", usage },
  ];
  model.script = () => replies.shift();
  const chat = createChat();
  await chat.sendAndWaitForReply("Hello");
  expect((await getLastResult(chat)).usage.output).toBe(50 + usage.output);
});

it("counts no tokens for a call that the model rejected", async () => {
  model.injectFault(UNAUTHORIZED_FAULT);
  const chat = createChat();
  await chat.sendAndWaitForReply("Hello");
  expect(await getLastResult(chat)).toMatchObject({ status: "failed", usage: { input: 0, output: 0 } });
});

it("adds a summary's tokens to the user's budget and to the daily totals", async () => {
  model.script = () => ({ text: "Noted.", usage });
  model.completionScript = () => ({ text: "A summary.", usage: { input: 1_000_000, output: 0 } });
  const chat = createChat({ user: createTestUser("Dev") });
  for (let count = 0; count < 2; count++) await chat.sendAndWaitForReply("filler ".repeat(250));
  const today = formatUtcDate((await getLastResult(chat)).decidedAt);
  const getInputTokens = async () => (await storage.adminStore.getUsage(today, today)).total.usage.input;
  await waitUntil("the daily totals to include the summary", async () => (await getInputTokens()) > 1_000_000);
  await expectTokensToday(chat, 1_002_200);
});
