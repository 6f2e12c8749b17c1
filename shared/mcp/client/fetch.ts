// The `fetch` functions that the SDK's transport is given. They add what it lacks: size limits, errors that keep
// `Retry-After`, and tolerance for responses that deviate from the schema.
import type { FetchLike } from "@modelcontextprotocol/client";
import { createParser } from "eventsource-parser";
import * as z from "zod";
import { fetchWithDispatcher, HttpError, parseRetryAfterMs } from "../../lib/http.ts";
import { isJsonObject, type JsonObject, parseJson, parseJsonLossless } from "../../lib/json.ts";
import { readBody } from "../../lib/stream.ts";
import { createStatusError, McpError, type RpcError } from "../errors.ts";
import {
  type Endpoint,
  logHttpRequest,
  MAX_RESPONSE_BYTES,
  type RequestContext,
  type SessionHooks,
} from "../protocol.ts";

const LARGE_RESPONSE_BYTES = 256_000;
const MAX_ERROR_BYTES = 64_000;
const MAX_RESUMPTIONS = 100;

const rpcErrorSchema = z.object({ code: z.int().catch(0), message: z.string().catch("") });

const parseRpcError = (message: unknown): RpcError | undefined =>
  isJsonObject(message) && message.error ? rpcErrorSchema.safeParse(message.error).data : undefined;

const isRedirect = ({ status }: Response): boolean => status === 307 || status === 308;

/** Resolves with a successful response or a redirect, which the SDK follows within the origin. */
async function fetchOrThrow(
  endpoint: Endpoint,
  call: string,
  ...[url, init]: Parameters<FetchLike>
): Promise<Response> {
  const startedAt = performance.now();
  let response: Response | undefined;
  try {
    response = await fetchWithDispatcher(url, init);
  } finally {
    if (endpoint.httpLogging) logHttpRequest(new URL(url), call, response?.status, startedAt);
  }
  if (response.ok || isRedirect(response)) return response;
  const body = response.body && (await readBody(response.body, MAX_ERROR_BYTES).catch(() => undefined));
  const rpcError = parseRpcError(parseJson(String(body)));
  throw createStatusError(response.status, { rpcError, retryAfterMs: parseRetryAfterMs(response.headers) });
}

/** The SDK would read the body to its end, however long it is. */
function discardBody({ body, status, headers }: Response): Response {
  body?.cancel().catch(() => {});
  return new Response(null, { status, headers });
}

/** Beyond `LARGE_RESPONSE_BYTES`, the rest of `body` stays unread until a slot is free. */
async function* throttleBody({ body }: Response, hooks: SessionHooks): AsyncGenerator<Uint8Array> {
  const finished = Promise.withResolvers<void>();
  let slot: Promise<void> | undefined;
  let byteCount = 0;
  try {
    for await (const chunk of body ?? []) {
      byteCount += chunk.length;
      if (byteCount > LARGE_RESPONSE_BYTES) {
        slot ??= hooks.acquireLargeResponseSlot(finished.promise);
        await slot;
      }
      yield chunk;
    }
  } finally {
    finished.resolve();
  }
}

/** For a message that has no JSON-RPC response: a notification, a response or a DELETE. `call` names it in the log. */
export function createOneWayFetch(endpoint: Endpoint, call: string): FetchLike {
  return async (url, init) => {
    // After `notifications/initialized` the SDK opens a standalone event stream, unless the status is 405.
    if (init?.method === "GET") return new Response(null, { status: 405 });
    return discardBody(await fetchOrThrow(endpoint, call, url, init));
  };
}

export interface RequestObserver {
  /** The SDK treats a stream error as a reason to resume, so exceeding `MAX_RESPONSE_BYTES` is reported here instead. */
  onStreamError(error: HttpError): void;
  /** Receives the request's result. The SDK, which would round its long numbers, gets an empty one. */
  onResult(result: JsonObject): void;
}

/** For the POST of one request and the GETs that resume its event stream. */
export function createRequestFetch(context: RequestContext, method: string, observer: RequestObserver): FetchLike {
  const { requestId } = context;
  const parse = method === "tools/call" ? parseJsonLossless : parseJson;
  const resumedEventIds = new Set<string>();
  let streamedByteCount = 0;

  /** Rebuilds the response to `requestId` without the null, missing or additional members that the SDK rejects. */
  function normalizeResponse(message: unknown): JsonObject | undefined {
    if (!isJsonObject(message) || "method" in message) return undefined;
    const envelope = { jsonrpc: "2.0", id: requestId };
    const hasRequestId = message.id === requestId || message.id === String(requestId);
    const error = parseRpcError(message);
    if (error && (hasRequestId || message.id == null)) return { ...envelope, error };
    if (!hasRequestId || !isJsonObject(message.result)) return undefined;
    observer.onResult(message.result);
    return { ...envelope, result: {} };
  }

  /** Also drops event names, because the SDK ignores every event that is not named `message`. */
  async function* normalizeEventStream(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    const decoder = new TextDecoder();
    const output: string[] = [];
    const parser = createParser({
      onRetry: (delayMs) => output.push(`retry: ${delayMs}\n`),
      onEvent({ id, data }) {
        const message = parse(data);
        const isFromServer = isJsonObject(message) && "method" in message;
        const normalized = isFromServer ? { ...message, jsonrpc: "2.0" } : normalizeResponse(message);
        output.push(`${id ? `id: ${id}\n` : ""}data: ${JSON.stringify(normalized) ?? ""}\n\n`);
      },
    });
    try {
      for await (const chunk of chunks) {
        streamedByteCount += chunk.length;
        if (streamedByteCount > MAX_RESPONSE_BYTES) {
          const error = new HttpError("too-large", `the event stream exceeds ${MAX_RESPONSE_BYTES} bytes`);
          return observer.onStreamError(error);
        }
        parser.feed(decoder.decode(chunk, { stream: true }));
        if (output.length) yield Buffer.from(output.splice(0).join(""));
      }
    } catch {
      // A broken connection ends the stream normally, because an errored stream discards the events in its queue.
    }
  }

  return async (url, init) => {
    const lastEventId = init?.method === "GET" ? (new Headers(init.headers).get("last-event-id") ?? "") : undefined;
    // The SDK would resume indefinitely, even if no new event arrives. Status 405 makes it stop.
    if (lastEventId === "" || resumedEventIds.has(lastEventId ?? "") || resumedEventIds.size === MAX_RESUMPTIONS) {
      return new Response(null, { status: 405 });
    }
    const response = await fetchOrThrow(context, lastEventId ? "resume" : method, url, init);
    if (isRedirect(response)) return discardBody(response);
    if (lastEventId) resumedEventIds.add(lastEventId);

    const chunks = throttleBody(response, context.hooks);
    const isEventStream = lastEventId || /^text\/event-stream/i.test(response.headers.get("content-type") ?? "");
    const headers = {
      "content-type": isEventStream ? "text/event-stream" : "application/json",
      "mcp-session-id": response.headers.get("mcp-session-id") ?? "",
    };
    if (isEventStream) return new Response(ReadableStream.from(normalizeEventStream(chunks)), { headers });

    const text = new TextDecoder().decode(await readBody(chunks, MAX_RESPONSE_BYTES));
    const message = normalizeResponse(parse(text));
    if (!message) throw new McpError("malformed", `the body is not a JSON-RPC response to request ${requestId}`);
    // Overriding `json` saves creating and reading a body stream.
    return Object.assign(new Response(null, { headers }), { json: async () => message });
  };
}
