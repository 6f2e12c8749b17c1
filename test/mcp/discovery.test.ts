import { describe, expect, it } from "vitest";
import { TokenError } from "../../shared/domain/credentials.ts";
import { captureLog, getToolIds, startTestServers, useFakeIdleClock, waitUntil } from "./fixtures.ts";
import { APP_ID, createJwt, createReadTool, createTestService, createToolRequest, invokeTool } from "./harness.ts";

const createServer = (overrides = {}) => ({ tools: [createReadTool("look")], ...overrides });
const findTools = (service, ...requestArgs) => service.addToolServersToAgent(createToolRequest(...requestArgs));
const SHARED_APP_ID = "ea9ffc3e-8a23-4a7d-836d-234d7c7565c1";

describe("the gateway", () => {
  it("decides access on every message, which costs a warm turn one request", async () => {
    const mocks = await startTestServers({ mcp_MailTools: createServer(), wiki: createServer() });
    const service = createTestService(mocks.gatewaySettings);
    expect((await findTools(service)).listTools()).toMatchObject([
      { id: "mcp_MailTools/look", serverTitle: "Mail", personal: true },
      { id: "wiki/look" },
    ]);
    delete mocks.servers.wiki;
    mocks.requests.length = 0;
    const catalog = await findTools(service);
    expect(getToolIds(catalog.listTools())).toEqual(["mcp_MailTools/look"]);
    expect(catalog.getTool("wiki__look")).toBeUndefined();
    expect(mocks.requests.map(({ url }) => url)).toEqual([`/agents/v2/${APP_ID}/mcpServers`]);
  });

  it("is queried during the token request, and its response is used only if the token is unchanged", async () => {
    const mocks = await startTestServers({ board: createServer() });
    mocks.gateway.intercept = ({ claims, sendJson }) => claims.sub === "guest" && sendJson(200, []);
    let getToken = async () => createJwt({ sub: "chair" });
    const service = createTestService(mocks.gatewaySettings, { getToken: () => getToken() });
    await findTools(service);
    const resolveAfterGatewayRequest = (token) => async () => {
      const requestCount = mocks.findRequests("GET").length;
      await waitUntil(() => expect(mocks.findRequests("GET").length).toBeGreaterThan(requestCount));
      return token;
    };
    getToken = resolveAfterGatewayRequest(createJwt({ sub: "chair" }));
    expect((await findTools(service)).size).toBe(1);
    getToken = resolveAfterGatewayRequest(createJwt({ sub: "guest" }));
    expect(await findTools(service)).toMatchObject({ size: 0, unavailableServers: [] });
    getToken = resolveAfterGatewayRequest(undefined);
    expect((await findTools(service)).unavailableServers).toEqual([
      { serverTitle: "Agent 365", reason: "sign-in", connection: "agent365", required: true },
    ]);
  });

  it("may respond with a bare array, in which an invalid entry affects no other", async () => {
    const mocks = await startTestServers({ mail: createServer() });
    const entries = [7, { url: mocks.getUrl("mail") }, { mcpServerName: "local" }, { mcpServerUniqueName: "mail" }];
    mocks.gateway.intercept = ({ sendJson }) => sendJson(200, entries);
    expect(getToolIds((await findTools(createTestService(mocks.gatewaySettings))).listTools())).toEqual(["mail/look"]);
  });

  it("supplies the link that creates a missing connection, if it is a web link", async () => {
    const createPendingServer = (missingConnectionsUrl) =>
      createServer({ entry: { connectivityStatus: "pending", missingConnectionsUrl } });
    const mocks = await startTestServers({
      crm: createPendingServer("https://example.com/fix"),
      erp: createPendingServer("javascript:x"),
      ok: createServer(),
    });
    const service = createTestService(mocks.gatewaySettings);
    expect(await findTools(service)).toMatchObject({
      size: 1,
      unavailableServers: [
        { serverTitle: "crm", reason: "not-connected", link: "https://example.com/fix" },
        { serverTitle: "erp", reason: "not-connected", link: undefined },
      ],
    });
    const pendingList = {
      mcpServers: [],
      connectivityStatus: "Pending",
      missingConnectionsUrl: "https://example.com/all",
    };
    mocks.gateway.intercept = ({ sendJson }) => sendJson(200, pendingList);
    expect((await findTools(service)).unavailableServers).toMatchObject([{ link: "https://example.com/all" }]);
  });

  it.each([
    [403, {}, "denied"],
    [500, {}, "down"],
    [200, "<html>", "down"],
  ])("loses its servers when it responds with %i %j", async (status, body, reason) => {
    const mocks = await startTestServers({ mail: createServer() });
    const service = createTestService(mocks.gatewaySettings);
    await findTools(service);
    mocks.gateway.intercept = ({ sendJson }) => sendJson(status, body);
    expect(await findTools(service)).toMatchObject({
      size: 0,
      unavailableServers: [{ serverTitle: "Agent 365", reason }],
    });
  });

  it("is retried once after a transient error", async () => {
    const mocks = await startTestServers({ mail: createServer() });
    mocks.gateway.intercept = ({ sendJson }) => mocks.requests.length === 1 && sendJson(503);
    expect((await findTools(createTestService(mocks.gatewaySettings))).size).toBe(1);
  });

  it("times out after 4 s, and then after 1 s until it responds again", async () => {
    const advanceIdleClock = useFakeIdleClock();
    const mocks = await startTestServers({ mail: createServer() });
    const service = createTestService(mocks.gatewaySettings);
    const findToolsWithDelay = (delayMs, shouldRespond) => {
      mocks.gateway.intercept = () => advanceIdleClock(delayMs).then(() => !shouldRespond);
      return findTools(service);
    };
    const expected = { size: 0, unavailableServers: [{ serverTitle: "Agent 365", reason: "down" }] };
    expect(await findToolsWithDelay(4000, false)).toMatchObject(expected);
    expect(await findToolsWithDelay(1000, false)).toMatchObject(expected);
    expect((await findToolsWithDelay(0, true)).size).toBe(1);
    expect((await findToolsWithDelay(3000, true)).size).toBe(1);
  });

  it("is never queried as the app, but accepts a supplied token and URL, and logs no secrets", async () => {
    const mocks = await startTestServers({ mail: createServer() });
    expect(await findTools(createTestService({ AGENT365_ENDPOINT: mocks.origin }))).toMatchObject({
      size: 0,
      unavailableServers: [],
    });
    expect(mocks.requests).toEqual([]);
    const readLog = captureLog();
    const options = { token: "opaque-secret", toolOptions: { gatewayUrl: mocks.origin, httpLogging: true } };
    const catalog = await createTestService({}).addToolServersToAgent(
      createToolRequest("ada", { userMessage: "hush" }),
      options,
    );
    await invokeTool(catalog.getTool("mail__look"), { query: "hush" });
    expect(new Set(mocks.requests.map(({ headers }) => headers.authorization))).toEqual(
      new Set(["Bearer opaque-secret"]),
    );
    expect(readLog()).toMatch(/discovery.*tools\/call/s);
    expect(readLog()).not.toMatch(/secret|hush/);
  });
});

describe("tokens", () => {
  const createServersWithAudiences = () => ({
    old: createServer({ entry: { audience: `api://${SHARED_APP_ID}`, scope: "McpServers.Mail.All" } }),
    scoped: createServer({ entry: { audience: "a1", scope: "Tools.ListInvoke.All" } }),
    whole: createServer({ entry: { audience: "b2" } }),
  });
  const getSentClaims = (mocks) =>
    Object.fromEntries(mocks.findRequests("tools/list").map(({ name, claims }) => [name, claims]));

  it("are for each server's own audience, on behalf of the user", async () => {
    const mocks = await startTestServers(createServersWithAudiences());
    await findTools(createTestService({ ...mocks.gatewaySettings, BOT_SSO_CONNECTION: "sso" }));
    expect(getSentClaims(mocks)).toMatchObject({
      old: { sub: "ada", aud: "agent365" },
      scoped: { sub: "ada", via: "sso", aud: "a1/Tools.ListInvoke.All" },
      whole: { sub: "ada", via: "sso", aud: "b2/.default" },
    });
  });

  it("that cannot be obtained make only their own server unavailable", async () => {
    const mocks = await startTestServers(createServersWithAudiences());
    const readLog = captureLog();
    const denied = ["scoped", "whole"].map((serverTitle) => ({ serverTitle, reason: "denied" }));
    expect(await findTools(createTestService(mocks.gatewaySettings))).toMatchObject({
      size: 1,
      unavailableServers: denied,
    });
    expect(readLog()).toContain("Set BOT_SSO_CONNECTION");
    const getOnBehalfOfToken = () => Promise.reject(new TokenError("consent", "no consent"));
    const service = createTestService({ ...mocks.gatewaySettings, BOT_SSO_CONNECTION: "sso" }, { getOnBehalfOfToken });
    expect(await findTools(service)).toMatchObject({ size: 1, unavailableServers: denied });
    expect(Object.keys(getSentClaims(mocks))).toEqual(["old"]);
  });

  it("are the agent's own when an agent identity is addressed", async () => {
    const mocks = await startTestServers(createServersWithAudiences());
    const agent = { instanceId: "instance", userId: "agent-user", blueprintId: "blueprint", tenantId: "t" };
    const catalog = await findTools(createTestService({ AGENT365_ENDPOINT: mocks.origin }), "ada", {
      address: { agent },
    });
    expect(catalog.listTools().map(({ personal }) => personal)).toEqual([false, false, false]);
    expect(mocks.requests[0]).toMatchObject({
      url: "/agents/v2/instance/mcpServers",
      headers: { "x-ms-agentid": "blueprint" },
    });
    expect(getSentClaims(mocks)).toMatchObject({
      old: { aud: `${SHARED_APP_ID}/.default` },
      whole: { sub: "agent-user" },
    });
  });

  it("leave the gateway's origin only if no other service accepts them, and without the user's message", async () => {
    const otherOrigin = await startTestServers({
      own: createServer(),
      shared: createServer(),
      graph: createServer(),
      byUrl: createServer(),
      bot: createServer(),
      twin: createServer(),
    });
    const createRemoteServer = (name, audience) => ({ entry: { url: otherOrigin.getUrl(name), audience } });
    const mocks = await startTestServers({
      home: createServer({ entry: { audience: "a1" } }),
      own: createRemoteServer("own", "api://partner"),
      shared: createRemoteServer("shared"),
      graph: createRemoteServer("graph", "00000003-0000-0000-c000-000000000000"),
      byUrl: createRemoteServer("byUrl", "https://graph.example"),
      bot: createRemoteServer("bot", `api://botid-${APP_ID}`),
      twin: createRemoteServer("twin", "api://a1"),
    });
    const catalog = await findTools(createTestService({ ...mocks.gatewaySettings, BOT_SSO_CONNECTION: "sso" }));
    expect(getToolIds(catalog.listTools())).toEqual(["home/look", "own/look"]);
    expect(new Set(otherOrigin.requests.map(({ name }) => name))).toEqual(new Set(["own"]));
    expect(JSON.stringify(otherOrigin.requests)).not.toContain("x-ms-");
  });

  it("follow the auth of each entry of MCP_SERVERS", async () => {
    const mocks = await startTestServers({
      open: createServer(),
      keyed: createServer({ auth: { type: "header", name: "X-Api-Key", setting: "WIKI_KEY" } }),
      app: createServer({ auth: { type: "app", scope: "api://wiki/.default" } }),
      mine: createServer({ auth: { type: "oauth", connection: "github" } }),
    });
    const getToken = async ({ user }) => (user.name === "ada" ? createJwt({ sub: "ada" }) : undefined);
    const service = createTestService({ ...mocks.getConfiguredSettings(), WIKI_KEY: "k1" }, { getToken });
    expect((await findTools(service)).listTools().map(({ personal }) => personal)).toEqual([false, false, false, true]);
    expect(getSentClaims(mocks)).toEqual({
      open: {},
      keyed: {},
      app: { sub: "app", aud: "api://wiki/.default" },
      mine: { sub: "ada" },
    });
    expect(
      new Set(mocks.requests.filter(({ headers }) => headers["x-api-key"] === "k1").map(({ name }) => name)),
    ).toEqual(new Set(["keyed"]));
    expect((await findTools(service, "ben")).unavailableServers).toEqual([
      { serverTitle: "mine", reason: "sign-in", connection: "github", required: false },
    ]);
  });

  it("keep their session when renewed, and no session serves two users or two accounts", async () => {
    const mocks = await startTestServers({
      mine: createServer({ auth: { type: "oauth", connection: "github" } }),
      open: createServer(),
    });
    let claims = { sub: "work", iat: 1 };
    const service = createTestService(mocks.getConfiguredSettings(), { getToken: async () => createJwt(claims) });
    const countHandshakes = () => ["mine", "open"].map((name) => mocks.findRequests("initialize", name).length);
    await findTools(service);
    claims = { sub: "work", iat: 2 };
    await invokeTool((await findTools(service)).getTool("mine__look"));
    expect([countHandshakes(), mocks.findRequests("tools/call")[0].claims]).toEqual([[1, 1], claims]);
    claims = { sub: "private", iat: 3 };
    await findTools(service);
    expect(countHandshakes()).toEqual([2, 1]);
    await findTools(service, "ben");
    expect(countHandshakes()).toEqual([3, 2]);
  });
});

it("sends each turn's own detection headers on a shared session", async () => {
  const mocks = await startTestServers({ mail: createServer() });
  const service = createTestService(mocks.gatewaySettings);
  const turns = [
    await findTools(service, "ada", {
      userMessage: "“Café”\r\n menu… 日本",
      address: { channelId: "msteams:COPILOT" },
    }),
    await findTools(service, "ada", { userMessage: "x".repeat(30_000), address: { conversationId: "other" } }),
  ];
  for (const catalog of turns) await invokeTool(catalog.getTool("mail__look"));
  expect(mocks.findRequests("tools/call").map(({ headers }) => headers)).toMatchObject([
    {
      "x-ms-conversation-id": "chat-of-ada",
      "x-ms-usermessage": '"Cafe" menu...',
      "x-ms-channel-id": "msteams",
      "x-ms-subchannel-id": "COPILOT",
      "x-ms-agentid": APP_ID,
      "user-agent": expect.stringMatching(/^teams-mcp-agent\//),
    },
    { "x-ms-conversation-id": "other", "x-ms-usermessage": "x".repeat(4000) },
  ]);
});
