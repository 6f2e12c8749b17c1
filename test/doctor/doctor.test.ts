import { afterAll, afterEach, describe, expect, it, vi } from "vitest";
import { runDoctor } from "../../local/doctor/index.ts";
import { captureDiscoveryLog } from "../../shared/doctor/log-capture.ts";
import { log } from "../../shared/lib/log.ts";
import {
  AGENT365_AUDIENCE,
  CLIENT_SECRET,
  createTestUser,
  FUNCTION_KEY,
  startTestEnvironment,
} from "../support/environment.ts";

const SECRET = "s3cret-Value";
const user = createTestUser("Sam");
const tools = [{ name: "search", readOnly: true }, { name: "send" }];
const servers = {};
const assistant = { name: "Test agent", instructions: "Answer in one sentence.", starterPrompts: [], tools: [] };

const environment = await startTestEnvironment({
  agent365: true,
  shield: true,
  settings: { WIKI_KEY: SECRET },
  configureMocks(mocks) {
    const auth = { type: "header", name: "x-api-key", setting: "WIKI_KEY" };
    servers.wiki = mocks.mountMcpServer("wiki", { tools, headers: { "x-api-key": SECRET }, auth });
    servers.mail = mocks.mountGatewayServer("mcp_MailTools", { tools });
    mocks.mountGatewayServer("mcp_CalendarTools", { tools, audience: "api://calendar" });
  },
});

const callProbeTool = ({ toolResults, findToolName }) =>
  toolResults.length ? "Fine." : { calls: [{ name: findToolName("connection_check") }] };

async function runDoctorCommand({
  args = ["--user", user.id],
  settings = {},
  base: baseSettings = environment.settings,
  script = callProbeTool,
} = {}) {
  const outputLines = [];
  for (const level of ["log", "info", "warn", "error"]) {
    vi.spyOn(console, level).mockImplementation((line) => outputLines.push(line));
  }
  environment.model.script = script;
  const code = await runDoctor(args, { ...baseSettings, ...settings }, assistant);
  const text = outputLines.join("\n");
  const listHops = (status) => [...text.matchAll(new RegExp(`^${status} {2}(.+?): `, "gm"))].map(([, hop]) => hop);
  // The output must contain no secret, no JWT and no raw log line.
  expect(text).not.toMatch(/s3cret|AccountKey=|eyJ|"event"/);
  expect(text).not.toContain(CLIENT_SECRET);
  expect(text).not.toContain(environment.settings.IDENTITY_HEADER);
  return { code, text, passed: listHops("PASS"), failed: listHops("FAIL"), skipped: listHops("SKIP") };
}

afterEach(() => {
  vi.restoreAllMocks();
  environment.reset();
});
afterAll(environment.close);

describe("with valid settings", () => {
  it("passes each check with the assistant's instructions and tools, and executes no tool", async () => {
    const settings = { AZURE_OPENAI_FALLBACK_DEPLOYMENT: "fallback" };
    const { code, text, passed } = await runDoctorCommand({
      args: ["--user", user.id, "--url", environment.bot.url],
      settings,
    });
    expect(passed, text).toEqual([
      ...["Settings", "Tables", "Queues", "Files", "Bot identity", "Channel keys", "File links"],
      ...['OAuth connection "agent365"', 'OAuth connection "sso"', "Agent 365 gateway"],
      ...['MCP server "wiki"', 'MCP server "Calendar"', 'MCP server "Mail"'],
      ...["Model", "Fallback model", "Prompt Shields", "App health", "App messaging"],
    ]);
    expect(code).toBe(0);
    expect(text).toContain("2 tools, 1 needing approval");
    expect(environment.model.calls.map(({ deployment }) => deployment).sort()).toEqual([
      "fallback",
      "fallback",
      "main",
      "main",
    ]);
    expect(environment.model.calls[0].instructions).toContain(assistant.instructions);
    expect(environment.model.calls[0].tools.filter(({ name }) => name.includes("search"))).toHaveLength(3);
    expect([...servers.wiki.runs, ...servers.mail.runs]).toEqual([]);
  });

  it("skips the gateway without a user, and accepts BEARER_TOKEN instead", async () => {
    const resultWithoutUser = await runDoctorCommand({ args: [] });
    expect(resultWithoutUser).toMatchObject({ code: 0, skipped: ["Agent 365 gateway"] });
    expect(resultWithoutUser.text).toContain("Give --user");

    const BEARER_TOKEN = await environment.entra.issueToken(AGENT365_AUDIENCE, { oid: user.aadObjectId });
    const { passed, skipped } = await runDoctorCommand({ args: [], settings: { BEARER_TOKEN } });
    expect(passed).toContain('MCP server "Mail"');
    expect(skipped).toEqual(['MCP server "Calendar"']);
  });

  it("passes a bot that has a client secret and no managed identity", async () => {
    const settings = { BOT_CLIENT_SECRET: CLIENT_SECRET, IDENTITY_ENDPOINT: undefined };
    expect(await runDoctorCommand({ settings })).toMatchObject({ code: 0, skipped: ["File links"] });
  });
});

describe("an invalid setting", () => {
  const invalidConnectionString = environment.connectionString.replace(/AccountKey=[^;]+/, "AccountKey=s3cretAA");

  it.each([
    [
      { AzureWebJobsStorage: invalidConnectionString },
      ["Tables", "Queues", "Files"],
      /403.*\n +Fix: Check AzureWebJobsStorage/,
    ],
    [{ BOT_CLIENT_SECRET: SECRET }, ["Bot identity"], /secret's value, not its id/],
    [{ IDENTITY_ENDPOINT: undefined }, ["Bot identity"], /no identity.*BOT_CLIENT_SECRET/],
    [{ BOT_OPENID_METADATA_URL: `${environment.origin}/gone` }, ["Channel keys"], /404.*\n.*BOT_OPENID_METADATA_URL/],
    [{ BOT_SSO_CONNECTION: "typo" }, ['OAuth connection "typo"'], /Add a connection of that name/],
    [{ BOT_OAUTH_CONNECTION: undefined }, ["Agent 365 gateway"], /Set BOT_OAUTH_CONNECTION/],
    [{ BEARER_TOKEN: SECRET }, ["Agent 365 gateway"], /401.*\n.*AGENT365_SCOPE/],
    [{ WIKI_KEY: "s3cret-other" }, ['MCP server "wiki"'], /401.*\n.*auth in MCP_SERVERS/],
    [{ TOOL_POLICY: '{"wiki/*":"deny"}' }, ['MCP server "wiki"'], /no usable tool\n.*TOOL_POLICY/],
    [{ TOOLING_MANIFEST: "gone.json" }, ["Tools"], /TOOLING_MANIFEST names gone.json/],
    [{ AZURE_OPENAI_API_KEY: SECRET }, ["Model"], /401.*Check the API key/],
    [
      { AZURE_OPENAI_DEPLOYMENT: "typo", AZURE_OPENAI_FALLBACK_DEPLOYMENT: "main" },
      ["Model"],
      /404.*deployment's name/,
    ],
    [{ AZURE_OPENAI_FALLBACK_DEPLOYMENT: "typo" }, ["Fallback model"], /AZURE_OPENAI_FALLBACK_/],
    [{ CONTENT_SAFETY_API_KEY: SECRET }, ["Prompt Shields"], /401.*CONTENT_SAFETY_API_KEY/],
    [{ BOT_APP_ID: SECRET, HISTORY_TOKENS: "many" }, ["Settings"], /BOT_APP_ID must be.*\n.*HISTORY_TOKENS must be/],
  ])("fails only its own check: %#, $1", async (settings, expectedHops, expectedMessage) => {
    const { code, text, failed } = await runDoctorCommand({ args: [], settings });
    expect({ code, failed }, text).toEqual({ code: 1, failed: expectedHops });
    expect(text).toMatch(expectedMessage);
  });
});

describe("a failing service", () => {
  it.each([
    ["ignores tools", () => "Hello.", /without calling the tool/],
    ["filters the instructions", () => ({ rejectWith: "filtered" }), /Reword the instructions/],
    ["reaches the output limit", () => ({ text: "He", stopReason: "length" }), /Raise MODEL_MAX_OUTPUT_TOKENS/],
  ])("is reported for a model that %s", async (_, script, expectedMessage) => {
    const { text, failed } = await runDoctorCommand({ script });
    expect(failed).toEqual(["Model"]);
    expect(text).toMatch(expectedMessage);
  });

  it("is reported with the network error, which an SDK must not hide", async () => {
    for (const mock of [servers.wiki, environment.model]) mock.injectFault({ dropConnection: true, times: Infinity });
    const { text, failed } = await runDoctorCommand();
    expect(failed).toEqual(['MCP server "wiki"', "Model"]);
    expect(text).toMatch(/"wiki": .*no complete response from 127\.0\.0\.1/);
    expect(text).toMatch(/Model: .*no complete response from 127\.0\.0\.1/);
  });

  it("is reported separately from other failing services", async () => {
    environment.model.injectFault({ status: 429, headers: { "retry-after": "60" } });
    servers.wiki.injectFault({ status: 404, times: Infinity });
    environment.entra.unconsentedAudiences.add("api://calendar");
    const { text, failed } = await runDoctorCommand();
    expect(failed).toEqual(['MCP server "wiki"', 'MCP server "Calendar"', "Model"]);
    expect(text).toMatch(/"wiki": .*404.*\n.*URL.*\n.*"Calendar": .*AADSTS65001.*\n.*\n.*Model: .*429.*\n.*capacity/s);
  });
});

describe("settings for the local chat page only", () => {
  it("report the missing bot settings, and still check the model", async () => {
    const { code, text, passed, skipped } = await runDoctorCommand({
      base: { ...environment.model.settings, MCP_SERVERS: "[]" },
    });
    expect({ code, passed }).toEqual({ code: 1, passed: ["Model"] });
    expect(text).toContain("BOT_APP_ID is missing");
    expect(skipped).toEqual(["Storage", "Bot identity", "Agent 365 gateway", "Prompt Shields"]);
  });

  it("check no service if storage, bot and model settings are all missing", async () => {
    const result = await runDoctorCommand({
      base: { MCP_SERVERS: environment.settings.MCP_SERVERS, WIKI_KEY: SECRET },
    });
    expect(result).toMatchObject({ code: 1, failed: ["Settings"], skipped: ["Every service"] });
    expect(servers.wiki.requests).toEqual([]);
  });
});

it("captures the log entries of its own discovery, and leaves those of other requests in the log", async () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  async function captureEntries(event) {
    const discover = () => new Promise(setImmediate).then(() => log.warn(event, { server: "wiki" }));
    return (await captureDiscoveryLog(discover, (name) => name.toUpperCase())).entriesByServer.get("WIKI");
  }
  const entries = Promise.all([captureEntries("first"), captureEntries("second")]);
  log.warn("other");
  expect(await entries).toEqual([[{ event: "first", server: "wiki" }], [{ event: "second", server: "wiki" }]]);
  expect(warn.mock.calls).toEqual([['{"level":"warn","event":"other"}']]);
});

describe("--url", () => {
  const checkRemoteApp = (url, baseSettings = {}) => runDoctorCommand({ args: ["--url", url], base: baseSettings });

  it("requires no settings, and reports the skipped checks", async () => {
    expect(await checkRemoteApp(environment.bot.origin)).toMatchObject({
      code: 0,
      passed: ["App health", "App messaging"],
      skipped: ["This machine's settings", "App self-check"],
    });
  });

  it.each([
    [404, /Deploy the code/],
    [401, /Turn off App Service authentication/],
  ])("explains a %i from a server other than the app", async (status, expectedMessage) => {
    environment.entra.injectFault({ status, when: ({ path }) => path === "/api/health" });
    const { text, failed } = await checkRemoteApp(environment.origin);
    expect(failed).toEqual(["App health"]);
    expect(text).toMatch(expectedMessage);
  });

  it("runs the app's self-check with its own identity, and prints the causes of failures", async () => {
    environment.entra.unconsentedAudiences.add("api://calendar");
    const args = ["--url", environment.bot.origin, "--user", user.id];
    const { code, text, passed, failed } = await runDoctorCommand({ args, base: { FUNCTION_KEY } });
    const expectedHops = [
      "Tables",
      "Bot identity",
      'MCP server "wiki"',
      'MCP server "Mail"',
      "Model",
      "Prompt Shields",
    ];
    expect(passed, text).toEqual(expect.arrayContaining(expectedHops.map((hop) => `${hop}, in the app`)));
    expect({ code, failed }).toEqual({ code: 1, failed: ['MCP server "Calendar", in the app'] });
    expect(text).toContain("AADSTS65001");
  });

  it("runs no self-check without the key, on a GET, or for a malformed user", async () => {
    expect((await fetch(`${environment.bot.origin}/api/doctor`, { method: "POST" })).status).toBe(401);
    expect((await environment.requestRoute("/api/doctor")).status).toBe(404);
    const response = await environment.requestRoute("/api/doctor?user=sam", "POST");
    expect([response.status, response.json().error]).toEqual([400, expect.stringMatching(/^user must/)]);
    expect(environment.model.calls).toEqual([]);
  });

  it("distinguishes an invalid function key from unreachable storage", async () => {
    expect((await checkRemoteApp(environment.bot.origin, { FUNCTION_KEY: SECRET })).text).toMatch(
      /FAIL.*rejected FUNCTION_KEY/,
    );
    environment.storageProxy.disconnect();
    expect((await checkRemoteApp(environment.bot.origin, { FUNCTION_KEY })).text).toMatch(
      /FAIL {2}Tables, in the app.*\n.*Fix/,
    );
  });

  it.each([
    ["--url", "ftp://localhost"],
    ["--user", "sam@example.com"],
  ])("rejects %s %s and names the option", async (...args) => {
    await expect(runDoctor(args, {}, assistant)).rejects.toMatchObject({
      code: "usage",
      message: expect.stringContaining(args[0]),
    });
  });
});
