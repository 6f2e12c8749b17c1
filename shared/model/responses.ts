// The Responses API, with `store: false`. Encrypted reasoning is kept in each message's `providerState`.
import type {
  ResponseCreateParams,
  ResponseCreateParamsNonStreaming,
  ResponseCreateParamsStreaming,
  ResponseInputFile,
  ResponseInputImage,
  ResponseInputItem,
  ResponseInputText,
  ResponseStreamEvent,
} from "openai/resources/responses/responses";
import * as z from "zod";
import type { StepRequest } from "../agent/model.ts";
import type { AssistantMessage, ContentPart, Message, ToolCall } from "../domain/messages.ts";
import { parseJson } from "../lib/json.ts";
import { findFilteredCategories } from "./content-filter.ts";
import { joinMessages, MessageJoiner } from "./message-joiner.ts";
import {
  buildContent,
  buildUsage,
  inputDetailsSchema,
  type ModelOptions,
  type ModelProtocol,
  type ParsedResponse,
  serviceErrorSchema,
} from "./protocol.ts";
import { createDataUrl } from "./request-body.ts";

const outputItemSchema = z.looseObject({
  type: z.string(),
  call_id: z.string().optional(),
  name: z.string().optional(),
  arguments: z.string().optional(),
  content: z.array(z.looseObject({ text: z.string().optional(), refusal: z.string().optional() })).nullish(),
  phase: z.string().nullish(),
});

const responseSchema = z.object({
  status: z.enum(["completed", "incomplete", "failed"]),
  incomplete_details: z.object({ reason: z.string().nullish() }).nullish(),
  error: z.unknown().optional(),
  output: z.array(outputItemSchema).nullish(),
  usage: z
    .object({
      input_tokens: z.number(),
      output_tokens: z.number(),
      input_tokens_details: inputDetailsSchema,
    })
    .nullish()
    .catch(undefined),
});

/** A stored format. `by` identifies the only deployment that can decrypt the reasoning in `items`. */
const providerStateSchema = z.object({ by: z.string().optional(), items: z.array(outputItemSchema) });

type OutputItem = z.infer<typeof outputItemSchema>;

const extractToolCalls = (items: readonly OutputItem[]): ToolCall[] =>
  items.flatMap(({ type, call_id: id, name, arguments: args }) =>
    type === "function_call" && id && name ? [{ id, name, arguments: args ?? "" }] : [],
  );

const extractText = (items: readonly OutputItem[]): string =>
  joinMessages(
    items
      .filter(({ type }) => type === "message")
      .map(({ content }) => content?.map((part) => part.text ?? part.refusal).join("") ?? ""),
  );

function toInputPart(part: ContentPart): ResponseInputText | ResponseInputImage | ResponseInputFile {
  if (part.type === "text") return { type: "input_text", text: part.text };
  if (part.type === "image") return { type: "input_image", image_url: createDataUrl(part), detail: "auto" };
  return { type: "input_file", filename: part.name, file_data: createDataUrl(part) };
}

function toAssistantItems(
  { text, calls, providerState }: AssistantMessage,
  { reasoningOwnerId, adaptations }: ModelOptions,
): ResponseInputItem[] {
  const { by, items = [] } = (providerState !== undefined && providerStateSchema.safeParse(providerState).data) || {};
  // The service rejects a reasoning item without the items that followed it.
  if (by && by === reasoningOwnerId && JSON.stringify(extractToolCalls(items)) === JSON.stringify(calls)) {
    return items as unknown as ResponseInputItem[];
  }
  const phase = items.findLast((item) => item.phase)?.phase as "commentary" | "final_answer" | undefined;
  const type = adaptations.has("add-message-type") ? ("message" as const) : undefined;
  return [
    ...(text ? [{ type, role: "assistant" as const, content: text, phase }] : []),
    ...calls.map(({ id, ...call }) => ({ type: "function_call" as const, call_id: id, ...call })),
  ];
}

function toInputItems(message: Message, options: ModelOptions): ResponseInputItem[] {
  if (message.role === "assistant") return toAssistantItems(message, options);
  if (message.role === "user") return [{ role: "user", content: buildContent(message.parts, toInputPart) }];
  const output = buildContent([{ type: "text", text: message.text }, ...(message.images ?? [])], toInputPart);
  return [{ type: "function_call_output", call_id: message.callId, output }];
}

/** The key only routes requests, so a collision is harmless. */
const CACHE_KEY_LENGTH = 12;
/** With the instructions, these are the three explicit breakpoints that one request can write. */
const HISTORY_BREAKPOINT_COUNT = 2;

function addCacheBreakpoint(item: ResponseInputItem): ResponseInputItem {
  const { role, content } = item as { role: "developer" | "user"; content: string | ResponseInputText[] };
  const parts = typeof content === "string" ? [{ type: "input_text" as const, text: content }] : content;
  const lastPart = { ...(parts.at(-1) as ResponseInputText), prompt_cache_breakpoint: { mode: "explicit" as const } };
  return { role, content: parts.with(-1, lastPart) };
}

/**
 * The implicit breakpoint follows the latest message, whose `<context>` block the next turn's history lacks. A turn's
 * first step therefore marks the history's last two user messages: it reads the prefix that the previous turn wrote at
 * one, and writes a longer prefix at the other. Later steps extend the first, so the implicit breakpoint serves them.
 */
function buildPrompt(
  { instructions, messages }: StepRequest,
  options: ModelOptions,
): Pick<ResponseCreateParams, "instructions" | "input"> {
  const items = messages.flatMap((message) => toInputItems(message, options));
  if (options.adaptations.has("omit-cache-breakpoints")) return { instructions, input: items };
  // The `instructions` parameter cannot have a breakpoint.
  const developerItem = { role: "developer" as const, content: instructions };
  const input = [developerItem, ...items];
  if (messages.at(-1)?.role !== "user") return { input };
  const userItems = items.filter((item) => "role" in item && item.role === "user");
  const markedItems = [developerItem, ...userItems.slice(-HISTORY_BREAKPOINT_COUNT - 1, -1)];
  return { input: input.map((item) => (markedItems.includes(item) ? addCacheBreakpoint(item) : item)) };
}

function parseResponse(
  body: unknown,
  streamedItems: readonly OutputItem[] = [],
  reasoningOwnerId?: string,
): ParsedResponse {
  const { status, incomplete_details, error, output, usage } = responseSchema.safeParse(body).data ?? {};
  if (!status) return undefined;
  const filterCategories = status === "completed" ? undefined : findFilteredCategories(body);
  if (status === "failed") return { error: serviceErrorSchema.parse(error), filterCategories };
  const items = streamedItems.length ? streamedItems : (output ?? []);
  const message: AssistantMessage = { role: "assistant", text: extractText(items), calls: [] };
  if (status === "completed") {
    message.calls = extractToolCalls(items);
    const reasoning = items.filter(({ type }) => type === "reasoning");
    const isReplayable = reasoning.every((item) => item.encrypted_content) && items.at(-1)?.type !== "reasoning";
    if (reasoning.length || items.some(({ phase }) => phase)) {
      message.providerState = { ...(isReplayable && reasoningOwnerId && { by: reasoningOwnerId }), items };
    }
  }
  const incompleteReason = incomplete_details?.reason === "content_filter" ? "filtered" : "length";
  return {
    message,
    finishReason: status === "completed" ? "complete" : incompleteReason,
    filterCategories,
    usage: buildUsage(usage?.input_tokens, usage?.output_tokens, usage?.input_tokens_details),
  };
}

/** Other events duplicate these or echo the whole request, so they are not parsed. */
const HANDLED_EVENTS = new Set<string>([
  "response.output_text.delta",
  "response.refusal.delta",
  "response.output_item.done",
  "response.completed",
  "response.incomplete",
  "response.failed",
  "error",
] satisfies ResponseStreamEvent["type"][]);

const buildCommonParams = ({
  model,
  maxTokens,
  effort,
}: ModelOptions): Omit<ResponseCreateParamsNonStreaming, "stream"> => ({
  model,
  store: false,
  max_output_tokens: maxTokens,
  reasoning: effort && { effort },
});

export const responsesProtocol: ModelProtocol<ResponseCreateParams> = {
  finalEventMarker: Buffer.from("response.completed"),

  sendRequest: (client, params, options) => client.responses.create(params, options),

  buildStepParams: (request, options): ResponseCreateParamsStreaming => ({
    ...buildCommonParams(options),
    stream: true,
    ...buildPrompt(request, options),
    include: options.reasoningOwnerId ? ["reasoning.encrypted_content"] : undefined,
    prompt_cache_key: options.adaptations.has("omit-cache-key")
      ? undefined
      : request.cacheKey.slice(0, CACHE_KEY_LENGTH),
    ...(request.tools.length > 0 && {
      tools: request.tools.map(({ name, description, parameters }) => ({
        type: "function",
        name,
        description,
        parameters,
        strict: false,
      })),
      // "auto" is the default.
      tool_choice: request.toolChoice === "auto" ? undefined : request.toolChoice,
    }),
  }),

  buildCompletionParams: ({ instructions, input, schema }, options): ResponseCreateParamsNonStreaming => ({
    ...buildCommonParams(options),
    instructions,
    input,
    text: schema && { format: { type: "json_schema", strict: true, ...schema } },
  }),

  parseCompletion: (body) => parseResponse(body),

  createAccumulator(onText, { reasoningOwnerId }) {
    const items: OutputItem[] = [];
    let lastOutputIndex: number | undefined;
    let response: ParsedResponse;
    const joiner = new MessageJoiner();
    return {
      getResponse: () => response,
      addEvent(data, eventName) {
        if (eventName && eventName !== "message" && !HANDLED_EVENTS.has(eventName)) return false;
        if (data === "[DONE]") return true;
        const event = parseJson(data) as ResponseStreamEvent | undefined;
        // A malformed event cannot be skipped without losing text.
        if (!event) return true;
        switch (event.type) {
          case "response.output_text.delta":
          case "response.refusal.delta":
            if (!event.delta) return false;
            if (lastOutputIndex !== event.output_index) onText(joiner.endMessage());
            onText(joiner.push(event.delta));
            lastOutputIndex = event.output_index;
            return false;
          case "response.output_item.done": {
            const item = outputItemSchema.safeParse(event.item).data;
            if (item) items.push(item);
            return false;
          }
          case "response.completed":
          case "response.incomplete":
          case "response.failed":
            // The withheld text of an unfinished message is only the start of a repetition.
            if (event.type === "response.completed") onText(joiner.endMessage());
            response = parseResponse(
              { ...event.response, status: event.type.slice("response.".length) },
              items,
              reasoningOwnerId,
            );
            // Azure can send the reason for `response.failed` in a following `error` event.
            return event.type !== "response.failed";
          default:
            if (event.type !== "error" && !("error" in event)) return false;
            response = { error: serviceErrorSchema.parse(event), filterCategories: response?.filterCategories };
            return true;
        }
      },
    };
  },
};
