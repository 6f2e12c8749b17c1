import { expireApprovals } from "./approvals.ts";
import type { AgentContext, StopReason } from "./context.ts";
import { createControlTools } from "./control-tools.ts";
import { ModelError } from "./model.ts";
import { resolveSignInCalls } from "./sign-in.ts";
import { createStepRunner, type StepOptions } from "./step.ts";
import { executeToolCalls, type ToolCallOptions } from "./tool-calls.ts";

export interface LoopOptions {
  step: StepOptions;
  tools: ToolCallOptions;
  maxSteps: number;
  /** Resolves when the user's message has passed screening. No tool runs and the loop does not end before that. */
  screening: Promise<void>;
}

/** Runs the loop from `context.state`, which is empty or restored. Each iteration executes open calls, then the model. */
export async function runAgent(context: AgentContext, options: LoopOptions): Promise<StopReason> {
  resolveSignInCalls(context.state, context.catalog.unavailableServers);
  const controlTools = createControlTools(context.catalog, context.state);
  const runStep = createStepRunner(context, options.step, controlTools);
  for (let stepNumber = 1; stepNumber <= options.maxSteps; stepNumber++) {
    const stopReason = await executeToolCalls(context, options.tools, controlTools);
    if (stopReason) return stopReason;
    if (stepNumber > 1 && options.tools.hasInvocationEnded()) return { kind: "requires-queue" };
    expireApprovals(context.state);
    context.emit({ type: "step-started" });
    const { message, finishReason } = await runStep(stepNumber === options.maxSteps ? "none" : "auto");
    context.emit({ type: "step-finished" });
    await options.screening;
    if (finishReason !== "complete") return { kind: finishReason === "length" ? "output-limit" : "filtered" };
    if (!message.calls.length) {
      if (!context.answer.text) throw new ModelError("rejected", "the model returned an empty answer");
      return { kind: "answered" };
    }
    context.state.messages.push(message);
  }
  return { kind: "step-limit" };
}
