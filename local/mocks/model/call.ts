// A model call and its scripted reply, independent of the API that carries them.
import { MockHttpError } from "../service.ts";

export type JsonSchema = Record<string, unknown>;

export interface PlainMessage {
  role: "user" | "assistant" | "tool";
  text: string;
  media: { kind: "image" | "file"; name?: string; dataUrl: string }[];
  calls: { id: string; name: string; arguments: string }[];
  /** For a tool message, the id of its call. */
  callId?: string;
}

export interface Prompt {
  deployment: string;
  stream: boolean;
  /** All system and developer text. */
  instructions: string;
  messages: PlainMessage[];
  tools: { name: string; description: string; parameters: JsonSchema; strict: boolean }[];
  toolChoice: unknown;
  /** For structured output. */
  schema: { name: string; schema: JsonSchema; strict?: boolean | null } | undefined;
}

/**
 * The model behind a deployment. `gpt-legacy` predates cache breakpoints. On Chat Completions, `gemini` signs its tool
 * calls and `deepseek` returns `reasoning_content`, and each requires that back.
 */
export type ModelFamily = "gpt" | "gpt-legacy" | "gemini" | "deepseek";

export interface ModelCall extends Prompt {
  family: ModelFamily;
  api: "responses" | "chat";
  /** The text of the last user message. */
  question: string;
  /** The tool results after that message. */
  toolResults: string[];
  /** Returns the name of the first tool whose name contains `substring`, or else whose description does. */
  findToolName(substring: string): string | undefined;
  /** The unmodified request body. */
  body: Record<string, unknown>;
  byteCount: number;
  receivedAt: number;
  /** Aborts when the client disconnects. */
  signal: AbortSignal;
}

export interface ModelReply {
  /** Each item of an iterable is streamed as one delta. */
  text?: string | AsyncIterable<string>;
  /** String `arguments` are sent unchanged, even if they are not JSON. */
  calls?: { name: string; arguments?: object | string }[];
  stopReason?: "length" | "filtered";
  /** After the text, the stream disconnects, stalls, ends without a final event, or sends an error event. */
  fault?: "break" | "stall" | "end" | "error" | "throttled";
  /** Responds with this HTTP error instead of a reply. */
  rejectWith?: keyof typeof HTTP_ERRORS;
  firstTokenMs?: number;
  /** The delay per token, which is four characters of a string `text`. */
  tokenMs?: number;
  /** By default, estimated from the lengths of the request and the reply. */
  usage?: Usage;
}

export interface Usage {
  input: number;
  output: number;
  cached?: number;
  cacheWrite?: number;
}

export type Script = (call: ModelCall) => ModelReply | string | Promise<ModelReply | string>;

/** A reply that is being streamed. `getUsage` is accurate after `deltas` has been consumed. */
export interface ReplyStream {
  deltas: AsyncIterable<string>;
  calls: { name: string; arguments: string }[];
  stopReason: ModelReply["stopReason"];
  /** Resolves to what follows the text. Rejects if the connection is to be closed. */
  getOutcome(): Promise<"continue" | "end" | "error" | "throttled">;
  getUsage(): Required<Usage>;
}

export interface MockProtocol {
  parseRequest(body: unknown): Prompt;
  /** Yields the stream's frames, and returns the non-streaming response body. */
  generateFrames(call: ModelCall, reply: ReplyStream): AsyncGenerator<string, object | undefined>;
}

export const createInvalidRequestError = (
  code: string,
  message: string,
  param: string | null = null,
  errorFields: object = {},
): MockHttpError =>
  new MockHttpError(400, code, message, { error: { type: "invalid_request_error", param, ...errorFields } });

export const FILTER_RESULTS = {
  hate: { filtered: false, severity: "safe" },
  violence: { filtered: true, severity: "high" },
};

/** The Responses API's report of blocked content. */
export const createContentFilters = (sourceType: "prompt" | "completion"): object[] => [
  { blocked: true, source_type: sourceType, content_filter_results: FILTER_RESULTS },
];

/** Follows status 200, whose headers are `THROTTLING_HEADERS`. */
export const THROTTLING_ERROR = {
  type: "too_many_requests",
  code: "rate_limit_exceeded",
  message: "Too many tokens per minute.",
};
export const THROTTLING_HEADERS = { "retry-after-ms": "200", "retry-after": "1" };

export const HTTP_ERRORS = {
  filtered: (api?: ModelCall["api"]): MockHttpError =>
    createInvalidRequestError(
      "content_filter",
      "The response was filtered due to the prompt triggering content management policy.",
      "prompt",
      api === "responses"
        ? { content_filters: createContentFilters("prompt") }
        : { innererror: { code: "ResponsibleAIPolicyViolation", content_filter_result: FILTER_RESULTS } },
    ),
  overflow: (): MockHttpError =>
    createInvalidRequestError(
      "context_length_exceeded",
      "Your input exceeds the context window of this model.",
      "input",
    ),
  media: (): MockHttpError =>
    createInvalidRequestError(
      "invalid_value",
      "The image data you provided does not represent a valid image.",
      "input",
    ),
  throttled: (): MockHttpError =>
    new MockHttpError(429, "429", "Requests have exceeded the token rate limit of your current pricing tier.", {
      headers: THROTTLING_HEADERS,
    }),
};
