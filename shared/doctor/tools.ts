import type { Tool, ToolCatalog, UnavailableServer } from "../agent/tools.ts";
import type { Caller } from "../domain/inbound.ts";
import { describeError } from "../lib/errors.ts";
import type { LogEntry } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import type { ToolAdapter } from "./adapters.ts";
import { type CheckResult, type Finding, failCheck, formatQuantity, passCheck, skipCheck } from "./findings.ts";
import { captureDiscoveryLog } from "./log-capture.ts";

/** The caller's id when no user is given. The token service is not queried for it. */
export const ANONYMOUS_USER_ID = "29:doctor";
const GATEWAY_TITLE = "Agent 365";

type Fixes = Record<"down" | "denied", string>;

const SERVER_FIXES: Fixes = {
  down: "Check the server's URL, that it serves MCP over Streamable HTTP, and that this network can reach it.",
  denied: "Check the server's auth in MCP_SERVERS, or the permission for its audience (docs/sign-in.md).",
};
const GATEWAY_FIXES: Fixes = {
  down: "Check AGENT365_ENDPOINT, and that this network can reach it.",
  denied: "The token must be a user's, unexpired, for AGENT365_SCOPE. Check the connection's scopes (docs/sign-in.md).",
};

const findUnavailableServer = (catalog: ToolCatalog, title: string): UnavailableServer | undefined =>
  catalog.unavailableServers.find(({ serverTitle }) => serverTitle === title);

function diagnoseUnavailableServer(server: UnavailableServer, error: unknown, fixes: Fixes): CheckResult {
  switch (server.reason) {
    case "sign-in":
      return skipCheck(`it requires a user's token. Give --user the id of a user signed in to "${server.connection}"`);
    case "not-connected":
      return failCheck(
        "a downstream connection is missing",
        `Create the connection${server.link ? ` at ${server.link}` : ""}.`,
      );
    default:
      return failCheck(error ? describeError(error) : "the request timed out", fixes[server.reason]);
  }
}

function diagnoseServer(
  tools: readonly Tool[],
  unavailableServer: UnavailableServer | undefined,
  logEntries: readonly LogEntry[] = [],
): CheckResult {
  if (unavailableServer) {
    return diagnoseUnavailableServer(unavailableServer, logEntries.find(({ error }) => error)?.error, SERVER_FIXES);
  }
  const note = logEntries.some(({ event }) => event === "mcp.tool.dropped") ? "; malformed tools were dropped" : "";
  if (!tools.length) {
    return failCheck(`it offers no usable tool${note}`, "Check the server's tools, and TOOL_POLICY's deny patterns.");
  }
  const writeCount = tools.filter(({ access }) => access === "write").length;
  return passCheck(`${formatQuantity(tools.length, "tool")}, ${writeCount} needing approval${note}`);
}

function diagnoseGateway(settings: Settings, catalog: ToolCatalog, error: unknown, serverCount: number): CheckResult {
  if (settings.TOOLING_MANIFEST) return skipCheck("TOOLING_MANIFEST replaces it");
  if (!settings.AGENT365_ENDPOINT) return skipCheck("AGENT365_ENDPOINT is not set");
  const unavailableGateway = findUnavailableServer(catalog, GATEWAY_TITLE);
  if (unavailableGateway) return diagnoseUnavailableServer(unavailableGateway, error, GATEWAY_FIXES);
  if (settings.BOT_OAUTH_CONNECTION || settings.getSetting("BEARER_TOKEN")) {
    return passCheck(`it lists ${formatQuantity(serverCount, "server")} for this user`);
  }
  if (settings.AGENT365_IDENTITY) {
    return skipCheck("an agent identity is known only from its messages. Set BEARER_TOKEN");
  }
  return failCheck("no user can sign in to it, so it is never queried", "Set BOT_OAUTH_CONNECTION (docs/sign-in.md).");
}

/** Discovers tools once, as a turn does, and calls none of them. Rejects if `TOOLING_MANIFEST` is invalid. */
export async function checkTools(
  adapter: ToolAdapter,
  settings: Settings,
  caller: Caller,
  localTools: readonly Tool[],
): Promise<{ findings: Finding[]; catalog: ToolCatalog }> {
  const userTokenService =
    caller.user.id === ANONYMOUS_USER_ID
      ? { ...adapter.userTokenService, getToken: async () => undefined }
      : adapter.userTokenService;
  const request = { ...caller, userMessage: "Connection check", localTools };
  const gatewayToken = settings.getSetting("BEARER_TOKEN")?.replace(/^Bearer +/i, "");
  const configuredTitles = new Map(settings.MCP_SERVERS.map(({ name, title = name }) => [name, title]));
  const { result: catalog, ...discoveryLog } = await captureDiscoveryLog(
    () => adapter.discoverTools(request, userTokenService, gatewayToken),
    (serverName) => configuredTitles.get(serverName) ?? adapter.getServerTitle(serverName),
  );

  const remoteTools = catalog.listTools().filter(({ id }) => !id.startsWith("local/"));
  const serverTitles = new Set([
    ...configuredTitles.values(),
    ...[...remoteTools, ...catalog.unavailableServers].map(({ serverTitle }) => serverTitle),
  ]);
  if (!configuredTitles.has(GATEWAY_TITLE)) serverTitles.delete(GATEWAY_TITLE);

  const gatewayServerCount = serverTitles.size - configuredTitles.size;
  const gatewayResult = diagnoseGateway(settings, catalog, discoveryLog.gatewayError, gatewayServerCount);
  const serverFindings = serverTitles.values().map((title) => ({
    hop: `MCP server "${title}"`,
    ...diagnoseServer(
      remoteTools.filter(({ serverTitle }) => serverTitle === title),
      findUnavailableServer(catalog, title),
      discoveryLog.entriesByServer.get(title),
    ),
  }));
  return { findings: [{ hop: "Agent 365 gateway", ...gatewayResult }, ...serverFindings], catalog };
}
