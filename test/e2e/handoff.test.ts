// Turns that move to another invocation: after the HTTP response, and when their instance shuts down.
import { beforeEach, describe, expect, it } from "vitest";
import { HTTP_INVOCATION_MS } from "../../shared/domain/transitions.ts";
import { SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { createBarrier, type McpMock, waitUntil } from "../support/environment.ts";
import { createToolCallScript, getLastPrompt, searchTool, sendMailTool, setUpEnvironment } from "./fixtures.ts";

const [readTool, writeTool] = [{ ...searchTool }, { ...sendMailTool }];
let server: McpMock;
const environment = await setUpEnvironment({
  shield: true,
  configureMocks(mocks) {
    server = mocks.mountMcpServer("office", { tools: [readTool, writeTool], internal: true });
  },
});
const { model, connector, createChat } = environment;

beforeEach(async () => {
  readTool.run = searchTool.run;
  if (!environment.instances.length) await environment.startInstance();
});

const createSearchScript =
  (answer) =>
  ({ toolResults, findToolName }) =>
    toolResults.length ? answer() : { text: "Let me look that up.", calls: [{ name: findToolName("search") }] };

/** Stops the only instance, and starts another. The clock does not advance, so a lease cannot expire. */
async function replaceInstance() {
  await environment.bot.stop();
  await environment.startInstance();
}

it("moves a long turn to the queue in the same stream, and repeats no download, call or text", async () => {
  const barrier = createBarrier();
  readTool.run = (args) => barrier.wait().then(() => searchTool.run(args));
  model.script = createSearchScript(() => "Found it [1].");
  const chat = createChat();
  const response = chat.sendMessage("Search", { attachments: [connector.createFileAttachment("a.txt", "File text")] });
  await chat.waitForMessage("Let me look");
  await waitUntil("the search", () => server.runs.length);
  await environment.advanceClock(HTTP_INVOCATION_MS);
  expect((await response).status).toBe(200);
  barrier.release();
  await chat.waitUntilIdle();

  const expectedText = "Let me look that up.\n\nFound it [1].";
  expect(chat.messages).toMatchObject([{ text: expectedText, state: "sent", citations: [{ name: "Page 1" }] }]);
  const { history } = chat.messages[0];
  const shownTexts = history.slice(history.findIndex(({ kind }) => kind === "text")).map(({ text }) => text);
  expect(shownTexts.filter((text) => !expectedText.startsWith(text))).toEqual([]);
  expect(connector.requests.filter(({ method }) => method === "PUT" || method === "DELETE").length).toBe(0);
  expect(connector.requests.filter(({ path }) => path.includes("/files/"))).toHaveLength(1);
  expect([model.calls.length, server.runs.length]).toEqual([2, 1]);
  expect(getLastPrompt(environment)).toMatch(/File text.*What page 1 says/s);
  expect(await environment.storage.store.get(chat.conversationKey, { kind: "journal", seq: 1 })).toBeDefined();
});

describe("an instance that shuts down", () => {
  it("during a model call leaves the turn to another, which repeats only that call", async () => {
    const replies = [{ text: "An unfinished draft that ", fault: "stall" }, "Found it."];
    model.script = createSearchScript(() => replies.shift());
    const chat = createChat();
    const response = chat.sendMessage("Search");
    await chat.waitForMessage("unfinished");
    await environment.bot.stop();
    expect((await response).status).toBe(200);
    expect((await environment.storage.store.load(chat.conversationKey, 1)).head.lease).toBeUndefined();
    await environment.startInstance();
    await chat.waitUntilIdle();
    expect(chat.messages).toMatchObject([{ text: "Let me look that up.\n\nFound it.", hasAiLabel: true }]);
    expect([model.calls.length, server.runs.length]).toEqual([3, 1]);
    expect(environment.log).not.toContain("turn.recovered");
  });

  it("during the screening of a result repeats the read, and withholds nothing", async () => {
    const barrier = createBarrier();
    environment.shield.injectFault({ barrier, when: ({ json }) => JSON.stringify(json).includes("What page 1 says") });
    model.script = createSearchScript(() => "Found it.");
    const chat = createChat();
    const response = chat.sendMessage("Search");
    await barrier.reached;
    await Promise.all([replaceInstance(), response]);
    barrier.release();
    await chat.waitUntilIdle();
    expect(chat.texts).toEqual(["Let me look that up.\n\nFound it."]);
    expect(getLastPrompt(environment)).toContain("What page 1 says");
  });

  it("during a write that does not finish never repeats it, and tells the user", async () => {
    writeTool.run = () => new Promise(() => {});
    model.script = createToolCallScript("send_mail");
    const chat = createChat();
    await chat.clickButton(await chat.sendAndWaitForReply("Mail it"), wording.approval.buttons.approve);
    await waitUntil("the write", () => server.runs.length);
    await replaceInstance();
    await chat.waitForMessage(wording.notes.mayHaveHappened("send mail"), 10 * SECOND);
    expect(server.runs).toHaveLength(1);
    expect(environment.log).not.toContain("turn.recovered");
  });
});
