// Requests the servers that a token may use from the Agent 365 gateway. The response is never cached.
import type { Address } from "../domain/inbound.ts";
import { createCache } from "../lib/cache.ts";
import { parseRetryAfterMs } from "../lib/http.ts";
import { getResponseCount, sendWithIdleTimeout } from "../lib/idle-timeout.ts";
import { retry } from "../lib/retry.ts";
import { HOUR, SECOND } from "../lib/time.ts";
import { withSpan } from "../lib/tracing.ts";
import { buildAgentHeaders } from "./agent365-headers.ts";
import { parseClaims } from "./claims.ts";
import { createStatusError, getErrorCode, isTransientError } from "./errors.ts";
import { getText } from "./json.ts";
import { logHttpRequest } from "./protocol.ts";
import { parseGatewayResponse, type ServerList } from "./server-list.ts";

const SERVICE_NAME = "agent365-gateway";
const IDLE_TIMEOUT_MS = 4 * SECOND;
/** Applies from a timeout until the gateway's next response. */
const DEGRADED_IDLE_TIMEOUT_MS = SECOND;
const RETRY_OPTIONS = {
  isRetryable: isTransientError,
  maxAttempts: 2,
  initialDelayMs: 100,
  maxDelayMs: 100,
  maxRetryAfterMs: 2 * SECOND,
  maxElapsedMs: IDLE_TIMEOUT_MS,
};

export interface GatewayRequest {
  gatewayUrl: string;
  address: Address;
  httpLogging: boolean;
}

export interface Gateway {
  listServers(request: GatewayRequest, token: string): Promise<ServerList>;
  /**
   * Sends the request with the previous token of `identityKey` while `pendingToken` is pending, and repeats it if the
   * token has changed. Returns undefined if there is no token.
   */
  listServersSpeculatively(
    request: GatewayRequest,
    identityKey: string,
    pendingToken: Promise<string | undefined>,
  ): Promise<ServerList | undefined>;
}

export function createGateway(botAppId: string): Gateway {
  const previousTokens = createCache<string, string>({ max: 2000 });
  let responseCountAtTimeout: number | undefined;

  async function fetchServerList(
    { gatewayUrl, address, httpLogging }: GatewayRequest,
    token: string,
  ): Promise<ServerList> {
    const agentId = address.agent?.instanceId ?? getText(parseClaims(token), "appid", "azp") ?? botAppId;
    const url = new URL(`${gatewayUrl}/agents/v2/${encodeURIComponent(agentId)}/mcpServers`);
    const isDegraded = responseCountAtTimeout === getResponseCount(SERVICE_NAME);
    const startedAt = performance.now();
    const response = await sendWithIdleTimeout(SERVICE_NAME, url, {
      headers: { authorization: `Bearer ${token}`, accept: "application/json", ...buildAgentHeaders(address, token) },
      idleTimeoutMs: isDegraded ? DEGRADED_IDLE_TIMEOUT_MS : IDLE_TIMEOUT_MS,
      maxBytes: 1_000_000,
    }).catch((error) => {
      if (getErrorCode(error) === "timeout") responseCountAtTimeout = getResponseCount(SERVICE_NAME);
      throw error;
    });
    if (httpLogging) logHttpRequest(url, "discovery", response.status, startedAt);
    if (!response.ok) throw createStatusError(response.status, { retryAfterMs: parseRetryAfterMs(response.headers) });
    return parseGatewayResponse(response.json(), gatewayUrl);
  }

  const listServers: Gateway["listServers"] = (request, token) =>
    withSpan("agent365.discovery", {}, () => retry(() => fetchServerList(request, token), RETRY_OPTIONS));

  return {
    listServers,
    async listServersSpeculatively(request, identityKey, pendingToken) {
      const key = `${request.gatewayUrl} ${identityKey}`;
      const previousToken = previousTokens.get(key);
      const speculativeList = previousToken === undefined ? undefined : listServers(request, previousToken);
      speculativeList?.catch(() => {});
      const token = await pendingToken;
      if (token === previousToken) return speculativeList;
      previousTokens.delete(key);
      if (token === undefined) return undefined;
      // NaN for an opaque token.
      const ttl = Math.floor(Number(parseClaims(token).exp) * SECOND - Date.now());
      if (!(ttl <= 0)) previousTokens.set(key, token, { ttl: Math.min(ttl || HOUR, HOUR) });
      return listServers(request, token);
    },
  };
}
