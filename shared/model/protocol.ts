// What the Responses API and the Chat Completions API have in common.
import type { APIPromise, OpenAI } from "openai";
import * as z from "zod";
import type { CompletionRequest, StepRequest, StepResult } from "../agent/model.ts";
import type { ContentPart } from "../domain/messages.ts";
import type { Usage } from "../domain/usage.ts";
import type { Settings } from "../settings.ts";

export type ReasoningEffort = NonNullable<Settings["MODEL_REASONING_EFFORT"]>;

/** A change to the default request, which a deployment has required by rejecting a request without it. */
export type Adaptation =
  | "omit-cache-breakpoints"
  | "omit-cache-key"
  | "omit-reasoning"
  | "add-message-type"
  | "add-reasoning-content"
  | "add-thought-signature";

export interface ModelOptions {
  model: string;
  maxTokens: number;
  effort: ReasoningEffort | undefined;
  /** Identifies the deployment on its reasoning. If undefined, reasoning is neither requested nor sent. */
  reasoningOwnerId: string | undefined;
  adaptations: ReadonlySet<Adaptation>;
}

const optionalString = z.coerce.string().nullish().catch(undefined);

/** Normalizes a nested, flat or string-valued error, from a response body or a stream event. */
export const serviceErrorSchema = z.preprocess(
  (body) => {
    const error = (body as { error?: unknown } | undefined)?.error ?? body;
    return typeof error === "object" && error ? error : { message: error };
  },
  z
    .looseObject({ code: optionalString, type: optionalString, param: optionalString, message: optionalString })
    .catch({}),
);

export type ServiceError = z.infer<typeof serviceErrorSchema>;

export interface ErrorResponse {
  error: ServiceError;
  /** Undefined for an error inside a response with status 200. */
  status?: number;
  retryAfterMs?: number;
  /** Those of a failed response, in addition to any in `error`. */
  filterCategories?: string[];
}

/** Undefined if the response ended without a final status. */
export type ParsedResponse = StepResult | ErrorResponse | undefined;

export interface StreamAccumulator {
  /** Takes the `data` and `event` fields of one server-sent event. Returns true if no later event is needed. */
  addEvent(data: string, eventName: string | null): boolean;
  getResponse(): ParsedResponse;
}

export interface ModelProtocol<Params extends object = object> {
  /** Bytes that occur in the last event of a successful stream. */
  finalEventMarker: Buffer;
  buildStepParams(request: StepRequest, options: ModelOptions): Params;
  buildCompletionParams(request: CompletionRequest, options: ModelOptions): Params;
  sendRequest(client: OpenAI, params: Params, options: OpenAI.RequestOptions): APIPromise<unknown>;
  /** `onText` can receive an empty `delta`. */
  createAccumulator(onText: (delta: string) => void, options: ModelOptions): StreamAccumulator;
  parseCompletion(body: unknown): ParsedResponse;
}

const tokenCount = z.number().nullish();

/** `input_tokens_details` or `prompt_tokens_details`. */
export const inputDetailsSchema = z.object({ cached_tokens: tokenCount, cache_write_tokens: tokenCount }).nullish();

export function buildUsage(input = 0, output = 0, details?: z.infer<typeof inputDetailsSchema>): Usage {
  const { cached_tokens, cache_write_tokens } = details ?? {};
  return {
    input,
    cachedInput: cached_tokens ?? 0,
    output,
    ...(cache_write_tokens && { cacheWrite: cache_write_tokens }),
  };
}

/** Joins text-only `parts` into a string, which is shorter and is the only form that some servers accept. */
export function buildContent<Item>(
  parts: readonly ContentPart[],
  toItem: (part: ContentPart) => Item,
): string | Item[] {
  return parts.every((part) => part.type === "text") ? parts.map(({ text }) => text).join("\n\n") : parts.map(toItem);
}
