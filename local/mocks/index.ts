// Mocks of every external service that the bot calls, on one loopback port, for tests, benchmarks and the chat page.
// They follow Microsoft's documentation and SDK source, and have not been compared with the live services.
import type { McpServerSetting } from "../../shared/settings.ts";
import { type GatewayEntry, GatewayMock, ThreatProtectionMock } from "./agent365.ts";
import { Entra } from "./entra.ts";
import { McpMock, type McpOptions } from "./mcp.ts";
import { AzureOpenAi } from "./model/index.ts";
import { PromptShields } from "./prompt-shields.ts";
import { startMockServer } from "./server.ts";
import type { MockService } from "./service.ts";
import { MockSharePoint } from "./sharepoint.ts";
import { MockChannel } from "./teams/channel.ts";
import { ChatClient, type ChatOptions, type TeamsMocks } from "./teams/chat-client.ts";
import { MockConnector } from "./teams/connector.ts";
import { MockRoster, ROSTER_ROUTE } from "./teams/roster.ts";
import { MockTokenService } from "./teams/user-tokens.ts";
import { AGENT365_AUDIENCE, APP_ID, TENANT_ID } from "./tenant.ts";

export type { ThreatReport } from "./agent365.ts";
export {
  formatSearchResults,
  type McpMock,
  type McpOptions,
  type McpTool,
  matchRpcMethod,
  type ToolRun,
} from "./mcp.ts";
export type { ModelCall, ModelReply, Script } from "./model/call.ts";
export { createDefaultCompletion, FOLLOW_UPS, generateFromSchema } from "./model/index.ts";
export { ATTACK_PROMPT } from "./prompt-shields.ts";
export { type InjectedFault, MockHttpError, type MockRequest } from "./service.ts";
export { type BotMessage, type Card, getCardButtons, getCardElements, getCardText } from "./teams/bot-message.ts";
export type { Activity, BotResponse } from "./teams/channel.ts";
export { ChatClient, type ChatOptions, type ChatScope, type MessageOptions } from "./teams/chat-client.ts";
export type { Attachment } from "./teams/connector.ts";
export { type MessageChange, MockConversations } from "./teams/conversations.ts";
export { type MessageMatcher, TestChat, type TestChatDependencies } from "./teams/test-chat.ts";
export { CONNECTIONS } from "./teams/user-tokens.ts";
export * from "./tenant.ts";
export { TokenSigner } from "./token-signer.ts";
export { type Barrier, createBarrier, waitUntil } from "./wait.ts";

export interface MockOptions {
  /** A delay before every request is handled. */
  latencyMs?: number;
  /** The maximum length of each list of recorded requests, calls and reports. Unlimited by default. */
  maxRecords?: number;
  /** Whether `settings` enables Agent 365: the gateway, sign-in and threat reports. */
  agent365?: boolean;
  /** Whether `settings` enables Prompt Shields. */
  shield?: boolean;
}

type ServerEntry = Partial<Pick<McpServerSetting, "title" | "auth" | "public" | "internal">>;

export interface Mocks extends TeamsMocks {
  origin: string;
  /** The bot's environment variables, except for storage. `MCP_SERVERS` lists the servers mounted so far. */
  readonly settings: Record<string, string>;
  entra: Entra;
  roster: MockRoster;
  sharePoint: MockSharePoint;
  model: AzureOpenAi;
  gateway: GatewayMock;
  threatProtection: ThreatProtectionMock;
  shield: PromptShields;
  /** Adds an MCP server to `MCP_SERVERS`, replacing any server named `name`. */
  mountMcpServer(name: string, options: McpOptions & ServerEntry): McpMock;
  /** Adds an MCP server to the gateway's list. Without `audience`, it accepts the shared Agent 365 token. */
  mountGatewayServer(name: string, options: McpOptions & Partial<GatewayEntry>): McpMock;
  createChat(options: ChatOptions): ChatClient;
  /** Resets faults, recorded requests, scripts and connector rules. Keeps servers, sign-ins and messages. */
  reset(): void;
  close(): Promise<void>;
}

export async function startMocks(options: MockOptions = {}): Promise<Mocks> {
  const routes: [prefix: string | RegExp, service: MockService][] = [];
  const servers = new Map<string, McpMock>();
  const { origin, close } = await startMockServer(
    (path) =>
      servers.get(path) ??
      routes.find(([prefix]) => (typeof prefix === "string" ? path.startsWith(prefix) : prefix.test(path)))?.[1],
    options.latencyMs ?? 0,
  );
  const context = { origin, maxRecords: options.maxRecords ?? Number.POSITIVE_INFINITY };
  const entra = new Entra(context);
  const channel = new MockChannel(context, entra);
  const connector = new MockConnector(context, entra);
  const roster = new MockRoster(context, entra);
  const sharePoint = new MockSharePoint(context, entra);
  const userTokens = new MockTokenService(context, entra);
  const model = new AzureOpenAi(context, entra);
  const gateway = new GatewayMock(context, entra);
  const threatProtection = new ThreatProtectionMock(context);
  const shield = new PromptShields(context, entra);
  const teams = { channel, connector, userTokens };
  routes.push(
    ["/v1/.well-known/", channel],
    [ROSTER_ROUTE, roster],
    [/^\/(sharepoint|graph)\//, sharePoint],
    ["/connector/", connector],
    ["/files/", connector],
    ["/tokens/", userTokens],
    ["/openai/", model],
    ["/agents/real-time-threat-protection/", threatProtection],
    ["/agents/", gateway],
    ["/contentsafety/", shield],
    ["/", entra],
  );

  // Generates the RSA keys now, so that the first request is not delayed by them.
  await Promise.all([entra.signer.getPublicKey(), channel.createToken()]);

  const serverEntries = new Map<string, ServerEntry & { name: string; url: string }>();
  function addMcpMock(pathPrefix: string, name: string, mcpOptions: McpOptions): McpMock {
    const path = `${pathPrefix}/${encodeURIComponent(name)}`;
    const server = new McpMock(context, entra, path, mcpOptions);
    servers.set(path, server);
    return server;
  }

  return {
    ...{ origin, ...teams, entra, roster, sharePoint, model, gateway, threatProtection, shield, close },
    get settings() {
      return {
        BOT_APP_ID: APP_ID,
        BOT_TENANT_ID: TENANT_ID,
        MCP_SERVERS: JSON.stringify([...serverEntries.values()]),
        ...entra.settings,
        ...channel.settings,
        ...connector.settings,
        ...sharePoint.settings,
        ...userTokens.settings,
        ...model.settings,
        ...(options.agent365 && gateway.settings),
        ...(options.shield && shield.settings),
      };
    },
    mountMcpServer(name, { title, auth, public: isPublic, internal, ...mcpOptions }) {
      const server = addMcpMock("/mcp", name, mcpOptions);
      serverEntries.set(name, { name, title, url: server.url, auth, public: isPublic, internal });
      return server;
    },
    mountGatewayServer(
      name,
      { audience, scope, users, connectivityStatus = "Ready", missingConnectionsUrl, ...mcpOptions },
    ) {
      const server = addMcpMock("/agents/servers", name, { ...mcpOptions, audience: audience ?? AGENT365_AUDIENCE });
      const entry = { audience, scope, users, connectivityStatus, missingConnectionsUrl };
      gateway.entries.set(name, { mcpServerName: name, url: server.url, ...entry });
      return server;
    },
    createChat: (chatOptions) => new ChatClient(teams, chatOptions),
    reset() {
      for (const [, service] of [...routes, ...servers]) service.reset();
    },
  };
}
