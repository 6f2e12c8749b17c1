// The only module that loads the `openai` SDK. Import it dynamically.
import { addAbortListener } from "node:events";
import { OpenAI } from "openai/client";
import { APIConnectionError, APIError } from "openai/core/error";
import { _iterSSEMessages as decodeEvents } from "openai/core/streaming";
import { ModelError } from "../agent/model.ts";
import { type FetchOptions, fetchWithDispatcher, HttpError } from "../lib/http.ts";
import { withIdleTimeout } from "../lib/idle-timeout.ts";
import { parseJson } from "../lib/json.ts";
import { USER_AGENT } from "../lib/product.ts";
import { readBody } from "../lib/stream.ts";
import { DAY, SECOND } from "../lib/time.ts";
import { withTimeout } from "../lib/timeout.ts";
import { type ModelProtocol, type ParsedResponse, type StreamAccumulator, serviceErrorSchema } from "./protocol.ts";
import { getRetryDelayMs } from "./rate-limit.ts";
import { serializeParams } from "./request-body.ts";

export interface ClientRequest {
  params: object;
  /** If undefined, no `Authorization` header is sent. */
  token: string | undefined;
  signal: AbortSignal;
}

/** An error status or error event is a result. Both methods reject on a connection error, a timeout or an abort. */
export interface ModelClient {
  /** While `canBatch()` is true, events reach `accumulator` in batches. The final event is never delayed. */
  streamResponse(
    request: ClientRequest,
    accumulator: StreamAccumulator,
    canBatch: () => boolean,
  ): Promise<ParsedResponse>;
  fetchResponse(request: ClientRequest): Promise<ParsedResponse>;
}

interface RequestState {
  controller: AbortController;
  chunkCount: number;
}

const MAX_EVENT_BYTES = 16_000_000;
const MAX_COMPLETION_BYTES = 4_000_000;
const MAX_ERROR_BYTES = 1_000_000;
/** Each read of the response stream costs far more CPU than its token, and Teams is updated only about once a second. */
const BATCH_DELAY_MS = 80;
const DRAIN_TIMEOUT_MS = 5 * SECOND;

/** The SDK buffers an error response without a size limit. */
async function fetchWithErrorLimit(input: string | URL | Request, init?: FetchOptions): Promise<Response> {
  const response = await fetchWithDispatcher(input, init);
  if (response.ok || !response.body) return response;
  return new Response(await readBody(response.body, MAX_ERROR_BYTES), response);
}

/** Sets every option that the SDK would otherwise read from an `OPENAI_*` environment variable. */
class IsolatedOpenAI extends OpenAI {
  constructor(baseURL: string) {
    super({
      baseURL,
      apiKey: "overridden by each request",
      adminAPIKey: null,
      organization: null,
      project: null,
      webhookSecret: null,
      logLevel: "off",
      maxRetries: 0,
      // `idleTimeoutMs` applies instead.
      timeout: DAY,
      fetch: fetchWithErrorLimit,
    });
    // No option stops the constructor from merging OPENAI_CUSTOM_HEADERS into this one.
    this._options.defaultHeaders = { "user-agent": USER_AGENT };
  }
}

function buildRequestOptions({ params, token }: ClientRequest, signal: AbortSignal): OpenAI.RequestOptions {
  const chunks = serializeParams(params);
  const headers = { authorization: token ? `Bearer ${token}` : null, "content-type": "application/json" };
  if (chunks.length === 1) return { signal, headers, body: chunks[0] };
  const byteCount = chunks.reduce((sum, chunk) => sum + Buffer.byteLength(chunk), 0);
  const body = chunks.values().map((chunk) => Buffer.from(chunk));
  return { signal, headers: { ...headers, "content-length": String(byteCount) }, body };
}

/** Reads the rest of a response so that its connection is reused, or closes the connection after a timeout. */
async function drainBody(reader: ReadableStreamDefaultReader): Promise<void> {
  async function readToEnd(): Promise<true> {
    while (!(await reader.read()).done);
    return true;
  }
  if (!(await withTimeout(DRAIN_TIMEOUT_MS, readToEnd()))) await reader.cancel();
}

/**
 * Passes events to `accumulator` until it needs no more, or `body` ends or fails.
 *
 * This uses the SDK's event decoder without its `Stream` class, which throws on a keep-alive event whose data is empty
 * or not JSON, parses the events that echo the whole request, and closes the connection at the final event.
 */
async function readEvents(body: ReadableStream, accumulator: StreamAccumulator, state: RequestState): Promise<void> {
  const reader: ReadableStreamDefaultReader<Uint8Array> = body.getReader();
  let eventByteCount = 0;

  function countChunk<Result extends { value?: Uint8Array }>(result: Result): Result {
    state.chunkCount++;
    eventByteCount += result.value?.length ?? 0;
    if (eventByteCount > MAX_EVENT_BYTES) throw new HttpError("too-large", `an event exceeds ${MAX_EVENT_BYTES} bytes`);
    return result;
  }

  // The iterator has no `return`, so leaving the loop does not cancel `body`. A read error counts as the end of the
  // stream, because the final status may have arrived already.
  const iterator = { next: () => reader.read().then(countChunk, () => ({ done: true })) };
  const response = { body: { [Symbol.asyncIterator]: () => iterator } } as unknown as Response;
  for await (const { data, event } of decodeEvents(response, state.controller)) {
    eventByteCount = 0;
    if (data && accumulator.addEvent(data, event)) {
      drainBody(reader).catch(() => {});
      return;
    }
  }
}

/** A request times out if no response bytes arrive for `idleTimeoutMs`. */
export function createClient(baseUrl: string, protocol: ModelProtocol, idleTimeoutMs: number): ModelClient {
  const openai = new IsolatedOpenAI(baseUrl);
  const { host } = new URL(baseUrl);

  async function sendRequest(
    request: ClientRequest,
    readResponse: (response: Response, state: RequestState) => Promise<ParsedResponse>,
    fetchOptions?: Pick<FetchOptions, "getMaxDelayMs">,
  ): Promise<ParsedResponse> {
    const { params, signal } = request;
    signal.throwIfAborted();
    const controller = new AbortController();
    const state = { controller, chunkCount: 0 };
    using _listener = addAbortListener(signal, () => controller.abort());
    try {
      const pending = protocol
        .sendRequest(openai, params, {
          ...buildRequestOptions(request, controller.signal),
          fetchOptions: fetchOptions as object,
        })
        .asResponse()
        .then(async (response) => ({ parsed: await readResponse(response, state) }));
      const getActivityCount = (): number => state.chunkCount;
      const result = await withIdleTimeout(pending, { idleTimeoutMs, totalTimeoutMs: Infinity, getActivityCount });
      signal.throwIfAborted();
      if (!result) throw new HttpError("timeout", `${host} sent no data for ${idleTimeoutMs} ms`);
      return result.parsed;
    } catch (error) {
      controller.abort();
      // The SDK's wrapper adds nothing to the `HttpError` that it contains.
      if (error instanceof APIConnectionError && error.cause) throw error.cause;
      if (!(error instanceof APIError && error.status)) throw error;
      const { status, headers } = error;
      return { error: serviceErrorSchema.parse(error.error), status, retryAfterMs: getRetryDelayMs(headers) };
    }
  }

  return {
    streamResponse: (request, accumulator, canBatch) =>
      sendRequest(
        request,
        async ({ status, headers, body }, state) => {
          if (status !== 200 || !body || /html|json/.test(headers.get("content-type") ?? "")) {
            throw new ModelError(
              "rejected",
              `${host} did not respond with an event stream. Check the model's endpoint`,
            );
          }
          await readEvents(body, accumulator, state);
          const response = accumulator.getResponse();
          // Azure can report throttling as an event, after status 200 and with the delay in those headers.
          return response && "error" in response ? { ...response, retryAfterMs: getRetryDelayMs(headers) } : response;
        },
        { getMaxDelayMs: (chunk) => (canBatch() && !chunk.includes(protocol.finalEventMarker) ? BATCH_DELAY_MS : 0) },
      ).catch((error) => {
        // Some servers keep the stream open after `finish_reason` or `response.failed`.
        const response = error instanceof HttpError ? accumulator.getResponse() : undefined;
        if (response) return response;
        throw error;
      }),

    // The SDK's own parsing has no size limit, and throws if the content type or a field such as `output` is missing.
    fetchResponse: (request) =>
      sendRequest(request, async ({ body }) => {
        const bytes = body && (await readBody(body, MAX_COMPLETION_BYTES));
        return protocol.parseCompletion(parseJson(bytes?.toString() ?? ""));
      }),
  };
}
