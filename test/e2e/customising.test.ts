// Runs the example of docs/customising.md through `teams-mcp-agent/testing`, as an adopter's test would.
import { copyFileSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, expect, it } from "vitest";
import { startAgent } from "../../local/testing/index.ts";
import { wording } from "../../shared/wording.ts";
import { writeFiles } from "../cli/project.ts";

const projectDirectory = mkdtempSync(join(tmpdir(), "custom agent "));
const [, exampleSource] = /```ts\n(.*?)```/s.exec(readFileSync("docs/customising.md", "utf8"));
const importFromCheckout = (source) =>
  source.replace('"teams-mcp-agent"', JSON.stringify(resolve("dist/lib/index.js")));
writeFiles(projectDirectory, {
  "shared/assistant.ts": importFromCheckout(exampleSource),
  "functions/index.ts": importFromCheckout(readFileSync("local/template/functions/index.ts", "utf8")),
});
copyFileSync("host.json", join(projectDirectory, "host.json"));
symlinkSync(resolve("node_modules"), join(projectDirectory, "node_modules"), "junction");

const wikiTool = { name: "search", description: "Searches the wiki", readOnly: true, run: () => "Room 4." };
const agent = await startAgent({ projectDirectory, mcpServers: { wiki: [wikiTool] } });
afterAll(async () => {
  await agent.close();
  rmSync(projectDirectory, { recursive: true });
});

const echoToolResult = ({ toolResults }) => `Result: ${toolResults.at(-1)}`;

it("welcomes once, with the assistant's own name and starter prompts", async () => {
  const chat = agent.createChat();
  await chat.installApp();
  expect(chat.messages).toMatchObject([
    {
      text: wording.welcome("Leave assistant"),
      suggestedActions: ["How many days do I have?", "Book next Friday off"],
    },
  ]);
});

it("cites the source that a local tool returns", async () => {
  agent.scriptModel({ toolCalls: [{ name: "leave_policy" }] }, "You have 25 days [1].");
  const { citations } = await agent.createChat().sendMessage("How many days do I have?");
  expect(citations).toMatchObject([{ name: "Leave policy", url: "https://intranet.example.com/leave" }]);
});

it("requires approval for a local write, validates its arguments, and passes it the asker", async () => {
  const chat = agent.createChat({ userName: "Noor" });
  function requestLeave(days) {
    const toolCall = { name: "request_leave", arguments: { firstDay: "2030-05-03", days } };
    agent.scriptModel({ toolCalls: [toolCall] }, echoToolResult);
    return chat.sendMessage("Book it");
  }
  const reply = await chat.clickButton(await requestLeave(2), wording.approval.buttons.approve);
  expect(reply.text).toBe("Result: Requested 2 days from 2030-05-03 for Noor.");
  expect((await requestLeave(99)).text).toMatch(/Invalid arguments.*days/s);
});

it("calls a mock MCP tool by its own name", async () => {
  agent.scriptModel({ toolCalls: [{ name: "search" }] }, echoToolResult);
  expect((await agent.createChat().sendMessage("Where is HR?")).text).toContain("Room 4.");
});

it("delivers files, and shares a group's history between its users", async () => {
  const chat = agent.createChat({ scope: "groupChat", userName: "Noor" });
  agent.scriptModel("Noted.", "Yes.");
  await chat.sendMessage("Read this", [{ name: "plan.txt", content: "Launch on Monday" }]);
  expect(JSON.stringify(agent.modelRequests.at(-1).messages)).toContain("Launch on Monday");
  await chat.asUser("Sam").sendMessage("Did Noor write?");
  expect(agent.modelRequests.at(-1).messages).toContainEqual(expect.objectContaining({ text: "Noted." }));
});

it.each([
  ["has no step left", [], /no step left.*Hello/],
  ["calls an unknown tool", [{ toolCalls: [{ name: "missing" }] }], /"missing".*leave_policy/],
  ["throws", [() => Promise.reject(new Error("unexpected prompt"))], /unexpected prompt/],
])("rejects the chat action if the script %s", async (_, steps, expectedMessage) => {
  agent.scriptModel(...steps);
  await expect(agent.createChat().sendMessage("Hello")).rejects.toThrow(expectedMessage);
});

it("runs `assistantFile`, whose tools get mock tokens for the app and the asker", async () => {
  await using fixtureAgent = await startAgent({ assistantFile: "test/support/fixture-assistant.ts" });
  const args = { scope: "https://graph.microsoft.com/.default" };
  const toolCalls = ["describe_context", "get_own_token"].map((name) => ({ name, arguments: args }));
  fixtureAgent.scriptModel({ toolCalls }, "Done.");
  await fixtureAgent.createChat().sendMessage("Get tokens");
  expect(fixtureAgent.modelRequests.at(-1).toolResults).toEqual(Array(2).fill(expect.stringMatching(/eyJ[\w-]+\./)));
});

it("rejects with the app's output if a setting is invalid", async () => {
  await expect(startAgent({ projectDirectory, settings: { TURN_MAX_STEPS: "many" } })).rejects.toThrow(
    "TURN_MAX_STEPS",
  );
});
