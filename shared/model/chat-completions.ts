// Chat Completions, for other vendors' models and local servers. Only widely supported parameters are sent.
import { randomUUID } from "node:crypto";
import type {
  ChatCompletionChunk,
  ChatCompletionContentPart,
  ChatCompletionCreateParams,
  ChatCompletionCreateParamsNonStreaming,
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import * as z from "zod";
import type { StepResult } from "../agent/model.ts";
import type { AssistantMessage, ContentPart, Message, ToolCall } from "../domain/messages.ts";
import { isJsonObject, parseJson } from "../lib/json.ts";
import { REASONING_FIELDS, type ReasoningState, toAssistantMessage } from "./chat-reasoning.ts";
import { findFilteredCategories } from "./content-filter.ts";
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

const optionalString = z.string().nullish();

const usageSchema = z.object({
  prompt_tokens: z.number(),
  completion_tokens: z.number(),
  prompt_tokens_details: inputDetailsSchema,
});

const toolCallDeltasSchema = z.array(
  z.object({
    index: z.number().nullish(),
    id: optionalString,
    function: z.object({ name: optionalString, arguments: optionalString }).nullish(),
    extra_content: z.unknown().optional(),
  }),
);

const completionSchema = z.object({
  choices: z.array(
    z.looseObject({
      finish_reason: optionalString,
      message: z.object({ content: z.unknown().optional(), refusal: optionalString }).nullish(),
    }),
  ),
  usage: z.unknown().optional(),
});

/** `content` is a string, or an array of parts, of which those of other types, such as `thinking`, are not shown. */
function extractText(content: unknown): string {
  if (typeof content === "string") return content;
  if (Array.isArray(content)) return content.map(extractText).join("");
  if (!isJsonObject(content)) return "";
  if (content.type === "refusal") return extractText(content.refusal);
  return content.type === "text" || content.type === "output_text" ? extractText(content.text) : "";
}

function toChatContentPart(part: ContentPart): ChatCompletionContentPart {
  if (part.type === "text") return part;
  if (part.type === "image") return { type: "image_url", image_url: { url: createDataUrl(part) } };
  return { type: "file", file: { filename: part.name, file_data: createDataUrl(part) } };
}

function toChatMessage(message: Message, options: ModelOptions): ChatCompletionMessageParam {
  if (message.role === "user") return { role: "user", content: buildContent(message.parts, toChatContentPart) };
  if (message.role === "tool") return { role: "tool", tool_call_id: message.callId, content: message.text };
  return toAssistantMessage(message, options);
}

/** Tool messages cannot contain images and must be consecutive, so their images follow in one user message. */
function toChatMessages(messages: readonly Message[], options: ModelOptions): ChatCompletionMessageParam[] {
  const pendingImages: ContentPart[] = [];
  return messages.flatMap((message, index) => {
    if (message.role === "tool" && message.images?.length) {
      pendingImages.push({ type: "text", text: `Images returned by tool call ${message.callId}:` }, ...message.images);
    }
    if (!pendingImages.length || messages[index + 1]?.role === "tool") return [toChatMessage(message, options)];
    return [toChatMessage(message, options), toChatMessage({ role: "user", parts: pendingImages.splice(0) }, options)];
  });
}

const FINISH_REASONS: Record<string, StepResult["finishReason"]> = { length: "length", content_filter: "filtered" };

function buildResult(
  rawFinishReason: string | null | undefined,
  message: AssistantMessage,
  usage: unknown,
  filterCategories: string[],
): ParsedResponse {
  if (!rawFinishReason) return undefined;
  const finishReason = FINISH_REASONS[rawFinishReason] ?? "complete";
  const tokens = usageSchema.safeParse(usage).data;
  return {
    message: finishReason === "complete" ? message : { role: "assistant", text: message.text, calls: [] },
    finishReason,
    filterCategories,
    usage: buildUsage(tokens?.prompt_tokens, tokens?.completion_tokens, tokens?.prompt_tokens_details),
  };
}

const buildCommonParams = ({
  model,
  maxTokens,
  effort,
}: ModelOptions): Omit<ChatCompletionCreateParamsNonStreaming, "messages"> => ({
  model,
  max_completion_tokens: maxTokens,
  reasoning_effort: effort,
});

export const chatCompletionsProtocol: ModelProtocol<ChatCompletionCreateParams> = {
  finalEventMarker: Buffer.from("[DONE]"),

  sendRequest: (client, params, options) => client.chat.completions.create(params, options),

  buildStepParams: ({ instructions, messages, tools, toolChoice }, options): ChatCompletionCreateParamsStreaming => ({
    ...buildCommonParams(options),
    stream: true,
    stream_options: { include_usage: true },
    messages: [{ role: "system", content: instructions }, ...toChatMessages(messages, options)],
    ...(tools.length > 0 && {
      tools: tools.map(({ name, description, parameters }) => ({
        type: "function",
        function: { name, description, parameters },
      })),
      tool_choice: toolChoice,
    }),
  }),

  buildCompletionParams: ({ instructions, input, schema }, options): ChatCompletionCreateParamsNonStreaming => ({
    ...buildCommonParams(options),
    messages: [
      { role: "system", content: instructions },
      { role: "user", content: input },
    ],
    response_format: schema && { type: "json_schema", json_schema: { strict: true, ...schema } },
  }),

  parseCompletion(body) {
    const { choices, usage } = completionSchema.safeParse(body).data ?? {};
    const { finish_reason, message } = choices?.[0] ?? {};
    const text = extractText(message?.content) || extractText(message?.refusal);
    return buildResult(
      finish_reason,
      { role: "assistant", text, calls: [] },
      usage,
      findFilteredCategories(choices?.[0]),
    );
  },

  createAccumulator(onText, { reasoningOwnerId }) {
    const calls: ToolCall[] = [];
    const callsByIndex = new Map<number, ToolCall>();
    const fields: ReasoningState["fields"] = {};
    const extraContents: ReasoningState["extraContents"] = {};
    const filterCategories: string[] = [];
    let rawFinishReason: string | undefined;
    let usage: unknown;
    let errorResponse: ParsedResponse;

    function addToolCallDeltas(deltas: z.infer<typeof toolCallDeltasSchema>): void {
      for (const { index, id, function: fragment, extra_content } of deltas) {
        let call = callsByIndex.get(index ?? 0);
        // Some servers send the same `index`, or none, for every call. A new `id` then starts a new call.
        if (!call || (id && id !== call.id)) {
          call = { id: id || `call_${randomUUID().slice(0, 8)}`, name: "", arguments: "" };
          callsByIndex.set(index ?? 0, call);
          calls.push(call);
        }
        call.name ||= fragment?.name ?? "";
        call.arguments += fragment?.arguments ?? "";
        if (extra_content) extraContents[call.id] = extra_content;
      }
    }

    function buildMessage(): AssistantMessage {
      const hasReasoning = reasoningOwnerId && Object.keys({ ...fields, ...extraContents }).length > 0;
      const providerState = { by: reasoningOwnerId, fields, extraContents };
      return { role: "assistant", text: "", calls, ...(hasReasoning && { providerState }) };
    }

    return {
      getResponse: () => errorResponse ?? buildResult(rawFinishReason, buildMessage(), usage, filterCategories),
      addEvent(data) {
        const chunk = parseJson(data) as (Partial<ChatCompletionChunk> & { error?: unknown }) | undefined;
        if (!chunk) return true; // Either "[DONE]" or a malformed event, which cannot be skipped without losing text.
        if (chunk.error) {
          errorResponse = { error: serviceErrorSchema.parse(chunk) };
          return true;
        }
        usage = chunk.usage ?? usage;
        // Azure's content filter sends chunks without `choices` or `delta`, and "content_filter" can follow "stop".
        const choice = chunk.choices?.[0];
        const { delta, finish_reason } = choice ?? {};
        onText(extractText(delta?.content) || extractText(delta?.refusal));
        for (const name of REASONING_FIELDS) {
          const reasoning = (delta as Record<string, unknown> | undefined)?.[name];
          if (typeof reasoning === "string" && reasoning) fields[name] = (fields[name] ?? "") + reasoning;
        }
        if (finish_reason === "content_filter") filterCategories.push(...findFilteredCategories(choice));
        if (delta?.tool_calls) addToolCallDeltas(toolCallDeltasSchema.parse(delta.tool_calls));
        if (finish_reason && rawFinishReason !== "content_filter") rawFinishReason = finish_reason;
        return false;
      },
    };
  },
};
