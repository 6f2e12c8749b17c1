// Resolves the servers that one turn may use, and the token for each: those of MCP_SERVERS, then those of Agent 365.
import type { ToolRequest, UnavailableServer } from "../agent/tools.ts";
import type { Credentials, UserTokenService } from "../domain/credentials.ts";
import { log } from "../lib/log.ts";
import { isLoopbackUrl } from "../lib/url.ts";
import type { McpServerSetting, Settings } from "../settings.ts";
import { buildThreatDetectionHeaders } from "./agent365-headers.ts";
import { getDedicatedScope, validateAudience } from "./audience.ts";
import { getAccountId } from "./claims.ts";
import type { ResolvedServer } from "./connections.ts";
import { getUnavailableReason, McpError } from "./errors.ts";
import type { Gateway } from "./gateway.ts";
import { getServerTitle } from "./names.ts";
import type { ServerEntry, ServerList } from "./server-list.ts";

export const DEFAULT_GATEWAY_URL = "https://agent365.svc.cloud.microsoft";
const GATEWAY_TITLE = "Agent 365";

export interface DiscoveryDependencies {
  settings: Settings;
  credentials: Credentials;
  signIns: UserTokenService;
  gateway: Gateway;
  manifest?: ServerList;
}

export interface DiscoveryOptions {
  /** Identifies the user, and the agent identity that they addressed. */
  identityKey: string;
  /** A shared-scope token that the caller supplies. */
  token?: string;
  gatewayUrl?: string;
  httpLogging: boolean;
}

export type DiscoveredServer = ResolvedServer | UnavailableServer;

type Authorization = { token?: string; personal: boolean } | UnavailableServer;

export class ServerDiscovery {
  readonly #dependencies: DiscoveryDependencies;
  readonly #request: ToolRequest;
  readonly #options: DiscoveryOptions;
  readonly #gatewayUrl: URL;
  /** One request for each OAuth connection or scope, however many servers need its token. */
  readonly #tokens = new Map<string, Promise<string | undefined>>();
  readonly #accountIdsByToken = new Map<string, string>();

  constructor(dependencies: DiscoveryDependencies, request: ToolRequest, options: DiscoveryOptions) {
    this.#dependencies = dependencies;
    this.#request = request;
    this.#options = options;
    this.#gatewayUrl = new URL(options.gatewayUrl ?? DEFAULT_GATEWAY_URL);
  }

  resolveConfiguredServers(): Promise<DiscoveredServer>[] {
    const { settings } = this.#dependencies;
    return settings.MCP_SERVERS.map(({ name, title = name, url, auth, ...flags }) => {
      const headers =
        auth.type === "header" ? { [auth.name.toLowerCase()]: settings.getSetting(auth.setting) ?? "" } : {};
      const authorization = this.#authorizeConfigured(auth, title);
      return this.#resolveServer({ name, title, url: new URL(url), headers }, authorization, flags);
    });
  }

  /** Returns a promise for each server, so that one slow token request delays no other server. */
  async resolveAgent365Servers(): Promise<(DiscoveredServer | Promise<DiscoveredServer>)[]> {
    const { settings, manifest } = this.#dependencies;
    try {
      const list = manifest ?? (await this.#queryGateway());
      if (!list) return [];
      if ("reason" in list) return [list];
      const usedNames = new Set(settings.MCP_SERVERS.map(({ name }) => name));
      const servers = list.entries
        .filter(({ name }) => !usedNames.has(name) && usedNames.add(name))
        .sort((a, b) => (a.name < b.name ? -1 : 1))
        .map((entry): DiscoveredServer | Promise<DiscoveredServer> => {
          const title = getServerTitle(entry.name);
          if (entry.missingConnection)
            return { serverTitle: title, reason: "not-connected", ...entry.missingConnection };
          const authorization = manifest
            ? this.#authorizeManifestEntry(entry, list, title)
            : this.#authorizeGatewayEntry(entry, list, title);
          return this.#resolveServer({ ...entry, title }, authorization);
        });
      if (list.missingConnection) {
        servers.push({ serverTitle: GATEWAY_TITLE, reason: "not-connected", ...list.missingConnection });
      }
      return servers;
    } catch (error) {
      log.warn("mcp.gateway.failed", { error });
      return [{ serverTitle: GATEWAY_TITLE, reason: getUnavailableReason(error) }];
    }
  }

  async #queryGateway(): Promise<ServerList | UnavailableServer | undefined> {
    const { settings, gateway } = this.#dependencies;
    const { identityKey, token, gatewayUrl, httpLogging } = this.#options;
    const { address } = this.#request;
    if (!gatewayUrl || !this.#hasIdentity()) return undefined;
    const request = { gatewayUrl, address, httpLogging };
    // Prefetched for the servers that have a dedicated audience.
    if (!address.agent && settings.BOT_SSO_CONNECTION) this.#getUserToken(settings.BOT_SSO_CONNECTION).catch(() => {});
    if (token) return gateway.listServers(request, token);
    const pendingToken = this.#getSharedScopeToken();
    if (address.agent) return gateway.listServers(request, (await pendingToken) ?? "");
    return (await gateway.listServersSpeculatively(request, identityKey, pendingToken)) ?? this.#requireGatewaySignIn();
  }

  /** The app's own identity does not count, because it must never act for a user. */
  #hasIdentity(): boolean {
    return Boolean(
      this.#options.token || this.#request.address.agent || this.#dependencies.settings.BOT_OAUTH_CONNECTION,
    );
  }

  #requireGatewaySignIn(): UnavailableServer {
    const connection = this.#dependencies.settings.BOT_OAUTH_CONNECTION ?? "";
    return { serverTitle: GATEWAY_TITLE, reason: "sign-in", connection, required: true };
  }

  #memoizeToken(key: string, fetchToken: () => Promise<string | undefined>): Promise<string | undefined> {
    const token = this.#tokens.get(key) ?? fetchToken();
    this.#tokens.set(key, token);
    return token;
  }

  #getUserToken(connection: string): Promise<string | undefined> {
    const { address, user } = this.#request;
    const { signIns } = this.#dependencies;
    return this.#memoizeToken(`connection ${connection}`, () => signIns.getToken({ address, user }, connection));
  }

  async #getSharedScopeToken(): Promise<string | undefined> {
    const { settings, credentials } = this.#dependencies;
    const { agent } = this.#request.address;
    if (this.#options.token) return this.#options.token;
    if (agent) return this.#memoizeToken("shared", () => credentials.getAgentToken(agent, settings.AGENT365_SCOPE));
    return this.#getUserToken(settings.BOT_OAUTH_CONNECTION ?? "");
  }

  async #authorizeConfigured(auth: McpServerSetting["auth"], serverTitle: string): Promise<Authorization> {
    const { credentials } = this.#dependencies;
    if (auth.type === "app") return { token: await credentials.getAppToken(auth.scope), personal: false };
    if (auth.type !== "oauth") return { personal: false };
    if (this.#request.address.agent)
      throw new McpError("denied", "OAuth sign-in is unavailable with an agent identity");
    const { connection } = auth;
    const token = await this.#getUserToken(connection);
    return token ? { token, personal: true } : { serverTitle, reason: "sign-in", connection, required: false };
  }

  async #authorizeGatewayEntry(entry: ServerEntry, list: ServerList, serverTitle: string): Promise<Authorization> {
    const { settings, credentials } = this.#dependencies;
    const { agent } = this.#request.address;
    validateAudience(entry, list.entries, this.#gatewayUrl, settings);
    const scope = getDedicatedScope(entry, settings);
    if (!scope) {
      const token = await this.#getSharedScopeToken();
      return token ? { token, personal: !agent || Boolean(this.#options.token) } : this.#requireGatewaySignIn();
    }
    if (agent) {
      const token = await this.#memoizeToken(`scope ${scope}`, () => credentials.getAgentToken(agent, scope));
      return { token, personal: false };
    }
    const connection = settings.BOT_SSO_CONNECTION;
    if (!connection) throw new McpError("denied", "the server has a dedicated audience. Set BOT_SSO_CONNECTION");
    const userToken = await this.#getUserToken(connection);
    if (!userToken) return { serverTitle, reason: "sign-in", connection, required: false };
    const token = await this.#memoizeToken(`scope ${scope}`, () => credentials.getOnBehalfOfToken(userToken, scope));
    return { token, personal: true };
  }

  /** The `BEARER_TOKEN*` settings, which the Agent 365 CLI writes for a developer, take precedence. */
  async #authorizeManifestEntry(entry: ServerEntry, list: ServerList, serverTitle: string): Promise<Authorization> {
    const { settings } = this.#dependencies;
    const isOnGateway = entry.url.origin === this.#gatewayUrl.origin;
    const defaultToken = isOnGateway || isLoopbackUrl(entry.url) ? settings.getSetting("BEARER_TOKEN") : undefined;
    const token = settings.getSetting(`BEARER_TOKEN_${entry.name.toUpperCase()}`) ?? defaultToken;
    if (token) return { token: token.replace(/^Bearer +/i, ""), personal: true };
    const needsToken = isOnGateway || (getDedicatedScope(entry, settings) && !isLoopbackUrl(entry.url));
    return needsToken && this.#hasIdentity()
      ? this.#authorizeGatewayEntry(entry, list, serverTitle)
      : { personal: false };
  }

  async #resolveServer(
    { name, title, url, headers }: Pick<ResolvedServer, "name" | "title" | "url" | "headers">,
    pendingAuthorization: Promise<Authorization>,
    flags: Pick<McpServerSetting, "public" | "internal"> = {},
  ): Promise<DiscoveredServer> {
    try {
      const authorization = await pendingAuthorization;
      if ("reason" in authorization) return authorization;
      const { token, personal } = authorization;
      const accountId = token ? (this.#accountIdsByToken.get(token) ?? getAccountId(token)) : "";
      if (token) this.#accountIdsByToken.set(token, accountId);
      const isOnGateway = url.origin === this.#gatewayUrl.origin;
      return {
        name,
        title,
        url,
        personal,
        isPublic: flags.public ?? false,
        isInternal: flags.internal ?? isOnGateway,
        accountId,
        headers: token ? { ...headers, authorization: `Bearer ${token}` } : headers,
        httpLogging: this.#options.httpLogging,
        // These contain the user's message, which only Agent 365 may receive.
        getTurnHeaders: isOnGateway ? () => buildThreatDetectionHeaders(this.#request, token) : undefined,
      };
    } catch (error) {
      log.warn("mcp.token.failed", { server: name, error });
      return { serverTitle: title, reason: getUnavailableReason(error) };
    }
  }
}
