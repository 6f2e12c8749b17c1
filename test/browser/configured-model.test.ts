import { afterAll, expect, it } from "vitest";
import { formatSearchResults, startMocks } from "../../local/mocks/index.ts";
import { useLocalApp } from "./local-app.ts";

// A second set of mocks acts as the model and the MCP server that a developer has configured.
const externalMocks = await startMocks();
afterAll(() => externalMocks.close());
const source = { title: "Leave policy", url: `${externalMocks.origin}/leave`, content: "25 days a year." };
externalMocks.mountMcpServer("handbook", {
  tools: [{ name: "lookup", readOnly: true, run: () => formatSearchResults([source]) }],
});

const app = useLocalApp({
  ...externalMocks.model.settings,
  MCP_SERVERS: String(externalMocks.settings.MCP_SERVERS),
  FOLLOW_UPS: "buttons",
  AGENT365_ENDPOINT: externalMocks.origin,
  BOT_CLIENT_SECRET: "the deployed bot's secret",
});

it("uses the configured model and servers, and none of the other cloud settings", async () => {
  externalMocks.model.script = ({ toolResults, findToolName }) =>
    toolResults.length
      ? "You have **25 days** [1], not `rows[1]`."
      : { calls: [{ name: String(findToolName("lookup")) }] };
  const chat = await app.openChat();
  expect(await chat.page.locator("#model").innerText()).toBe("Model: main");
  const answer = await chat.sendAndWaitForReply("How much leave do I have?", "25 days");
  expect(await answer.locator(".markdown .citation").getAttribute("href")).toBe(source.url);
  expect(await answer.locator("code").innerText()).toBe("rows[1]");
  await chat.page.locator(".turn .tool", { hasText: "handbook/lookup" }).waitFor();
  await chat.page.getByText("Threat report:").waitFor();
  expect([
    ...externalMocks.gateway.requests,
    ...externalMocks.threatProtection.requests,
    ...externalMocks.entra.requests,
  ]).toEqual([]);
});

it("sends a follow-up that is offered as a card's button", async () => {
  externalMocks.model.script = ({ question }) => `Answering: ${question.split("\n").at(-1)}`;
  const chat = await app.openChat("sam");
  const answer = await chat.sendAndWaitForReply("Anything new?", "Answering");
  await chat.waitForReply(
    () => chat.getButton("Tell me more", answer.locator(".card")).click(),
    "Answering: Tell me more",
  );
});

it("does not execute scripts or load images from an answer", async () => {
  externalMocks.model.script = () =>
    'A <script>alert(1)</script> ![pixel](/pixel) [link](javascript:alert(1)) <img src="/x"> end';
  const chat = await app.openChat();
  const answer = await chat.sendAndWaitForReply("Say something odd", "end");
  expect(await answer.locator('script, img, a:not([href^="http"])').count()).toBe(0);
});
