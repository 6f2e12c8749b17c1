import type { Tool, ToolCatalog, ToolRequest, UnavailableServer } from "../agent/tools.ts";
import type { Credentials, UserTokenService } from "../domain/credentials.ts";
import { getUserKey } from "../domain/keys.ts";
import { withSpan } from "../lib/tracing.ts";
import { createToolPolicy } from "../policy/tool-policy.ts";
import type { Settings } from "../settings.ts";
import { callTool } from "./call.ts";
import { createCatalog, type ServerTools } from "./catalog.ts";
import { createConnectionPool } from "./connections.ts";
import { DEFAULT_GATEWAY_URL, type DiscoveredServer, ServerDiscovery } from "./discovery.ts";
import { createGateway } from "./gateway.ts";
import { readManifest } from "./server-list.ts";
import { loadClient } from "./session.ts";
import { createToolsetCache } from "./toolset.ts";
import { previewCall } from "./validate-arguments.ts";

export interface ToolOptions {
  /** Overrides AGENT365_ENDPOINT. */
  gatewayUrl?: string;
  /** Overrides MCP_HTTP_LOGGING: logs each request, without its headers, query or body. */
  httpLogging?: boolean;
}

export interface ToolService {
  /**
   * Returns the tools that `request.user` may use now: `request.localTools`, those of MCP_SERVERS and those of Agent
   * 365, filtered by TOOL_POLICY. A server that fails is listed in `unavailableServers`. The catalog holds the user's
   * tokens, so use it for one request only.
   *
   * `options.token` is the user's token for AGENT365_SCOPE. It replaces the token from BOT_OAUTH_CONNECTION.
   */
  addToolServersToAgent(
    request: ToolRequest,
    options?: { token?: string; toolOptions?: ToolOptions },
  ): Promise<ToolCatalog>;
  /** Starts loading the MCP SDK in the background, unless no server is configured. Calling it is optional. */
  preload(): void;
}

/**
 * Create one service per process, since it holds every user's sessions and tool lists. Makes no request. Throws a
 * `SettingsError` if the file that TOOLING_MANIFEST names is invalid.
 */
export function createToolService(
  settings: Settings,
  identity: { credentials: Credentials; signIns: UserTokenService },
): ToolService {
  const { TOOLING_MANIFEST, AGENT365_ENDPOINT, MCP_SERVERS } = settings;
  const manifest = TOOLING_MANIFEST
    ? readManifest(TOOLING_MANIFEST, AGENT365_ENDPOINT ?? DEFAULT_GATEWAY_URL)
    : undefined;
  const dependencies = { settings, ...identity, manifest, gateway: createGateway(settings.BOT_APP_ID) };
  const toolsets = createToolsetCache(createToolPolicy(settings.TOOL_POLICY));
  const connectionPool = createConnectionPool(toolsets);

  async function loadServerTools(
    identityKey: string,
    pendingServer: DiscoveredServer | Promise<DiscoveredServer>,
  ): Promise<ServerTools | UnavailableServer> {
    const server = await pendingServer;
    if ("reason" in server) return server;
    const { title: serverTitle, personal, isPublic, isInternal } = server;
    const isOnGateway = server.getTurnHeaders !== undefined;
    const serverTraits = { serverTitle, personal, isPublic, isInternal, isOnGateway, host: server.url.host };
    const connection = connectionPool.getConnection(identityKey, server);
    const toolset = await connection.getToolset(server);
    if (typeof toolset === "string") return { serverTitle, reason: toolset };
    return {
      title: serverTitle,
      toolset,
      bindTool(definition) {
        const { id, name, title, description, parameters, access, alwaysAsks } = definition;
        return {
          id,
          name,
          title,
          description,
          parameters,
          access,
          alwaysAsks,
          ...serverTraits,
          preview: (args) => previewCall(definition, args),
          call: (args, context) => callTool({ server, connection }, definition, args, context),
        };
      },
    };
  }

  function wrapLocalTools(tools: readonly Tool[]): ServerTools {
    const toolsByName = new Map(tools.map((tool) => [tool.name, tool]));
    return {
      title: tools[0]?.serverTitle ?? "",
      toolset: toolsets.getForLocalTools(tools),
      bindTool: ({ name, access, alwaysAsks }) => {
        const tool = toolsByName.get(name) as Tool;
        return { ...tool, access, alwaysAsks: alwaysAsks || tool.alwaysAsks };
      },
    };
  }

  return {
    preload() {
      // The first handshake reports a failure to load.
      if (AGENT365_ENDPOINT || manifest || MCP_SERVERS.length) loadClient().catch(() => {});
    },
    addToolServersToAgent: (request, { token, toolOptions = {} } = {}) =>
      withSpan("tools.discover", {}, async (span) => {
        const { address, user, localTools } = request;
        const identityKey = [
          address.tenantId,
          getUserKey(user),
          address.agent?.instanceId,
          address.agent?.userId,
        ].join();
        const gatewayUrl = toolOptions.gatewayUrl?.replace(/\/$/, "") ?? AGENT365_ENDPOINT;
        const httpLogging = toolOptions.httpLogging ?? settings.MCP_HTTP_LOGGING;
        const discovery = new ServerDiscovery(dependencies, request, { identityKey, token, gatewayUrl, httpLogging });
        const configured = discovery.resolveConfiguredServers().map((server) => loadServerTools(identityKey, server));
        const discovered = (await discovery.resolveAgent365Servers()).map((server) =>
          loadServerTools(identityKey, server),
        );
        const outcomes = await Promise.all([...configured, ...discovered]);
        const servers = outcomes.filter((outcome) => "toolset" in outcome);
        const unavailableServers = outcomes.filter((outcome) => "reason" in outcome);
        const catalog = createCatalog(wrapLocalTools(localTools), servers, unavailableServers);
        span.setAttributes({ "agent.tools": catalog.size, "agent.servers.unavailable": unavailableServers.length });
        return catalog;
      }),
  };
}
