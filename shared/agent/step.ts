// One step: a model call, repeated after the errors that a changed request can avoid.
import type { Message } from "../domain/messages.ts";
import { estimateTokens, type Usage, ZERO_USAGE } from "../domain/usage.ts";
import { log } from "../lib/log.ts";
import { isRestricted } from "../policy/data-flow.ts";
import { truncateWithMarker } from "./budget.ts";
import type { AgentContext, Prompt } from "./context.ts";
import type { ControlTool } from "./control-tools.ts";
import { GivenUrls } from "./given-urls.ts";
import { type Model, ModelError, type StepRequest, type StepResult } from "./model.ts";

/** The maximum length of each text after the first and the second context overflow. */
const OVERFLOW_TEXT_LENGTHS = [8000, 2000];
const MAX_REMOVED_TOOLS = 20;

export interface StepOptions {
  model: Model;
  prompt: Prompt;
  /** Epoch milliseconds. */
  deadline: number;
}

function truncateMessage(message: Message, maxLength: number): Message {
  const truncate = (text: string): string => truncateWithMarker(text, maxLength);
  if (message.role === "tool") return { role: "tool", callId: message.callId, text: truncate(message.text) };
  if (message.role === "assistant") return { ...message, text: truncate(message.text) };
  const parts = message.parts.map((part) => (part.type === "text" ? { ...part, text: truncate(part.text) } : part));
  return { role: "user", parts };
}

/** Each overflow halves the history and lowers the maximum text length. */
function buildMessages({ history, userMessage }: Prompt, messages: Message[], overflowCount: number): Message[] {
  const recentHistory = history.slice(history.length - (history.length >> overflowCount));
  const allMessages = [...recentHistory.flat(), userMessage, ...messages];
  const maxLength = OVERFLOW_TEXT_LENGTHS[overflowCount - 1];
  return maxLength ? allMessages.map((message) => truncateMessage(message, maxLength)) : allMessages;
}

/** The service reports usage at the end of a stream, so an interrupted call is billed but reports none. */
function estimateUsage({ instructions, messages, tools }: StepRequest, output: string): Usage {
  const texts = messages.flatMap((message) =>
    message.role === "user" ? message.parts.map((part) => (part.type === "text" ? part.text : "")) : message.text,
  );
  const specs = tools.map(({ name, description, parameters }) => name + description + JSON.stringify(parameters));
  const input = [instructions, ...texts, ...specs].reduce((sum, text) => sum + estimateTokens(text), 0);
  return { input, cachedInput: 0, output: estimateTokens(output) };
}

/** Streams one response into `answer`, and aborts it when the answer reaches its length limit. */
async function callModel(model: Model, request: StepRequest, context: AgentContext): Promise<StepResult> {
  const { answer, signal, emit } = context;
  signal.throwIfAborted();
  const lengthLimit = new AbortController();
  let output = "";
  let wasThrottled = false;
  const onText = (delta: string): void => {
    if (!output) emit({ type: "text-started" });
    output += delta;
    answer.write(delta);
    if (answer.isFull) lengthLimit.abort();
  };
  const onRetryWait = (): void => {
    wasThrottled = true;
    emit({ type: "model-busy" });
  };
  try {
    const result = await model.runStep(request, { onText, onRetryWait }, AbortSignal.any([signal, lengthLimit.signal]));
    emit({ type: "usage", usage: result.usage.input ? result.usage : estimateUsage(request, output) });
    return result;
  } catch (error) {
    if (output || (signal.aborted && !wasThrottled)) emit({ type: "usage", usage: estimateUsage(request, output) });
    if (!lengthLimit.signal.aborted) throw error;
    return { message: { role: "assistant", text: "", calls: [] }, finishReason: "length", usage: ZERO_USAGE };
  } finally {
    answer.endParagraph();
  }
}

const isEmptyResponse = ({ message, finishReason }: StepResult): boolean =>
  finishReason === "complete" && !message.calls.length && !message.text.trim();

/** Returns a function that runs one step. The limits on recovery apply to all of its calls together. */
export function createStepRunner(
  context: AgentContext,
  { model, prompt, deadline }: StepOptions,
  controlTools: readonly ControlTool[],
): (toolChoice: StepRequest["toolChoice"]) => Promise<StepResult> {
  const { catalog, state, answer } = context;
  const controlSpecs = controlTools.map(({ spec }) => spec);
  let overflowCount = 0;
  let removedToolCount = 0;
  let restartCount = 0;
  let emptyResponseCount = 0;

  /** Adjusts the next request to avoid `error`. Returns false if that is not possible. */
  function recoverFrom(error: ModelError): boolean {
    if (error.code === "context-overflow") return ++overflowCount <= OVERFLOW_TEXT_LENGTHS.length;
    if (error.code === "interrupted" && restartCount++ === 0) {
      context.emit({ type: "stream-restarted" });
      answer.abandonResponse();
      return true;
    }
    const tool = error.code === "tool-refused" && catalog.getTool(error.toolName ?? "");
    if (!tool || removedToolCount++ >= MAX_REMOVED_TOOLS) return false;
    log.warn("tool.refused_by_model", { tool: tool.id });
    catalog.removeTool(tool.name);
    state.offeredToolNames = state.offeredToolNames.filter((name) => name !== tool.name);
    return true;
  }

  return async function runStep(toolChoice): Promise<StepResult> {
    const offeredTools = state.offeredToolNames
      .flatMap((name) => catalog.getTool(name) ?? [])
      .filter(({ name }) => !controlSpecs.some((spec) => spec.name === name));
    const { instructions, cacheKey } = prompt;
    const messages = buildMessages(prompt, state.messages, overflowCount);
    const tools = [...controlSpecs, ...offeredTools];
    let result: StepResult;
    if (isRestricted(state.dataFlow)) answer.restrictLinks(new GivenUrls(prompt, state, context.citations));
    answer.startResponse();
    try {
      result = await callModel(model, { instructions, cacheKey, deadline, messages, tools, toolChoice }, context);
    } catch (error) {
      if (error instanceof ModelError && recoverFrom(error)) return runStep(toolChoice);
      throw error;
    }
    // Text from an earlier step, such as "Let me look that up.", is not the answer.
    if (isEmptyResponse(result) && (answer.text || state.messages.length)) {
      if (emptyResponseCount++ === 0) return runStep(toolChoice);
      throw new ModelError("rejected", "the model returned an empty answer twice");
    }
    answer.completeResponse();
    return result;
  };
}
