// The inputs, events and result of the agent loop.
import type { AgentState, ToolCallStatus } from "../domain/agent-state.ts";
import type { Message } from "../domain/messages.ts";
import type { ApprovalCall } from "../domain/outcome.ts";
import type { Usage } from "../domain/usage.ts";
import type { JsonObject } from "../lib/json.ts";
import type { Answer } from "./answer.ts";
import type { CitationRegistry } from "./citation-registry.ts";
import type { Tool, ToolCatalog } from "./tools.ts";

export interface ResolvedCall {
  /** The id that the model gave the call. */
  id: string;
  tool: Tool;
  args: JsonObject;
  fingerprint: string;
}

export type AgentEvent =
  | { type: "step-started" | "text-started" | "step-finished" | "model-busy" | "stream-restarted" }
  /** Emitted before a write is journaled, and after its result is. */
  | { type: "write-started" | "write-finished" }
  | { type: "usage"; usage: Usage }
  | { type: "call-started" | "result-withheld"; tool: Tool }
  | { type: "call-progress"; tool: Tool; text: string }
  | { type: "call-finished"; tool: Tool; status: ToolCallStatus; durationMs: number };

export type UserQuestion =
  { kind: "clarification"; text: string; options: string[] } | { kind: "sign-in"; connection: string; server: string };

export type StopReason =
  | { kind: "answered" | "step-limit" | "output-limit" | "filtered" }
  | { kind: "approval"; calls: { tool: Tool; shown: ApprovalCall }[] }
  /** The message was edited or deleted after the model had generated the open calls. */
  | { kind: "message-changed" }
  /** The next call is a write and `canWrite` is false, or `hasInvocationEnded` returned true. */
  | { kind: "requires-queue" }
  | UserQuestion;

/** What both model steps and tool calls work on. The loop appends to `state`, `citations` and `answer`. */
export interface AgentContext {
  catalog: ToolCatalog;
  state: AgentState;
  citations: CitationRegistry;
  answer: Answer;
  signal: AbortSignal;
  emit(event: AgentEvent): void;
}

/** The part of the model's input that precedes `AgentState.messages`. */
export interface Prompt {
  instructions: string;
  /** Earlier exchanges, oldest first. Each is dropped as a whole if the context window overflows. */
  history: readonly (readonly Message[])[];
  userMessage: Message;
  cacheKey: string;
}
