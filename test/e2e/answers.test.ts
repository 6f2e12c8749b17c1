import { beforeAll, describe, expect, it } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import {
  createBarrier,
  createTestUser,
  getCardText,
  type McpMock,
  type McpTool,
  type Script,
  type TestChat,
  waitUntil,
} from "../support/environment.ts";
import {
  createPage,
  createToolCallScript,
  getLastPrompt,
  searchTool,
  setUpEnvironment,
  UNAUTHORIZED_FAULT,
} from "./fixtures.ts";

const SERVER_TITLE = "The manual";
const SLOW_TOOL_STATUS = wording.status.running("slow", SERVER_TITLE);

const slowTool: McpTool = {
  name: "slow",
  readOnly: true,
  run: (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve("late"))),
};
let server: McpMock;
const environment = await setUpEnvironment({
  configureMocks(mocks) {
    server = mocks.mountMcpServer("docs", { title: SERVER_TITLE, tools: [searchTool, slowTool] });
  },
  settings: { TURN_MAX_STEPS: "4", MESSAGES_PER_MINUTE: "1000" },
});
const { model, createChat } = environment;

const getReference = async (chat: TestChat): Promise<string> => (await chat.loadTurns()).at(-1).traceId;
const waitForToolCancellation = () => waitUntil("the tool call to be canceled", () => server.runs[0]?.signal.aborted);

describe("an answer", () => {
  it("has a status line, the AI label, its citations and two follow-ups", async () => {
    model.script = createToolCallScript("search", {}, () => "Streams grow [3, 1]. Not `rows[2]`, nor [9].");
    const answer = await createChat().sendAndWaitForReply("How do streams work?");
    expect(answer.history[0]).toMatchObject({ kind: "status", text: wording.status.thinking });
    expect(answer).toMatchObject({
      text: "Streams grow [3][1]. Not `rows[2]`, nor [9].",
      hasAiLabel: true,
      feedback: "custom",
    });
    expect(answer.citations.map(({ position, url }) => [position, url]).sort()).toEqual([
      [1, createPage(1).url],
      [3, createPage(3).url],
    ]);
    expect(answer.suggestedActions).toHaveLength(2);
  });

  it("can cite a source of an earlier turn under the same number", async () => {
    const chat = createChat();
    model.script = createToolCallScript("search", {}, () => "So it is [2].");
    await chat.sendAndWaitForReply("First");
    model.script = () => "As I said [2].";
    const { citations } = await chat.sendAndWaitForReply("Again?");
    expect(citations).toMatchObject([{ position: 2, url: createPage(2).url }]);
    const listSources = (result: string) => result.match(/\[\d+\] Page \d/g).join(", ");
    model.script = createToolCallScript("search", { pages: [7, 2] }, listSources);
    expect((await chat.sendAndWaitForReply("More")).text).toBe("[3] Page 7, [2] Page 2");
  });

  it("has follow-ups based on all its sources, requested before the model generates text", async () => {
    model.completionScript = ({ question }) => {
      const sourceLines = question.match(/- Page \d/g);
      return JSON.stringify({ first: sourceLines.join(" ").slice(2), second: "More" });
    };
    model.script = async ({ toolResults, findToolName }) => {
      await waitUntil("the follow-up request", () => model.completionCalls.length >= toolResults.length);
      if (toolResults.length === 2) return "Yes [1][2].";
      return { calls: [{ name: findToolName("search"), arguments: { pages: [toolResults.length + 1] } }] };
    };
    expect((await createChat().sendAndWaitForReply("Is it so?")).suggestedActions).toEqual(["Page 1 - Page 2", "More"]);
    expect(model.completionCalls).toHaveLength(2);
  });

  it.each<[string, Script]>([
    ["is late", () => createBarrier().wait()],
    ["is filtered", () => ({ rejectWith: "filtered" })],
    ["returns invalid JSON", () => "not JSON"],
  ])("has no follow-ups if their request %s", async (_, completionScript) => {
    model.completionScript = completionScript;
    model.script = () => "Here it is.";
    expect(await createChat().sendAndWaitForReply("Hello")).toMatchObject({
      text: "Here it is.",
      suggestedActions: [],
    });
  });

  it("is generated from a prompt with the user's name, locale, time zone and date", async () => {
    await createChat({ user: createTestUser("Noor") }).sendAndWaitForReply("Hello");
    const year = new Date().toLocaleString("en-GB", { timeZone: "Europe/London", year: "numeric" });
    expect(getLastPrompt(environment)).toMatch(new RegExp(`Noor, language en-GB\nNow: .*${year}.*Europe/London`));
  });

  it("is forced at the step limit if the model keeps calling tools", async () => {
    model.script = ({ findToolName, toolChoice }) =>
      toolChoice === "none" ? "All I found." : { calls: [{ name: findToolName("search") }] };
    expect((await createChat().sendAndWaitForReply("Dig")).text).toBe("All I found.");
    expect(model.calls).toHaveLength(4);
  });

  it("continues after malformed arguments and an unknown tool, which are reported to the model", async () => {
    model.script = ({ toolResults, findToolName }) =>
      toolResults.length
        ? toolResults.join(" ")
        : { calls: [{ name: findToolName("search"), arguments: '{"pages":' }, { name: "nothing" }] };
    const { text } = await createChat().sendAndWaitForReply("Go");
    expect(text).toMatch(/must be one JSON object.*no tool of that name/);
  });
});

describe("a clarification", () => {
  const clarificationCall = {
    name: "request_clarification",
    arguments: { question: "Which kind?", options: ["Teams", "Video"] },
  };
  const requestClarification: Script = ({ question }) =>
    question.includes("streaming") ? { calls: [clarificationCall] } : `You chose ${question.split("\n").at(-1)}`;

  it("is a card without text, whose first choice starts the next turn", async () => {
    model.script = requestClarification;
    const chat = createChat();
    const question = await chat.sendAndWaitForReply("Tell me about streaming");
    expect(question).toMatchObject({ text: "", feedback: undefined });
    const originalCard = { ...question };
    expect((await chat.waitForReply(() => chat.clickButton(originalCard, "Video"))).text).toBe("You chose Video");
    expect(getLastPrompt(environment)).toMatch(/Tell me about streaming\nWhich kind\?/);
    await chat.clickButton(originalCard, "Teams");
    await chat.waitUntilIdle();
    expect(chat.messages).toHaveLength(2);
    expect(getCardText(question.card)).toContain("Video");
  });

  it("has follow-ups based on the original message, not on an intervening one", async () => {
    model.script = requestClarification;
    const group = createChat({ scope: "groupChat" });
    const card = await group.sendAndWaitForReply("Tell me about streaming");
    await group.asUser(createTestUser("Sam")).sendAndWaitForReply("Lunch?");
    await group.waitForReply(() => group.clickButton(card, "Video"));
    expect(model.completionCalls.at(-1).question).toBe("User: Tell me about streaming\nVideo");
  });

  it("can be answered by typing, after which the card has no effect", async () => {
    model.script = requestClarification;
    const chat = createChat();
    const originalCard = { ...(await chat.sendAndWaitForReply("Tell me about streaming")) };
    expect((await chat.sendAndWaitForReply("Audio")).text).toBe("You chose Audio");
    await chat.clickButton(originalCard, "Video");
    expect(await chat.loadTurns()).toHaveLength(2);
  });
});

describe("when the model fails, the bot", () => {
  it("apologizes with a reference that is in the log, and answers the next message", async () => {
    const chat = createChat();
    model.injectFault(UNAUTHORIZED_FAULT);
    const { text } = await chat.sendAndWaitForReply("Hello");
    const reference = await getReference(chat);
    expect(reference).toMatch(/^\w{32}$/);
    expect(text).toBe(wording.failed.apology(reference));
    await expect.poll(() => environment.log, { timeout: 20 * SECOND }).toMatch(new RegExp(`turn.failed.*${reference}`));
    model.script = () => "Back again.";
    expect((await chat.sendAndWaitForReply("Hello?")).text).toBe("Back again.");
  });

  it.each(["break", "end", "error"])("ends with only the restarted answer after stream fault %s", async (fault) => {
    const replies = [{ text: "First try", fault, tokenMs: 20 }, "Second try."];
    model.script = () => replies.shift();
    const { text } = await createChat().sendAndWaitForReply("Hello");
    expect(text).toBe("Second try.");
  });

  it("keeps a partial answer's label and citations, and apologizes outside its code block", async () => {
    model.script = createToolCallScript("search", {}, () => {
      model.injectFault(UNAUTHORIZED_FAULT);
      return { text: "Like this [2]:\n\n```js\nconst a", fault: "break", tokenMs: 20 };
    });
    const chat = createChat();
    const answer = await chat.sendAndWaitForReply("Code");
    expect(answer.text).toMatch(/^Like this \[2\]:\n\n```js\nconst a\n```\n\n/);
    expect(answer.text).toContain(wording.failed.apology(await getReference(chat)));
    expect(answer).toMatchObject({ hasAiLabel: true, citations: [{ position: 2, url: createPage(2).url }] });
  });

  it("adds a note at the output limit", async () => {
    model.script = () => ({ text: "```js\nconst a", stopReason: "length" });
    const { text } = await createChat().sendAndWaitForReply("Code");
    expect(text).toBe(`\`\`\`js\nconst a\n\`\`\`\n\n${wording.notes.outputLimit}`);
  });

  it("drops the oldest history from a prompt that overflows", async () => {
    const chat = createChat();
    model.script = () => "Noted.";
    for (const text of ["Oldest", "Newer"]) await chat.sendAndWaitForReply(text);
    model.script = ({ messages }) => (messages[0].text.includes("Oldest") ? { rejectWith: "overflow" } : "It fits.");
    expect((await chat.sendAndWaitForReply("Now")).text).toBe("It fits.");
    expect(getLastPrompt(environment)).toContain("Newer");
  });

  it.each([
    ["prompt", { rejectWith: "filtered" }, wording.refused.filtered],
    ["answer", { text: "Forbidden words", stopReason: "filtered" }, wording.notes.answerFiltered],
  ])("reports a filtered %s, and excludes that turn from the history", async (_, reply, expectedText) => {
    const chat = createChat();
    model.script = () => reply;
    expect((await chat.sendAndWaitForReply("Forbidden question")).text).toBe(expectedText);
    model.script = () => "Fine.";
    await chat.sendAndWaitForReply("Something else");
    expect(getLastPrompt(environment)).not.toContain("Forbidden");
  });
});

describe("Stop", () => {
  it("aborts the model call, and stores only the visible text", async () => {
    model.script = () => ({ text: `${"word ".repeat(4000)}THE END`, tokenMs: 15 });
    const chat = createChat();
    const response = chat.sendMessage("Go on");
    const partialAnswer = await chat.waitForMessage("word");
    chat.stopStream();
    await environment.advanceClock(SECOND);
    await response;
    await chat.waitUntilIdle();
    await waitUntil("the model call to be aborted", () => model.calls[0].signal.aborted);
    model.script = () => "Ready.";
    await chat.sendAndWaitForReply("Next");
    expect(model.calls.at(-1).messages[1].text).toBe(partialAnswer.text);
  });

  it("cancels a running tool", async () => {
    model.script = createToolCallScript("slow");
    const chat = createChat();
    const response = chat.sendMessage("Wait");
    await chat.waitForMessage(SLOW_TOOL_STATUS);
    chat.stopStream();
    // The bot detects Stop on its next write, which an idle stream makes every 3 s.
    await environment.advanceClock(3 * SECOND);
    await response;
    await waitForToolCancellation();
    await chat.waitUntilIdle();
    expect((await chat.loadTurns())[0].result.status).toBe("stopped");
    expect(chat.messages).toEqual([]);
  });
});

describe("the turn timeout", () => {
  const TIMEOUT_SECONDS = 8;
  beforeAll(async () => {
    await environment.restartInstances({ TURN_TIMEOUT_SECONDS: String(TIMEOUT_SECONDS) });
    // The first turn loads the SDKs, which on a busy machine could take most of the timeout.
    model.script = createToolCallScript("search");
    await createChat().sendAndWaitForReply("Hello");
  });

  /** Lets the turn time out once `visibleText` appears. */
  async function runUntilTimeout(visibleText: string) {
    const chat = createChat();
    const pendingAnswer = chat.sendAndWaitForReply("Go");
    await chat.waitForMessage(visibleText);
    await environment.advanceClock(TIMEOUT_SECONDS * SECOND);
    return { answer: await pendingAnswer, timeoutNotice: wording.failed.timeout(await getReference(chat)) };
  }

  it("closes an open code block before the notice", async () => {
    model.script = () => ({ text: `\`\`\`js\n${"a();".repeat(2000)}`, tokenMs: 20 });
    const { answer, timeoutNotice } = await runUntilTimeout("a();");
    expect(answer.text).toMatch(new RegExp(`^\`\`\`js\n[a();]+\n\`\`\`\n\n${RegExp.escape(timeoutNotice)}`));
  });

  it("cancels a running tool", async () => {
    model.script = createToolCallScript("slow");
    const { answer, timeoutNotice } = await runUntilTimeout(SLOW_TOOL_STATUS);
    expect(answer.history.map(({ text }) => text)).toContain(SLOW_TOOL_STATUS);
    expect(answer.text).toContain(timeoutNotice);
    await waitForToolCancellation();
  });
});
