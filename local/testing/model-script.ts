import type { ModelCall, ModelReply } from "../mocks/index.ts";
import type { ModelStep } from "./types.ts";

/** Answers the mock model's requests from a list of steps, and reports script errors to the test. */
export class ModelScript {
  #steps: ModelStep[] = [];
  #errors: unknown[] = [];

  setSteps(steps: ModelStep[]): void {
    this.#steps = steps;
  }

  async respond(call: ModelCall): Promise<ModelReply> {
    try {
      return await this.#runNextStep(call);
    } catch (error) {
      this.#errors.push(error);
      // An HTTP error would make the agent retry, so the turn is ended with an answer.
      return { text: "The model script failed." };
    }
  }

  /** Throws the first error that a step has caused since the last call. */
  throwIfFailed(): void {
    const errors = this.#errors.splice(0);
    if (errors.length) throw errors[0];
  }

  async #runNextStep(call: ModelCall): Promise<ModelReply> {
    const step = this.#steps.shift();
    if (step === undefined) {
      const context = JSON.stringify({ question: call.question, toolResults: call.toolResults });
      throw new Error(`scriptModel has no step left for the model request ${context}.`);
    }
    const response = typeof step === "function" ? await step(call) : step;
    if (typeof response === "string") return { text: response };
    const calls = response.toolCalls?.map((toolCall) => ({ ...toolCall, name: resolveToolName(call, toolCall.name) }));
    return { text: response.text, calls };
  }
}

/** The model sees an MCP tool under a name that starts with its server's name. */
function resolveToolName({ tools }: ModelCall, name: string): string {
  const offeredNames = tools.map((tool) => tool.name);
  const match = offeredNames.includes(name) ? name : offeredNames.find((offered) => offered.endsWith(`_${name}`));
  if (match) return match;
  throw new Error(`scriptModel calls the tool "${name}", but the agent offered only: ${offeredNames.join(", ")}.`);
}
