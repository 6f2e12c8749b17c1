// The tool service, with scripted MCP servers and a gateway on one loopback port.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { parseJsonLossless } from "../../shared/lib/json.ts";
import { createToolService } from "../../shared/mcp/index.ts";
import { readSettings } from "../../shared/settings.ts";

export const APP_ID = "11111111-1111-4111-8111-111111111111";
const TENANT_ID = "22222222-2222-4222-8222-222222222222";

export const createJwt = (claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.c2ln`;
export const parseClaims = (authorization) =>
  authorization?.includes(".") ? JSON.parse(Buffer.from(authorization.split(".")[1], "base64url").toString()) : {};

export const createTextResult = (text) => ({ content: [{ type: "text", text: text }] });
export const createReadTool = (name, overrides = {}) => ({
  name,
  description: `About ${name}`,
  inputSchema: { type: "object", properties: {} },
  annotations: { readOnlyHint: true },
  ...overrides,
});
export const createWriteTool = (name, overrides = {}) => createReadTool(name, { annotations: undefined, ...overrides });

export const createSettings = (environment) =>
  readSettings({
    AzureWebJobsStorage: "UseDevelopmentStorage=true",
    BOT_APP_ID: APP_ID,
    BOT_TENANT_ID: TENANT_ID,
    AZURE_OPENAI_ENDPOINT: "http://127.0.0.1:9",
    AZURE_OPENAI_DEPLOYMENT: "unused",
    MCP_SERVERS: "[]",
    ...environment,
  });

export const createToolRequest = (userName = "ada", { address = {}, ...overrides } = {}) => ({
  user: { id: `29:${userName}`, name: userName },
  address: {
    tenantId: TENANT_ID,
    conversationId: `chat-of-${userName}`,
    scope: "personal",
    serviceUrl: "http://127.0.0.1:9",
    channelId: "msteams",
    botId: APP_ID,
    activityId: "1",
    isPrivate: false,
    ...address,
  },
  userMessage: "Hello",
  localTools: [],
  ...overrides,
});

export const createMockIdentity = (overrides = {}) => ({
  signIns: {
    getToken: async ({ user }, connection) => createJwt({ sub: user.name, aud: connection, appid: APP_ID }),
    ...overrides,
  },
  credentials: {
    getAppToken: async (scope) => createJwt({ sub: "app", aud: scope }),
    getOnBehalfOfToken: async (token, scope) =>
      createJwt({ sub: parseClaims(token).sub, via: parseClaims(token).aud, aud: scope }),
    getAgentToken: async (agent, scope) => createJwt({ sub: agent.userId, aud: scope }),
    ...overrides,
  },
});

export const createTestService = (environment, overrides = {}) =>
  createToolService(createSettings(environment), createMockIdentity(overrides));

export const invokeTool = (tool, args = {}, context = {}) =>
  tool.call(args, { signal: new AbortController().signal, onProgress() {}, ...context });

/**
 * `servers` maps a name to `{ tools, pageSize?, entry?, intercept? }`. `intercept(exchange)` returns true if it has
 * handled the request.
 */
export async function startMockServers(servers = {}) {
  const sessions = new Map();
  const httpServer = createServer(async (request, response) => {
    const { method, headers, url } = request;
    const body = method === "POST" ? parseJsonLossless(await readText(request)) : {};
    const name = url.endsWith("/mcpServers") ? "gateway" : url.split("/")[3];
    const sendJson = (status, value, overrides) => {
      response.writeHead(status, { "content-type": "application/json", ...overrides }).end(JSON.stringify(value));
      return true;
    };
    const sendResult = (result, overrides) => sendJson(200, { jsonrpc: "2.0", id: body.id, result }, overrides);
    const sendEvents = (...messages) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(messages.map((item) => `data: ${JSON.stringify({ jsonrpc: "2.0", ...item })}\n\n`).join(""));
      return true;
    };
    const exchange = {
      receivedAt: Date.now(),
      name,
      url,
      call: body.method ?? method,
      headers,
      body,
      claims: parseClaims(headers.authorization),
    };
    mocks.requests.push(exchange);
    const server = name === "gateway" ? mocks.gateway : servers[name];
    if (await server?.intercept?.({ ...exchange, response, sendJson, sendResult, sendEvents })) return;
    if (name === "gateway")
      return headers.authorization ? sendJson(200, { mcpServers: mocks.listEntries() }) : sendJson(401);
    if (!server) return sendJson(404);
    if (!/application\/json/.test(headers.accept) || !/text\/event-stream/.test(headers.accept)) return sendJson(406);
    if (body.method === "initialize") {
      const id = randomUUID();
      sessions.set(id, { subject: exchange.claims.sub });
      return sendResult({ protocolVersion: "2025-06-18", capabilities: { tools: {} } }, { "mcp-session-id": id });
    }
    const session = sessions.get(headers["mcp-session-id"]);
    if (!session) return sendJson(404);
    if (session.subject !== exchange.claims.sub) return sendJson(403);
    if (headers["mcp-protocol-version"] !== "2025-06-18") return sendJson(400);
    session.isInitialized ||= body.method === "notifications/initialized";
    if (!session.isInitialized) return sendJson(400);
    if (body.id === undefined || !body.method) return sendJson(202);
    if (body.method === "tools/list") {
      const start = Number(body.params.cursor ?? 0);
      const end = start + (server.pageSize ?? server.tools.length);
      return sendResult({
        tools: server.tools.slice(start, end),
        nextCursor: end < server.tools.length ? `${end}` : undefined,
      });
    }
    if (server.tools.some((item) => item?.name === body.params.name))
      return sendResult(createTextResult(`ran ${body.params.name}`));
    sendJson(200, { jsonrpc: "2.0", id: body.id, error: { code: -32602, message: "Unknown tool" } });
  });
  await once(httpServer.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${httpServer.address().port}`;
  const getUrl = (name) => `${origin}/agents/servers/${name}`;
  const mocks = {
    origin,
    servers,
    sessions,
    gateway: {},
    requests: [],
    getUrl,
    listEntries: () =>
      Object.entries(servers).map(([name, { entry }]) => ({ mcpServerName: name, url: getUrl(name), ...entry })),
    findRequests: (call, name) => mocks.requests.filter((item) => item.call === call && (!name || item.name === name)),
    gatewaySettings: { AGENT365_ENDPOINT: origin, BOT_OAUTH_CONNECTION: "agent365" },
    getConfiguredSettings: () => ({
      MCP_SERVERS: JSON.stringify(
        Object.entries(servers).map(([name, { auth }]) => ({ name, url: getUrl(name), auth })),
      ),
    }),
    close() {
      httpServer.close();
      httpServer.closeAllConnections();
    },
  };
  return mocks;
}
