import type { AssistantMessage, Message } from "../domain/messages.ts";
import type { Usage } from "../domain/usage.ts";
import { AppError } from "../lib/errors.ts";
import type { JsonObject } from "../lib/json.ts";
import type { ToolSpec } from "./tools.ts";

export interface StepRequest {
  instructions: string;
  messages: readonly Message[];
  tools: readonly ToolSpec[];
  toolChoice: "auto" | "none";
  /** Equal for all calls of one conversation, so that they reach the same prompt cache. */
  cacheKey: string;
  /** Epoch milliseconds. No retry starts after it. */
  deadline: number;
}

export interface StepListener {
  onText(delta: string): void;
  /** The service is throttled or down, and the call is waiting before a retry. */
  onRetryWait(): void;
}

export interface StepResult {
  message: AssistantMessage;
  /** After `length` or `filtered` `message.calls` is empty. */
  finishReason: "complete" | "length" | "filtered";
  /** After `filtered`, the categories that the service reported, such as `violence`. */
  filterCategories?: string[];
  usage: Usage;
}

/** A short call without tools or streaming. With `schema`, the response text is JSON that conforms to it. */
export interface CompletionRequest {
  instructions: string;
  input: string;
  schema?: { name: string; schema: JsonObject };
}

export interface Model {
  /** Rejects with `ModelError` or `signal.reason`. Never retries after calling `onText`. */
  runStep(request: StepRequest, listener: StepListener, signal: AbortSignal): Promise<StepResult>;
  /** Tries each deployment once, and rejects like `runStep`. */
  complete(request: CompletionRequest, signal: AbortSignal): Promise<{ text: string; usage: Usage }>;
}

export type ModelErrorCode =
  /** Throttled or down until the deadline. */
  | "unavailable"
  /** The stream stalled, broke or ended early after some text. */
  | "interrupted"
  /** The content filter refused the prompt. */
  | "filtered"
  | "context-overflow"
  /** The service refused one tool's definition, named in `toolName`. */
  | "tool-refused"
  /** The service refused an image or a PDF. */
  | "media-refused"
  /** Any other rejection, such as an invalid key or deployment name. */
  | "rejected";

export class ModelError extends AppError<ModelErrorCode> {
  readonly toolName: string | undefined;

  constructor(code: ModelErrorCode, message: string, options?: ErrorOptions & { toolName?: string }) {
    super(code, message, options);
    this.toolName = options?.toolName;
  }
}
