// One identity's session with one server: when to repeat the handshake, retry a request or back off.
import type { JsonObject } from "../lib/json.ts";
import { computeBackoffMs, retry } from "../lib/retry.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import { sleep, withAbortSignal } from "../lib/timeout.ts";
import { recordHistogram, withSpan } from "../lib/tracing.ts";
import type { RpcRequest } from "./client/index.ts";
import { getErrorCode, getErrorDetails, isTransientError, McpError, RPC_ERROR_CODES } from "./errors.ts";
import {
  type Endpoint,
  type HeaderMap,
  type RequestContext,
  type SessionHooks,
  type SessionState,
  STATELESS_VERSION,
} from "./protocol.ts";

const MAX_RETRY_AFTER_MS = 10 * SECOND;
export const MAX_COOLDOWN_MS = 10 * MINUTE;

type ClientModule = typeof import("./client/index.ts");

let clientModule: Promise<ClientModule> | undefined;

export function loadClient(): Promise<ClientModule> {
  clientModule ??= import("./client/index.ts");
  return clientModule;
}

export interface TurnEndpoint extends Endpoint {
  /** Returns the headers that are specific to the current turn and span. */
  getTurnHeaders?(): HeaderMap;
}

export interface SessionRequest extends RpcRequest {
  /** Whether the request may be sent again when its outcome is unknown. */
  isIdempotent: boolean;
}

/** Whether the server requires a new handshake, in which case it has not run the request. */
function isSessionExpired(error: unknown, { sessionId }: SessionState): boolean {
  const { httpStatus, rpcError } = getErrorDetails(error);
  // The server was replaced by one that supports another revision.
  if (httpStatus === 400 && rpcError?.code === RPC_ERROR_CODES.unsupportedVersion) return true;
  if (sessionId === undefined) return false;
  // The specification requires 404, but servers copied from the SDK's examples respond with 400.
  return httpStatus === 404 || (httpStatus === 400 && /session|not initialized/i.test(rpcError?.message ?? ""));
}

/** Records a span and a duration, in OpenTelemetry's conventions for MCP. */
function traceOperation<Result extends object>(
  { method, url, state, toolName }: { method: string; url: URL; state?: SessionState; toolName?: string },
  operation: () => Promise<Result>,
): Promise<Result> {
  const attributes = {
    "mcp.method.name": method,
    "server.address": url.hostname,
    "network.transport": "tcp",
    ...(state && { "mcp.protocol.version": state.protocolVersion }),
    ...(toolName && { "gen_ai.tool.name": toolName }),
  };
  return withSpan(toolName ? `${method} ${toolName}` : method, attributes, async (span) => {
    const startedAt = performance.now();
    let errorType: string | undefined;
    try {
      const result = await operation();
      if ("isError" in result && result.isError === true) errorType = "tool_error";
      return result;
    } catch (error) {
      errorType = getErrorCode(error);
      throw error;
    } finally {
      const outcome = errorType ? { "error.type": errorType } : {};
      const durationSeconds = (performance.now() - startedAt) / SECOND;
      span.setAttributes(outcome);
      recordHistogram("mcp.client.operation.duration", durationSeconds, { ...attributes, ...outcome });
    }
  });
}

export class Session {
  /** Set by the handshake. */
  isStateless = false;
  readonly #hooks: SessionHooks;
  #handshake: Promise<SessionState> | undefined;
  #nextRequestId = 1;
  #cooldownUntil = 0;

  constructor(hooks: SessionHooks) {
    this.#hooks = hooks;
  }

  /** A request that is not idempotent is retried only if the server certainly has not run it. */
  sendRequest(endpoint: TurnEndpoint, request: SessionRequest): Promise<JsonObject> {
    const { signal, isIdempotent } = request;
    let canRetry = false;
    const runAttempt = async (attemptNumber: number): Promise<JsonObject> => {
      canRetry = false;
      await this.#waitForCooldown(signal);
      this.#handshake ??= this.#initialize(endpoint);
      const handshake = this.#handshake;
      let state: SessionState | undefined;
      try {
        state = await (signal ? withAbortSignal(signal, handshake) : handshake);
        return await this.#sendOnce(endpoint, state, request);
      } catch (error) {
        const isExpired = state !== undefined && isSessionExpired(error, state);
        if (isExpired && this.#handshake === handshake) this.reset();
        const isThrottled = getErrorCode(error) === "throttled";
        const backoffMs = isThrottled ? computeBackoffMs(attemptNumber - 1, SECOND, MINUTE) : 0;
        const cooldownMs = Math.min(getErrorDetails(error).retryAfterMs ?? backoffMs, MAX_COOLDOWN_MS);
        this.#cooldownUntil = Math.max(this.#cooldownUntil, Date.now() + cooldownMs);
        const isRetryable = isExpired || ((isIdempotent || !state) && isTransientError(error));
        canRetry = isRetryable && attemptNumber < (isThrottled || isExpired ? 3 : 2);
        throw error;
      }
    };
    // The delay between attempts is the cooldown, which all requests of the session share.
    const delays = { initialDelayMs: 0, maxDelayMs: 0, maxRetryAfterMs: MAX_RETRY_AFTER_MS };
    return retry(runAttempt, { ...delays, isRetryable: () => canRetry, signal });
  }

  /** Terminates the session on the server in the background, ignoring errors. */
  close(endpoint: Endpoint): void {
    this.#handshake?.then(async (state) => (await loadClient()).terminateSession(endpoint, state)).catch(() => {});
    this.reset();
  }

  /** The next request starts a new session. Requests in flight finish in the old one. */
  reset(): void {
    this.#handshake = undefined;
  }

  async #waitForCooldown(signal: AbortSignal | undefined): Promise<void> {
    const retryAfterMs = this.#cooldownUntil - Date.now();
    if (retryAfterMs > MAX_RETRY_AFTER_MS) {
      throw new McpError("throttled", `Retry-After expires in ${retryAfterMs} ms`, { httpStatus: 429, retryAfterMs });
    }
    if (retryAfterMs > 0) await sleep(retryAfterMs, signal);
  }

  /** Takes no signal, because several requests may be waiting for it. */
  async #initialize(endpoint: TurnEndpoint): Promise<SessionState> {
    try {
      const { initializeSession } = await loadClient();
      const operation = { method: "initialize", url: endpoint.url };
      const state = await traceOperation(operation, () => initializeSession(this.#createContext(endpoint)));
      this.isStateless = state.protocolVersion === STATELESS_VERSION;
      return state;
    } catch (cause) {
      this.reset();
      throw new McpError("no-session", "the handshake failed", { cause });
    }
  }

  async #sendOnce(endpoint: TurnEndpoint, state: SessionState, request: RpcRequest): Promise<JsonObject> {
    const { sendRpcRequest } = await loadClient();
    const { method, params } = request;
    const toolName = typeof params.name === "string" ? params.name : undefined;
    const operation = { method, url: endpoint.url, state, toolName };
    return traceOperation(operation, () => sendRpcRequest(this.#createContext(endpoint), state, request));
  }

  #createContext({ url, httpLogging, headers, getTurnHeaders }: TurnEndpoint): RequestContext {
    const requestId = this.#nextRequestId++;
    return { url, httpLogging, headers: { ...headers, ...getTurnHeaders?.() }, requestId, hooks: this.#hooks };
  }
}
