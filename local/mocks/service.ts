// The base of every mock: request and response types, request recording and fault injection.
import type { IncomingHttpHeaders } from "node:http";
import * as z from "zod";
import { sleep } from "../../shared/lib/timeout.ts";
import type { Barrier } from "./wait.ts";

export interface MockRequest {
  method: string;
  path: string;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  /** From `Authorization: Bearer`. */
  token: string | undefined;
  body: string;
  json: unknown;
  /** `performance.now()` on arrival. */
  receivedAt: number;
  /** Aborts if the client disconnects before the response ends. */
  signal: AbortSignal;
  /** The response's status, once there is one. */
  status?: number;
}

export interface MockResponse {
  status: number;
  headers?: Record<string, string>;
  json?: unknown;
  /** If an iterable throws, the connection is closed before the end of the body. */
  body?: string | Uint8Array | AsyncIterable<string | Uint8Array>;
}

export interface InjectedFault extends Partial<MockResponse> {
  /** Selects the requests to affect. Defaults to all. */
  when?: (request: MockRequest) => boolean;
  /** The number of matching requests to affect. Defaults to 1; `Infinity` lasts until `clearFaults()`. */
  times?: number;
  /** With `Infinity`, there is never a response. */
  delayMs?: number;
  /** Holds the request until the barrier is released. */
  barrier?: Barrier;
  /** Closes the connection without a response. */
  dropConnection?: boolean;
  /** The mock handles the request first, so the fault affects only the response. */
  afterHandling?: boolean;
}

/** State that a caller can replace with a persistent implementation. */
export interface KeyValueStore<Value> {
  get(key: string): Value | undefined;
  set(key: string, value: Value): unknown;
}

export interface MockContext {
  origin: string;
  /** The maximum length of each list of recorded items, such as `requests`. */
  maxRecords: number;
}

/** Thrown while a mock handles a request, to send `response`. */
export class MockHttpError extends Error {
  readonly response: MockResponse;

  constructor(
    status: number,
    code: string,
    message: string,
    overrides: Partial<MockResponse> & { error?: object } = {},
  ) {
    super(`${status} ${code}: ${message}`);
    const { error, ...responseFields } = overrides;
    this.response = { status, json: { error: { code, message, ...error } }, ...responseFields };
  }
}

export function parseOrReject<T>(schema: z.ZodType<T>, value: unknown, code: string): T {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new MockHttpError(400, code, z.prettifyError(parsed.error));
  return parsed.data;
}

export const createNotFoundError = ({ method, path }: MockRequest): MockHttpError =>
  new MockHttpError(404, "NotFound", `No route for ${method} ${path}`);

/** Appends `item`, and removes the oldest item if `list` then exceeds `maxLength`. */
export function pushBounded<T>(list: T[], item: T, maxLength: number): void {
  if (list.push(item) > maxLength) list.shift();
}

const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;

/** Accepts `Infinity`. Creates no timer unless `delayMs` is positive. */
export async function sleepIfPositive(delayMs: number | undefined, signal?: AbortSignal): Promise<void> {
  if (delayMs && delayMs > 0) await sleep(Math.min(delayMs, MAX_TIMER_DELAY_MS), signal);
}

export abstract class MockService {
  readonly requests: MockRequest[] = [];
  /** The message of each `MockHttpError` that was thrown. Excludes injected faults. */
  readonly rejections: string[] = [];
  protected readonly origin: string;
  protected readonly maxRecords: number;
  #faults: InjectedFault[] = [];

  constructor({ origin, maxRecords }: MockContext) {
    this.origin = origin;
    this.maxRecords = maxRecords;
  }

  protected abstract handleRequest(request: MockRequest): MockResponse | Promise<MockResponse>;

  /** For example `{ status: 429, headers: { "retry-after": "1" } }` or `{ dropConnection: true, afterHandling: true }`. */
  injectFault(fault: InjectedFault): void {
    this.#faults.push({ times: 1, ...fault });
  }

  clearFaults(): void {
    this.#faults = [];
  }

  /** Clears the injected faults and the recorded requests. */
  reset(): void {
    this.clearFaults();
    this.requests.length = 0;
    this.rejections.length = 0;
  }

  /** Returns undefined if the connection must be closed without a response. */
  async serveRequest(request: MockRequest): Promise<MockResponse | undefined> {
    pushBounded(this.requests, request, this.maxRecords);
    const fault = this.#faults.find(({ times, when }) => times && (when?.(request) ?? true));
    if (!fault) return this.#createResponse(request);
    fault.times = (fault.times ?? 1) - 1;
    const handledResponse = fault.afterHandling ? await bufferResponse(await this.#createResponse(request)) : undefined;
    if (fault.barrier) await fault.barrier.wait();
    await sleepIfPositive(fault.delayMs, request.signal);
    if (fault.dropConnection) return undefined;
    if (fault.status === undefined) return handledResponse ?? this.#createResponse(request);
    return { json: { error: { code: "ServiceError", message: "An injected fault" } }, ...fault, status: fault.status };
  }

  async #createResponse(request: MockRequest): Promise<MockResponse> {
    try {
      return await this.handleRequest(request);
    } catch (error) {
      if (!(error instanceof MockHttpError)) throw error;
      pushBounded(this.rejections, error.message, this.maxRecords);
      return error.response;
    }
  }
}

export const isStream = (body: MockResponse["body"]): body is AsyncIterable<string | Uint8Array> =>
  typeof body === "object" && Symbol.asyncIterator in body;

/** Reads a streamed body to its end, because its side effects occur only as it is read. */
async function bufferResponse(response: MockResponse): Promise<MockResponse> {
  if (!isStream(response.body)) return response;
  const chunks: Buffer[] = [];
  for await (const chunk of response.body) chunks.push(Buffer.from(chunk));
  return { ...response, body: Buffer.concat(chunks) };
}
