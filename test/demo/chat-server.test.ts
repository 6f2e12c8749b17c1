import { afterAll, describe, expect, it } from "vitest";
import { startChat } from "../../local/chat/index.ts";
import { createLocalSettings, getConfiguredDeployment } from "../../local/chat/settings.ts";
import { fetchWithDispatcher, sendRequest } from "../../shared/lib/http.ts";
import { readSettings } from "../../shared/settings.ts";

const cloudSettings = {
  BOT_CLIENT_SECRET: "secret",
  BOT_TOKEN_SERVICE_URL: "https://tokens.example.com",
  AGENT365_ENDPOINT: "https://gateway.example.com",
  CONTENT_SAFETY_ENDPOINT: "https://safety.example.com",
  APPLICATIONINSIGHTS_CONNECTION_STRING: "InstrumentationKey=secret",
  OTEL_EXPORTER_OTLP_HEADERS: "key=secret",
  IDENTITY_ENDPOINT: "https://identity.example.com",
  MCP_SERVERS: '[{"name":"wiki","url":"https://wiki.example.com"}]',
  AZURE_OPENAI_API_KEY: "secret",
  FOLLOW_UPS: "buttons",
};
const assistant = { name: "Test agent", starterPrompts: ["What is new?"] };
const chat = await startChat({ port: 0, configured: cloudSettings, docsDirectory: "test/demo/manual", assistant });
chat.connect({ origin: chat.url, operatorKey: "key" });
afterAll(() => chat.close());

describe("settings", () => {
  const model = { AZURE_OPENAI_ENDPOINT: "https://model.example.com", AZURE_OPENAI_DEPLOYMENT: "gpt" };

  it("unsets every cloud setting for the demo model, and keeps the tuning settings", () => {
    const environment = { ...cloudSettings, ...chat.settings, AzureWebJobsStorage: "UseDevelopmentStorage=true" };
    expect(JSON.stringify(environment)).not.toMatch(/secret|example\.com/);
    expect(readSettings(environment).FOLLOW_UPS).toBe("buttons");
  });

  it("does not use the mock's API key or MCP servers with a configured model", () => {
    const ollama = { ...model, AZURE_OPENAI_ENDPOINT: "http://localhost:11434/v1" };
    expect(createLocalSettings(ollama, chat.settings)).toMatchObject({
      ...ollama,
      AZURE_OPENAI_API_KEY: "",
      MCP_SERVERS: "",
    });
  });

  it.each([
    [{ ...model, AZURE_OPENAI_ENDPOINT: " " }, "AZURE_OPENAI_ENDPOINT is missing"],
    [{ ...model, AZURE_OPENAI_DEPLOYMENT: undefined }, "AZURE_OPENAI_DEPLOYMENT is missing"],
    [model, "AZURE_OPENAI_API_KEY is missing"],
  ])("names the missing model setting", (configured, message) => {
    expect(() => getConfiguredDeployment(configured)).toThrow(message);
  });
});

describe("the server", () => {
  const sendAction = {
    type: "send",
    memberId: "sam",
    roomId: "group",
    text: "Hi",
    mentionsBot: false,
    isPrivate: false,
    files: [],
  };

  it.each([
    ["a same-origin request", { origin: chat.url }, sendAction, 200],
    ["another origin", { origin: "https://example.com" }, sendAction, 403],
    ["another host name", { host: "example.com" }, sendAction, 403],
    ["a content type other than JSON", { "content-type": "text/plain" }, sendAction, 415],
    ["an unknown action", {}, { type: "unknown" }, 400],
    ["another user's personal chat", {}, { ...sendAction, roomId: "alex" }, 404],
    ["a quote of an unknown message", {}, { ...sendAction, quotedMessageId: "1" }, 404],
  ])("returns the expected status for %s", async (_, headers, json, status) => {
    expect((await sendRequest(`${chat.url}/actions`, { headers, json })).status).toBe(status);
  });

  it("configures the page with the given assistant's name and starter prompts", async () => {
    const { body } = await fetchWithDispatcher(`${chat.url}/events`);
    let events = "";
    for await (const text of body.pipeThrough(new TextDecoderStream())) {
      events += text;
      if (/^data: .*\n/m.test(events)) break;
    }
    const { config } = JSON.parse(events.split("data: ")[1]);
    expect(config).toMatchObject({ botName: assistant.name, starterPrompts: assistant.starterPrompts });
    expect(config.rooms[0].title).toBe(assistant.name);
  });

  it("serves the manual with a same-origin content security policy, and no other file", async () => {
    const page = await sendRequest(`${chat.url}/docs/deploy.md`);
    expect(String(page.bytes)).toContain('<h1 id="deploying">');
    expect(page.headers["content-security-policy"]).toContain("default-src 'self'");
    expect((await sendRequest(`${chat.url}/docs/..%2Fpackage.json`)).status).toBe(404);
  });
});
