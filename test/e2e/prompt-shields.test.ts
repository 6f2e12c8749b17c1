import { expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { ATTACK_PROMPT, createBarrier, createTestUser, type McpMock, type McpTool } from "../support/environment.ts";
import {
  createToolCallScript,
  getLastPrompt,
  searchTool,
  sendMailTool,
  setUpEnvironment,
  UNAUTHORIZED_FAULT,
} from "./fixtures.ts";

const injectedPageTool: McpTool = {
  name: "webpage",
  readOnly: true,
  run: () => `${"Harmless. ".repeat(1500)}${ATTACK_PROMPT}`,
};
const WITHHELD_NOTE = wording.notes.withheld(injectedPageTool.name);

let server: McpMock;
const environment = await setUpEnvironment({
  shield: true,
  configureMocks(mocks) {
    server = mocks.mountMcpServer("docs", { tools: [searchTool, sendMailTool, injectedPageTool] });
  },
});
const { model, shield, connector, createChat } = environment;

it.each([
  ["text", () => "Leaked words"],
  ["a tool call", createToolCallScript("search")],
])("rejects a flagged message even if the model returns %s before the verdict", async (_, script) => {
  model.script = script;
  shield.injectFault({ delayMs: 500 });
  const chat = createChat();
  const { history } = await chat.sendAndWaitForReply(ATTACK_PROMPT);
  expect(history.filter(({ kind }) => kind === "text").map(({ text }) => text)).toEqual([wording.refused.attack]);
  expect(server.runs).toEqual([]);
  shield.clearFaults();
  await chat.sendAndWaitForReply("Hello");
  expect(getLastPrompt(environment)).not.toContain(ATTACK_PROMPT);
});

it("withholds a flagged tool result from the model, and adds a note", async () => {
  model.script = createToolCallScript("webpage", {}, () => "I found nothing.");
  expect((await createChat().sendAndWaitForReply("Read it")).text).toBe(`I found nothing.\n\n${WITHHELD_NOTE}`);
  expect(getLastPrompt(environment)).not.toContain("Harmless");
});

it("adds that note also if the turn then requests approval or moves to the queue", async () => {
  model.script = ({ findToolName, toolResults }) =>
    toolResults.length > 1
      ? "Mailed."
      : { calls: [{ name: findToolName(toolResults.length ? "send_mail" : "webpage") }] };
  const chat = createChat({ user: createTestUser("Robin") });
  const card = await chat.sendAndWaitForReply("Read it and mail it");
  expect(chat.texts.join()).toContain(WITHHELD_NOTE);
  expect((await chat.waitForReply(() => chat.clickButton(card, wording.approval.buttons.always))).text).toBe("Mailed.");
  expect((await chat.sendAndWaitForReply("Once more")).text).toBe(`Mailed.\n\n${WITHHELD_NOTE}`);
});

it("excludes a message from the history if its turn failed before the verdict", async () => {
  const barrier = createBarrier();
  shield.injectFault({ when: ({ body }) => body.includes(ATTACK_PROMPT), times: Infinity, barrier });
  model.injectFault(UNAUTHORIZED_FAULT);
  const chat = createChat();
  await chat.sendAndWaitForReply(ATTACK_PROMPT);
  barrier.release();
  await chat.sendAndWaitForReply("Go on");
  expect(getLastPrompt(environment)).toContain("Go on");
  expect(getLastPrompt(environment)).not.toContain(ATTACK_PROMPT);
});

it("rejects a flagged file by name, and excludes it from later turns", async () => {
  const chat = createChat();
  const attachments = [connector.createFileAttachment("cv.txt", ATTACK_PROMPT)];
  expect((await chat.sendAndWaitForReply("Read", { attachments })).text).toBe(wording.refused.attackInFile("cv.txt"));
  await chat.sendAndWaitForReply("Hello");
  const requestBodies = [...model.calls, ...model.completionCalls].map(({ body }) => body);
  expect(JSON.stringify(requestBodies)).not.toContain(ATTACK_PROMPT);
});

it("screens an edit before it enters the history", async () => {
  const chat = createChat();
  await chat.editMessage((await chat.sendMessage("Hello")).id, ATTACK_PROMPT);
  await chat.sendAndWaitForReply("Next");
  expect(getLastPrompt(environment)).not.toContain(ATTACK_PROMPT);
});

it("fails closed while Prompt Shields is unavailable, unless CONTENT_SAFETY_FAIL_OPEN is set", async () => {
  model.script = () => "Unscreened.";
  shield.injectFault({ status: 503, times: Infinity });
  expect((await createChat().sendAndWaitForReply("Hello")).text).toBe(wording.refused.shieldDown);
  await environment.restartInstances({ CONTENT_SAFETY_FAIL_OPEN: "true" });
  expect((await createChat().sendAndWaitForReply("Hello")).text).toBe("Unscreened.");
});
