// The Responses API, for a reasoning model with `store: false`.
import { randomBytes } from "node:crypto";
import * as z from "zod";
import { computeDigest } from "../../../shared/lib/text.ts";
import { MockHttpError, parseOrReject } from "../service.ts";
import {
  createContentFilters,
  createInvalidRequestError,
  type MockProtocol,
  type ModelCall,
  type PlainMessage,
  type Prompt,
  type ReplyStream,
  THROTTLING_ERROR,
} from "./call.ts";
import { contentSchema, functionToolSchema, outputFormatSchema, toPlainMessage } from "./content.ts";

const INPUT_PART_TYPES = ["input_text", "input_image", "input_file"];

const inputItemSchema = z.union([
  z.object({
    type: z.literal("message").optional(),
    role: z.enum(["system", "developer", "user", "assistant"]),
    content: contentSchema,
  }),
  z.object({ type: z.literal("function_call"), call_id: z.string().max(64), name: z.string(), arguments: z.string() }),
  z.object({ type: z.literal("function_call_output"), call_id: z.string(), output: contentSchema }),
  z.object({
    type: z.literal("reasoning"),
    id: z.string(),
    summary: z.array(z.unknown()),
    encrypted_content: z.string().nullish(),
  }),
]);

const requestSchema = z.object({
  model: z.string(),
  stream: z.boolean().default(false),
  instructions: z.string().nullish(),
  input: z.preprocess(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    z.array(inputItemSchema),
  ),
  tools: z.array(functionToolSchema.extend({ type: z.literal("function") })).default([]),
  tool_choice: z.unknown().optional(),
  text: z.object({ format: z.looseObject({ type: z.string() }).optional() }).optional(),
  max_output_tokens: z.number().min(16).nullish(),
  prompt_cache_key: z.string().max(64).optional(),
});

/** Each process is a different resource, which cannot decrypt the reasoning of another. */
const RESOURCE_KEY = crypto.randomUUID();

// Ids encode the response and the deployment, so that `checkReasoning` needs no state.
const encryptReasoning = (deployment: string, responseId: string): string =>
  computeDigest(RESOURCE_KEY, deployment, responseId);
const createCallId = (deployment: string, responseId: string, index: number): string =>
  `call_${responseId}_${encryptReasoning(deployment, responseId).slice(0, 6)}_${index}`;

function checkReasoning({ model, input }: z.infer<typeof requestSchema>): void {
  const responseIds = new Set<string>();
  for (const entry of input) {
    if (entry.type === "reasoning") {
      const responseId = entry.id.slice("rs_".length);
      if (!entry.encrypted_content) {
        throw new MockHttpError(404, "not_found", `Item with id '${entry.id}' not found. Items are not persisted.`);
      }
      if (entry.encrypted_content !== encryptReasoning(model, responseId)) {
        throw createInvalidRequestError(
          "invalid_encrypted_content",
          `The encrypted content for item ${entry.id} could not be verified.`,
        );
      }
      responseIds.add(responseId);
    } else if (entry.type === "function_call") {
      const [, responseId = "", , index] = entry.call_id.split("_");
      if (entry.call_id === createCallId(model, responseId, Number(index)) && !responseIds.has(responseId)) {
        const message = `An item of type 'function_call' was provided without its required 'reasoning' item: 'rs_${responseId}'.`;
        throw createInvalidRequestError("invalid_value", message, "input");
      }
    }
  }
}

function parseRequest(body: unknown): Prompt {
  const parsed = parseOrReject(requestSchema, body, "invalid_value");
  checkReasoning(parsed);
  const instructions = parsed.instructions ? [parsed.instructions] : [];
  const messages: PlainMessage[] = [];
  for (const entry of parsed.input) {
    if (entry.type === "reasoning") continue;
    if (entry.type === "function_call") {
      if (messages.at(-1)?.role !== "assistant") messages.push(toPlainMessage("assistant", "", []));
      messages.at(-1)?.calls.push({ id: entry.call_id, name: entry.name, arguments: entry.arguments });
    } else if (entry.type === "function_call_output") {
      messages.push({ ...toPlainMessage("tool", entry.output, INPUT_PART_TYPES), callId: entry.call_id });
    } else if (entry.role === "assistant") {
      messages.push(toPlainMessage("assistant", entry.content, ["output_text", "refusal"]));
    } else {
      const message = toPlainMessage("user", entry.content, INPUT_PART_TYPES);
      if (entry.role === "user") messages.push(message);
      else instructions.push(message.text);
    }
  }
  const format = parsed.text?.format;
  return {
    deployment: parsed.model,
    stream: parsed.stream,
    instructions: instructions.join("\n\n"),
    messages,
    // This API may take an omitted `strict` as true.
    tools: parsed.tools.map(({ type: _, strict, ...tool }) => ({ ...tool, strict: strict ?? true })),
    toolChoice: parsed.tool_choice,
    schema: format?.type === "json_schema" ? parseOrReject(outputFormatSchema, format, "invalid_value") : undefined,
  };
}

async function* generateFrames(
  { deployment, body }: ModelCall,
  reply: ReplyStream,
): AsyncGenerator<string, object | undefined> {
  const responseId = randomBytes(6).toString("hex");
  const output: object[] = [];
  let sequence = 0;
  const formatEvent = (type: string, fields: object): string =>
    `event: ${type}\ndata: ${JSON.stringify({ type, sequence_number: sequence++, ...fields })}\n\n`;
  const formatItemAdded = (item: object): string =>
    formatEvent("response.output_item.added", { output_index: output.length, item });
  const formatItemDone = (item: object): string =>
    formatEvent("response.output_item.done", { output_index: output.push(item) - 1, item });
  const base = {
    id: `resp_${responseId}`,
    object: "response",
    model: deployment,
    output,
    error: null,
    incomplete_details: null,
  };

  yield formatEvent("response.created", { response: { ...base, status: "in_progress" } });
  const reasoning = { type: "reasoning", id: `rs_${responseId}`, summary: [] };
  const includesReasoning = [body.include].flat().includes("reasoning.encrypted_content");
  yield formatItemAdded(reasoning) +
    formatItemDone({
      ...reasoning,
      encrypted_content: includesReasoning ? encryptReasoning(deployment, responseId) : null,
    });

  const phase = reply.calls.length ? "commentary" : "final_answer";
  const message = { type: "message", id: `msg_${responseId}`, role: "assistant", phase };
  const textPosition = { item_id: message.id, output_index: output.length, content_index: 0 };
  const part = { type: "output_text", text: "", annotations: [] };
  for await (const delta of reply.deltas) {
    if (!part.text) {
      yield formatItemAdded({ ...message, status: "in_progress", content: [] });
      yield formatEvent("response.content_part.added", { ...textPosition, part });
    }
    part.text += delta;
    yield formatEvent("response.output_text.delta", { ...textPosition, delta });
  }

  const outcome = await reply.getOutcome();
  if (outcome === "end") return undefined;
  if (outcome === "throttled") {
    yield formatEvent("error", { error: THROTTLING_ERROR });
    return undefined;
  }
  if (outcome === "error") {
    const response = {
      ...base,
      status: "failed",
      error: { code: "server_error", message: "The server had an error." },
    };
    yield formatEvent("response.failed", { response });
    return response;
  }
  if (part.text) {
    yield formatEvent("response.output_text.done", { ...textPosition, text: part.text });
    yield formatEvent("response.content_part.done", { ...textPosition, part });
    yield formatItemDone({ ...message, status: reply.stopReason ? "incomplete" : "completed", content: [part] });
  }
  for (const [index, call] of reply.calls.entries()) {
    const item = {
      type: "function_call",
      id: `fc_${responseId}_${index}`,
      call_id: createCallId(deployment, responseId, index),
      ...call,
    };
    yield formatItemAdded({ ...item, arguments: "", status: "in_progress" });
    const callPosition = { item_id: item.id, output_index: output.length };
    yield formatEvent("response.function_call_arguments.delta", { ...callPosition, delta: call.arguments });
    yield formatItemDone({ ...item, status: "completed" });
  }

  const usage = reply.getUsage();
  const response = {
    ...base,
    status: reply.stopReason ? "incomplete" : "completed",
    incomplete_details: reply.stopReason
      ? { reason: reply.stopReason === "length" ? "max_output_tokens" : "content_filter" }
      : null,
    content_filters: reply.stopReason === "filtered" ? createContentFilters("completion") : [],
    usage: {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cached, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
      total_tokens: usage.input + usage.output,
    },
  };
  yield formatEvent(`response.${response.status}`, { response });
  return response;
}

export const responsesProtocol: MockProtocol = { parseRequest, generateFrames };
