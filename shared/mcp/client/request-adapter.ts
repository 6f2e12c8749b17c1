// Connects a short-lived SDK `Client` to a long-lived session, through the SDK's `StreamableHTTPClientTransport`.
import {
  type FetchLike,
  type JSONRPCMessage,
  type JSONRPCRequest,
  StreamableHTTPClientTransport,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import { HttpError } from "../../lib/http.ts";
import type { JsonObject } from "../../lib/json.ts";
import { SECOND } from "../../lib/time.ts";
import { withTimeout } from "../../lib/timeout.ts";
import { getTraceparent } from "../../lib/tracing.ts";
import type { Endpoint, RequestContext, SessionState } from "../protocol.ts";
import { createOneWayFetch, createRequestFetch } from "./fetch.ts";

const ONE_WAY_TIMEOUT_MS = 30 * SECOND;
/** After its response, an event stream gets this long to end, so that its connection can be reused. */
const DRAIN_TIMEOUT_MS = SECOND;
const MAX_SERVER_REQUESTS = 20;
const RECONNECTION_OPTIONS = {
  initialReconnectionDelay: 250,
  maxReconnectionDelay: 30 * SECOND,
  reconnectionDelayGrowFactor: 1,
  maxRetries: 1,
};

const progressSchema = z.object({
  progress: z.number().catch(-1),
  total: z.number().optional().catch(undefined),
  message: z.string().optional().catch(undefined),
});

function createHttpTransport(
  { url, headers }: Endpoint,
  state: SessionState | undefined,
  fetch: FetchLike,
): StreamableHTTPClientTransport {
  return new StreamableHTTPClientTransport(url, {
    ...state,
    fetch,
    requestInit: { headers },
    reconnectionOptions: RECONNECTION_OPTIONS,
    // The SDK does not apply `maxReconnectionDelay` to the server's `retry` field.
    reconnectionScheduler(reconnect, delayMs) {
      const timer = setTimeout(reconnect, Math.min(delayMs, RECONNECTION_OPTIONS.maxReconnectionDelay));
      return () => clearTimeout(timer);
    },
  });
}

/** Runs `send` on a transport of its own, so that a cancellation outlives the request that it cancels. */
export async function sendOneWay(
  endpoint: Endpoint,
  state: SessionState | undefined,
  call: string,
  send: (transport: StreamableHTTPClientTransport) => Promise<void>,
): Promise<void> {
  const transport = createHttpTransport(endpoint, state, createOneWayFetch(endpoint, call));
  await transport.start();
  const isSent = send(transport).then(() => true);
  if (await withTimeout(ONE_WAY_TIMEOUT_MS, isSent)) return;
  await transport.close();
  throw new HttpError("timeout", `${call} timed out after ${ONE_WAY_TIMEOUT_MS} ms`);
}

/**
 * Carries one request. Every `Client` numbers its requests from 0, so the id is replaced by `context.requestId` on the
 * way out and restored on the way in. Without `state`, the request is `initialize`.
 */
export class RequestAdapter implements Transport {
  readonly hasPerRequestStream = true;
  onmessage: Transport["onmessage"];
  onclose: Transport["onclose"];
  state: SessionState | undefined;
  readonly #context: RequestContext;
  #transport: StreamableHTTPClientTransport | undefined;
  #result: JsonObject | undefined;
  #hasResponse = false;
  #serverRequestCount = 0;

  constructor(context: RequestContext, state?: SessionState) {
    this.#context = context;
    this.state = state;
  }

  /** `Client.connect` skips the handshake unless this is undefined. */
  get sessionId(): string | undefined {
    return this.state && (this.state.sessionId ?? "");
  }

  async start(): Promise<void> {}

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if ("method" in message && "id" in message) return this.#sendRequest(message, options);
    const call = "method" in message ? message.method : "response";
    const { requestId, hooks } = this.#context;
    const outbound = call === "notifications/cancelled" ? { ...message, params: { requestId } } : message;
    await sendOneWay(this.#context, this.state, call, (transport) => transport.send(outbound));
    if (call === "notifications/initialized") hooks.onResponse();
  }

  async close(): Promise<void> {
    const transport = this.#transport;
    this.#transport = undefined;
    if (!this.#hasResponse) await transport?.close();
    this.onclose?.();
  }

  /** Stays pending until the response arrives, because a rejection is the only way to fail the `Client`'s request. */
  async #sendRequest(request: JSONRPCRequest, options?: TransportSendOptions): Promise<void> {
    const { requestId } = this.#context;
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const fetch = createRequestFetch(this.#context, request.method, {
      onStreamError: reject,
      onResult: (result) => {
        this.#result ??= result;
      },
    });
    const transport = createHttpTransport(this.#context, this.state, fetch);
    this.#transport = transport;
    let drainTimer: NodeJS.Timeout | undefined;
    let isEventStream = false;

    transport.onmessage = (message) => {
      if (this.#hasResponse) return;
      this.#receive(message, request, transport.sessionId);
      if (!this.#hasResponse) return;
      if (isEventStream) drainTimer = setTimeout(() => transport.close(), DRAIN_TIMEOUT_MS).unref();
      resolve();
    };
    const onRequestStreamEnd = (): void => {
      clearTimeout(drainTimer);
      if (!this.#hasResponse) reject(new HttpError("broken", "the event stream ended before its response"));
    };

    const traceparent = getTraceparent();
    const _meta = {
      ...request.params?._meta,
      ...(request.params?._meta?.progressToken !== undefined && { progressToken: requestId }),
      ...(traceparent && { traceparent }),
    };
    const params = Object.keys(_meta).length ? { ...request.params, _meta } : request.params;
    const send = async (): Promise<void> => {
      await transport.start();
      await transport.send({ ...request, id: requestId, params }, { headers: options?.headers, onRequestStreamEnd });
      // `send` delivers a JSON response before it resolves, and the messages of an event stream afterwards.
      isEventStream = true;
    };
    await Promise.all([send(), promise]);
  }

  #receive(message: JSONRPCMessage, { id, method }: JSONRPCRequest, sessionId: string | undefined): void {
    const { requestId, hooks } = this.#context;
    if ("method" in message) {
      if ("id" in message && ++this.#serverRequestCount > MAX_SERVER_REQUESTS) return;
      if (message.method !== "notifications/progress") this.onmessage?.(message);
      else
        this.onmessage?.({ ...message, params: { ...progressSchema.parse({ ...message.params }), progressToken: id } });
      return;
    }
    if (String(message.id ?? requestId) !== String(requestId)) return;
    this.#hasResponse = true;
    if ("error" in message) {
      this.onmessage?.({ ...message, id });
      return;
    }
    hooks.onResponse();
    // The SDK requires `resultType` in the stateless revision, and `serverInfo`, which is unused, in the handshake.
    let result: JsonObject = { ...this.#result, _meta: undefined, resultType: this.#result?.resultType ?? "complete" };
    if (method === "initialize") {
      this.state = { protocolVersion: String(result.protocolVersion), sessionId };
      result = { protocolVersion: result.protocolVersion, capabilities: {}, serverInfo: { name: "", version: "" } };
    }
    this.onmessage?.({ ...message, id, result });
  }
}
