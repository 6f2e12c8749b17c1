// Reasoning in Chat Completions. Vendors return it in fields of their own, and require those back with tool results.
import type { ChatCompletionAssistantMessageParam } from "openai/resources/chat/completions";
import * as z from "zod";
import type { AssistantMessage } from "../domain/messages.ts";
import type { ModelOptions } from "./protocol.ts";

/** A stored format. `by` identifies the only deployment that receives the other fields. */
const reasoningStateSchema = z.object({
  by: z.string(),
  /** `reasoning_content` or `reasoning`, under the name that the server used. */
  fields: z.record(z.string(), z.string()),
  /** The `extra_content` of tool calls, by call id. It holds Gemini's `thought_signature`. */
  extraContents: z.record(z.string(), z.unknown()),
});

export type ReasoningState = z.infer<typeof reasoningStateSchema>;

export const REASONING_FIELDS = ["reasoning_content", "reasoning"] as const;

/** Gemini accepts this signature on a call that another model made. */
const PLACEHOLDER_EXTRA_CONTENT = { google: { thought_signature: "skip_thought_signature_validator" } };
/** Some servers treat an empty string as a missing field. */
const PLACEHOLDER_REASONING = " ";

export function toAssistantMessage(
  { text, calls, providerState }: AssistantMessage,
  { reasoningOwnerId, adaptations }: ModelOptions,
): ChatCompletionAssistantMessageParam {
  const stored = providerState === undefined ? undefined : reasoningStateSchema.safeParse(providerState).data;
  const state = stored?.by === reasoningOwnerId ? stored : undefined;
  const fields = {
    ...(adaptations.has("add-reasoning-content") && { reasoning_content: PLACEHOLDER_REASONING }),
    ...state?.fields,
  };
  if (!calls.length) return { role: "assistant", content: text, ...fields };
  // Of parallel calls, only the first has a signature.
  const placeholder = adaptations.has("add-thought-signature") ? PLACEHOLDER_EXTRA_CONTENT : undefined;
  const tool_calls = calls.map(({ id, ...call }, index) => ({
    id,
    type: "function" as const,
    function: call,
    extra_content: state?.extraContents[id] ?? (index ? undefined : placeholder),
  }));
  return { role: "assistant", content: text || null, ...fields, tool_calls };
}
