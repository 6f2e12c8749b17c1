// Rejects the requests that only some model families reject.
import { createInvalidRequestError, type ModelCall } from "./call.ts";

interface RawMessage {
  role?: string;
  content?: string | { prompt_cache_breakpoint?: { mode?: string } }[] | null;
  reasoning_content?: string;
  tool_calls?: { extra_content?: { google?: { thought_signature?: string } } }[];
}

export const REASONING_CONTENT = "The user needs an answer.";
const PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator";

const createSignature = (deployment: string): string => btoa(`signed by ${deployment}`);

export const createExtraContent = (deployment: string): object => ({
  google: { thought_signature: createSignature(deployment) },
});

function checkBreakpoints({ family }: ModelCall, { role, content }: RawMessage): void {
  const parameter = "prompt_cache_breakpoint";
  for (const { [parameter]: breakpoint } of Array.isArray(content) ? content : []) {
    if (!breakpoint) continue;
    if (family !== "gpt") {
      throw createInvalidRequestError("invalid_parameter", `${parameter} is not supported on this model`, parameter);
    }
    if (role === "assistant" || breakpoint.mode !== "explicit") {
      throw createInvalidRequestError(
        "invalid_value",
        `${parameter} needs an input block and mode 'explicit'.`,
        parameter,
      );
    }
  }
}

function checkReasoning({ family, deployment }: ModelCall, { reasoning_content, tool_calls }: RawMessage): void {
  const extraContent = tool_calls?.[0]?.extra_content;
  const signature = extraContent?.google?.thought_signature;
  if (family !== "gemini" && extraContent) {
    throw createInvalidRequestError("unknown_parameter", "Unknown parameter: 'extra_content'.");
  }
  if (family !== "deepseek" && reasoning_content !== undefined) {
    throw createInvalidRequestError("unknown_parameter", "Unknown parameter: 'reasoning_content'.");
  }
  if (!tool_calls) return;
  if (family === "deepseek" && !reasoning_content) {
    throw createInvalidRequestError(
      "invalid_request_error",
      "Missing `reasoning_content` field in the assistant message.",
    );
  }
  if (family === "gemini" && signature !== createSignature(deployment) && signature !== PLACEHOLDER_SIGNATURE) {
    const message = signature ? "Corrupted thought signature." : "Function call is missing a thought_signature.";
    throw createInvalidRequestError("INVALID_ARGUMENT", message);
  }
}

/** `call.body` must have passed its API's request schema. */
export function checkFamilyRules(call: ModelCall): void {
  const { messages = call.body.input } = call.body;
  for (const message of Array.isArray(messages) ? (messages as RawMessage[]) : []) {
    checkBreakpoints(call, message);
    checkReasoning(call, message);
  }
}
