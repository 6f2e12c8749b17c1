// Chat Completions, with the extra chunks that Azure's content filter adds.
import { randomBytes } from "node:crypto";
import * as z from "zod";
import { parseOrReject } from "../service.ts";
import {
  FILTER_RESULTS,
  type MockProtocol,
  type ModelCall,
  type PlainMessage,
  type Prompt,
  type ReplyStream,
  THROTTLING_ERROR,
} from "./call.ts";
import { contentSchema, functionToolSchema, outputFormatSchema, toPlainMessage } from "./content.ts";
import { createExtraContent, REASONING_CONTENT } from "./vendors.ts";

const toolCallSchema = z.object({ id: z.string(), function: z.object({ name: z.string(), arguments: z.string() }) });
const requestSchema = z.object({
  model: z.string(),
  stream: z.boolean().default(false),
  messages: z.array(
    z.object({
      role: z.enum(["system", "developer", "user", "assistant", "tool"]),
      content: contentSchema,
      tool_calls: z.array(toolCallSchema).min(1).nullish(),
      tool_call_id: z.string().optional(),
    }),
  ),
  tools: z
    .array(z.object({ type: z.literal("function"), function: functionToolSchema }))
    .min(1)
    .optional(),
  tool_choice: z.unknown().optional(),
  response_format: z.object({ json_schema: outputFormatSchema.optional() }).optional(),
});

function parseRequest(body: unknown): Prompt {
  const parsed = parseOrReject(requestSchema, body, "invalid_value");
  const instructions: string[] = [];
  const messages: PlainMessage[] = [];
  for (const { role, content, tool_calls, tool_call_id } of parsed.messages) {
    if (role === "system" || role === "developer") {
      instructions.push(toPlainMessage("user", content, ["text"]).text);
      continue;
    }
    const calls = (tool_calls ?? []).map(({ id, function: call }) => ({ id, ...call }));
    const partTypes = role === "user" ? ["text", "image_url", "file"] : ["text"];
    messages.push({ ...toPlainMessage(role, content, partTypes), calls, callId: tool_call_id });
  }
  return {
    deployment: parsed.model,
    stream: parsed.stream,
    instructions: instructions.join("\n\n"),
    messages,
    tools: (parsed.tools ?? []).map(({ function: tool }) => ({ ...tool, strict: tool.strict ?? false })),
    toolChoice: parsed.tool_choice,
    schema: parsed.response_format?.json_schema,
  };
}

async function* generateFrames(
  { deployment, family, body }: ModelCall,
  reply: ReplyStream,
): AsyncGenerator<string, object | undefined> {
  const responseId = randomBytes(6).toString("hex");
  const base = { id: `chatcmpl-${responseId}`, object: "chat.completion.chunk", created: 0, model: deployment };
  const formatFrame = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
  const formatChunk = (delta: object, finish_reason: string | null = null): string =>
    formatFrame({ ...base, choices: [{ index: 0, delta, finish_reason }] });

  yield formatFrame({
    ...base,
    id: "",
    choices: [],
    prompt_filter_results: [{ prompt_index: 0, content_filter_results: {} }],
  });
  yield formatChunk({ role: "assistant", content: "" });
  if (family === "deepseek") {
    for (const reasoning_content of REASONING_CONTENT.split(/(?= )/))
      yield formatChunk({ content: null, reasoning_content });
  }
  let text = "";
  for await (const delta of reply.deltas) {
    text += delta;
    yield formatChunk({ content: delta });
  }

  const outcome = await reply.getOutcome();
  if (outcome === "error") yield formatFrame({ error: { type: "server_error", message: "The server had an error." } });
  if (outcome === "throttled") yield formatFrame({ error: THROTTLING_ERROR });
  if (outcome !== "continue") return undefined;
  const calls = reply.calls.map((call, index) => ({
    id: `call_${responseId}${index}`,
    type: "function",
    function: call,
    ...(family === "gemini" && !index && { extra_content: createExtraContent(deployment) }),
  }));
  for (const [index, call] of calls.entries()) {
    yield formatChunk({ tool_calls: [{ index, ...call, function: { name: call.function.name, arguments: "" } }] });
    yield formatChunk({ tool_calls: [{ index, function: { arguments: call.function.arguments } }] });
  }
  const finish_reason =
    reply.stopReason === "filtered" ? "content_filter" : (reply.stopReason ?? (calls.length ? "tool_calls" : "stop"));
  const content_filter_results = reply.stopReason === "filtered" ? FILTER_RESULTS : {};
  yield formatFrame({ ...base, choices: [{ index: 0, delta: {}, finish_reason, content_filter_results }] });
  yield formatFrame({ ...base, id: "", choices: [{ index: 0, finish_reason: null, content_filter_results: {} }] });

  const { input, output, cached, cacheWrite } = reply.getUsage();
  const usage = {
    prompt_tokens: input,
    prompt_tokens_details: { cached_tokens: cached, cache_write_tokens: cacheWrite },
    completion_tokens: output,
    total_tokens: input + output,
  };
  if (body.stream_options) yield formatFrame({ ...base, choices: [], usage });
  yield "data: [DONE]\n\n";
  const message = { role: "assistant", content: text || null, ...(calls.length && { tool_calls: calls }) };
  return {
    ...base,
    object: "chat.completion",
    choices: [{ index: 0, message, finish_reason, content_filter_results }],
    usage,
  };
}

export const chatCompletionsProtocol: MockProtocol = { parseRequest, generateFrames };
