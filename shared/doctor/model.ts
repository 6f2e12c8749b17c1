import * as z from "zod";
import { createControlTools } from "../agent/control-tools.ts";
import type { Model, ModelError, StepResult } from "../agent/model.ts";
import { createToolSpec } from "../agent/tool-spec.ts";
import type { ToolCatalog, ToolSpec } from "../agent/tools.ts";
import { createAgentState } from "../domain/agent-state.ts";
import type { Message } from "../domain/messages.ts";
import { describeError } from "../lib/errors.ts";
import { MINUTE } from "../lib/time.ts";
import { type CheckResult, type Finding, failCheck, formatQuantity, passCheck } from "./findings.ts";

const PROBE_TOOL = createToolSpec("connection_check", "Checks the connection.", z.object({}));
const PROBE_PROMPT = `Call the ${PROBE_TOOL.name} tool, then tell me in a few words what it returned.`;

const CONTENT_FILTER_FIX = "Reword the instructions of the assistant, or relax the deployment's content filter.";
const OUTPUT_LIMIT_FIX = "Raise MODEL_MAX_OUTPUT_TOKENS, or lower MODEL_REASONING_EFFORT.";
const FIXES_BY_ERROR_CODE: Partial<Record<ModelError["code"], string>> = {
  filtered: CONTENT_FILTER_FIX,
  unavailable: "Check the endpoint and that this network can reach it. After a 429, raise the deployment's capacity.",
  "tool-refused": "Correct that tool's schema, or deny it in TOOL_POLICY. Until then, turns run without it.",
};

/** Returns the tools that a turn would offer for `PROBE_PROMPT`, and `PROBE_TOOL`. */
function selectToolSpecs(catalog: ToolCatalog | undefined): ToolSpec[] {
  if (!catalog) return [PROBE_TOOL];
  const offeredTools = catalog.selectTools(PROBE_PROMPT, []);
  const state = { ...createAgentState(), offeredToolNames: offeredTools.map(({ name }) => name) };
  return [...offeredTools, ...createControlTools(catalog, state).map(({ spec }) => spec), PROBE_TOOL];
}

/** Returns a failure for the step's `finishReason` if it is abnormal, and otherwise one with `detail` and `fix`. */
function failStep({ finishReason, filterCategories = [] }: StepResult, detail: string, fix: string): CheckResult {
  if (finishReason === "filtered") {
    return failCheck(["the content filter stopped the response", ...filterCategories].join(", "), CONTENT_FILTER_FIX);
  }
  if (finishReason === "length") return failCheck("the response reached the output limit", OUTPUT_LIMIT_FIX);
  return failCheck(detail, fix);
}

/** Makes the two model calls of a turn that uses a tool. No tool is executed. */
async function probeModel(model: Model, instructions: string, tools: ToolSpec[]): Promise<CheckResult> {
  const messages: Message[] = [{ role: "user", parts: [{ type: "text", text: PROBE_PROMPT }] }];
  const runStep = (toolChoice: "auto" | "none"): Promise<StepResult> =>
    model.runStep(
      { instructions, messages, tools, toolChoice, cacheKey: "doctor", deadline: 0 },
      { onText() {}, onRetryWait() {} },
      AbortSignal.timeout(MINUTE),
    );
  const toolStep = await runStep("auto");
  const { calls } = toolStep.message;
  if (!calls.some(({ name }) => name === PROBE_TOOL.name)) {
    return failStep(toolStep, "it responded without calling the tool", "Use a model that supports function tools.");
  }
  messages.push(toolStep.message, ...calls.map(({ id }): Message => ({ role: "tool", callId: id, text: "OK" })));
  const answerStep = await runStep("none");
  if (answerStep.finishReason !== "complete" || !answerStep.message.text) {
    return failStep(answerStep, "it returned no text after the tool result", "Try another model, or MODEL_API.");
  }
  return passCheck(`accepted the instructions and ${formatQuantity(tools.length, "tool")}, called one and answered`);
}

/** `models` has one entry for each deployment, so that failover cannot hide a failure. */
export function checkModels(models: readonly Model[], instructions: string, catalog?: ToolCatalog): Promise<Finding[]> {
  const findings = models.map(async (model, index): Promise<Finding> => {
    const [hop, prefix] = index ? ["Fallback model", "AZURE_OPENAI_FALLBACK_"] : ["Model", "AZURE_OPENAI_"];
    const result = await probeModel(model, instructions, selectToolSpecs(catalog)).catch((error: ModelError) =>
      failCheck(
        describeError(error),
        FIXES_BY_ERROR_CODE[error.code] ?? `Check the settings that start with ${prefix}.`,
      ),
    );
    return { hop, ...result };
  });
  return Promise.all(findings);
}
