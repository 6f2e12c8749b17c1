// Gives each open tool call of the latest step a result, or stops the loop to ask the user first.
import type { WriteRecord } from "../domain/agent-state.ts";
import type { Citation, Source } from "../domain/citation.ts";
import type { Message, ToolCall, ToolMessage } from "../domain/messages.ts";
import { isJsonObject, parseJsonLossless } from "../lib/json.ts";
import { withAbortSignal } from "../lib/timeout.ts";
import { withSpan } from "../lib/tracing.ts";
import { recordToolResult } from "../policy/data-flow.ts";
import { findUnconfirmedResult, reviewCalls } from "./approvals.ts";
import type { AgentContext, ResolvedCall, StopReason, UserQuestion } from "./context.ts";
import type { ControlTool } from "./control-tools.ts";
import { computeFingerprint } from "./fingerprint.ts";
import { computeResultBudget, formatResult, type ResultBudget, truncateResult } from "./tool-results.ts";
import { type CallContext, SignInRequiredError, type Tool, type ToolResult } from "./tools.ts";

const MAX_CALLS_PER_STEP = 16;

export interface ToolCallOptions {
  turn: CallContext["turn"];
  /** False in an HTTP invocation, which the host may end at any time after its response. */
  canWrite: boolean;
  /** True once an HTTP invocation has responded. The loop then stops before its next step or tool call. */
  hasInvocationEnded(): boolean;
  /** Awaited before the calls of one step run. */
  beforeCalls(tools: readonly Tool[]): Promise<unknown> | undefined;
  requiresApproval(call: ResolvedCall): boolean;
  /** Whether the message differs from the one that the latest step saw, as of the last checkpoint. */
  hasMessageChanged(): boolean;
  /** Whether a tool result with this text may be shown to the model. */
  isResultSafe(text: string): Promise<boolean>;
  /** Stores `AgentContext.state` durably. */
  saveCheckpoint(): Promise<void>;
}

function findOpenCalls(messages: readonly Message[]): ToolCall[] {
  const stepIndex = messages.findLastIndex(({ role }) => role === "assistant");
  const step = messages[stepIndex];
  const answeredIds = new Set(
    messages.slice(stepIndex + 1).map((message) => message.role === "tool" && message.callId),
  );
  return step?.role === "assistant" ? step.calls.filter(({ id }) => !answeredIds.has(id)) : [];
}

/** Returns a call to execute, a question for the user, or the text of an immediate result. */
function resolveCall(
  call: ToolCall,
  controlTools: readonly ControlTool[],
  { catalog, state }: AgentContext,
): ResolvedCall | UserQuestion | string {
  const args = parseJsonLossless(call.arguments.trim() || "{}");
  if (!isJsonObject(args)) return "Error: the arguments must be one JSON object.";
  const controlTool = controlTools.find(({ spec }) => spec.name === call.name);
  if (controlTool) return controlTool.execute(args);
  const tool = catalog.getTool(call.name);
  if (!tool) return "Error: there is no tool of that name.";
  const resolved = { id: call.id, tool, args, fingerprint: computeFingerprint(tool.id, args) };
  if (state.decisions[resolved.fingerprint] === "declined") return "The user declined this call. It did not run.";
  return resolved;
}

async function invokeTool(call: ResolvedCall, context: AgentContext, { turn }: ToolCallOptions): Promise<ToolResult> {
  const { tool, args } = call;
  const { signal, emit } = context;
  signal.throwIfAborted();
  emit({ type: "call-started", tool });
  const startedAt = Date.now();
  const onProgress = (text: string): void => emit({ type: "call-progress", tool, text });
  const attributes = { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool.id };
  const result = await withSpan(`execute_tool ${tool.id}`, attributes, async (span) => {
    const result = await withAbortSignal(signal, tool.call(args, { signal, onProgress, turn }));
    if (result.status !== "ok") span.setAttribute("error.type", "tool_error");
    return result;
  });
  emit({ type: "call-finished", tool, status: result.status, durationMs: Date.now() - startedAt });
  return result;
}

/** Executes `calls`, all of which are allowed, and appends their results to `state.messages` in call order. */
async function runCalls(
  calls: ResolvedCall[],
  context: AgentContext,
  options: ToolCallOptions,
): Promise<StopReason | undefined> {
  const { state, citations } = context;
  const budget: ResultBudget = computeResultBudget(calls.length, state.messages);

  function registerSource(source: Source): Citation | undefined {
    const citation = citations.add(source);
    if (citation && !state.sources.includes(citation)) state.sources.push(citation);
    return citation;
  }

  /** Screens `result`. The returned function numbers its sources, so that numbers follow call order. */
  async function prepareMessage(call: ResolvedCall, result: ToolResult): Promise<() => ToolMessage> {
    state.dataFlow = recordToolResult(state.dataFlow, call.tool);
    const truncated = truncateResult(result, budget);
    const { passages, images } = truncated;
    const base = { role: "tool", callId: call.id } as const;
    const visibleTexts = passages.flatMap(({ text, source }) => (source ? [source.title, source.url, text] : text));
    if (await options.isResultSafe(visibleTexts.join("\n"))) {
      return () => ({ ...base, text: formatResult(truncated, registerSource), ...(images.length && { images }) });
    }
    // An aborted screening has no verdict. A read stays open, so that a resumed turn repeats it.
    if (call.tool.access === "read") context.signal.throwIfAborted();
    context.emit({ type: "result-withheld", tool: call.tool });
    return () => ({ ...base, text: `The call ended as "${result.status}", but a security check withheld its result.` });
  }

  async function runReads(reads: ResolvedCall[]): Promise<void> {
    const prepared = await Promise.all(
      reads.map(async (call) => prepareMessage(call, await invokeTool(call, context, options))),
    );
    state.messages.push(...prepared.map((createMessage) => createMessage()));
  }

  /** The write is journaled before it is sent, so that no later attempt sends it again. */
  async function runWrite(call: ResolvedCall): Promise<StopReason | undefined> {
    context.signal.throwIfAborted();
    const write: WriteRecord = { fingerprint: call.fingerprint, title: call.tool.title, status: "unknown" };
    context.emit({ type: "write-started" });
    state.writes.push(write);
    await options.saveCheckpoint();
    if (context.signal.aborted || options.hasMessageChanged()) {
      state.writes.pop();
      context.signal.throwIfAborted();
      return { kind: "message-changed" };
    }
    const result = await invokeTool(call, context, options).catch((error) => {
      if (error instanceof SignInRequiredError) {
        // The tool is called again after the sign-in, and that call requires its own approval.
        state.writes.pop();
        delete state.decisions[call.fingerprint];
      }
      throw error;
    });
    write.status = result.status;
    if (result.wasRejected) state.writes.pop();
    state.messages.push((await prepareMessage(call, result))());
    await options.saveCheckpoint();
    context.emit({ type: "write-finished" });
    return undefined;
  }

  // Consecutive reads run concurrently. A read never starts before a write that precedes it has finished.
  const pendingReads: ResolvedCall[] = [];
  for (const call of calls) {
    const repeatedResult = findUnconfirmedResult(call, state);
    if (repeatedResult) state.messages.push({ role: "tool", callId: call.id, text: repeatedResult });
    else if (call.tool.access === "read") pendingReads.push(call);
    else {
      await runReads(pendingReads.splice(0));
      const stopReason = await runWrite(call);
      if (stopReason) return stopReason;
    }
  }
  await runReads(pendingReads);
  return undefined;
}

/** Returns undefined once every open call has a result. */
export async function executeToolCalls(
  context: AgentContext,
  options: ToolCallOptions,
  controlTools: readonly ControlTool[],
): Promise<StopReason | undefined> {
  const { messages } = context.state;
  const addResult = (callId: string, text: string): void => void messages.push({ role: "tool", callId, text });
  const resolvedCalls: ResolvedCall[] = [];
  for (const call of findOpenCalls(messages)) {
    const resolved =
      resolvedCalls.length < MAX_CALLS_PER_STEP
        ? resolveCall(call, controlTools, context)
        : "Error: too many calls in one step.";
    if (typeof resolved === "string") addResult(call.id, resolved);
    else if ("kind" in resolved) return resolved;
    else resolvedCalls.push(resolved);
  }
  if (!resolvedCalls.length) return undefined;
  const { calls, unapproved, hasApprovedCall } = await reviewCalls(
    resolvedCalls,
    context.state,
    options.requiresApproval,
  );
  if ((unapproved.length || hasApprovedCall) && options.hasMessageChanged()) return { kind: "message-changed" };
  if (unapproved.length) return { kind: "approval", calls: unapproved };
  if (!options.canWrite && calls.some(({ tool }) => tool.access === "write")) return { kind: "requires-queue" };
  if (calls.length && options.hasInvocationEnded()) return { kind: "requires-queue" };
  await options.beforeCalls(calls.map(({ tool }) => tool));
  try {
    return await runCalls(calls, context, options);
  } catch (error) {
    if (!(error instanceof SignInRequiredError)) throw error;
    return { kind: "sign-in", connection: error.connection, server: error.toolTitle };
  }
}
