// The `Model` port, on Azure OpenAI or a compatible server.
import { type Model, ModelError, type StepResult } from "../agent/model.ts";
import type { Credentials } from "../domain/credentials.ts";
import { ZERO_USAGE } from "../domain/usage.ts";
import { parseJson } from "../lib/json.ts";
import type { Settings } from "../settings.ts";
import { createDeployment, type Deployment, type DeploymentConfig } from "./deployment.ts";
import { createFailover } from "./failover.ts";

export interface ModelAdapter extends Model {
  /** Starts loading the SDK, so that the first call does not wait for it. */
  preload(): void;
}

/** Returns the primary deployment, followed by the fallback if one is configured. */
export function getDeploymentConfigs(settings: Settings): DeploymentConfig[] {
  const primary = {
    endpoint: settings.AZURE_OPENAI_ENDPOINT,
    name: settings.AZURE_OPENAI_DEPLOYMENT,
    key: settings.AZURE_OPENAI_API_KEY,
  };
  const { AZURE_OPENAI_FALLBACK_DEPLOYMENT: name, AZURE_OPENAI_FALLBACK_ENDPOINT: endpoint = primary.endpoint } =
    settings;
  if (!name) return [primary];
  // The primary's key is never sent to another origin.
  const sharedKey = new URL(endpoint).origin === new URL(primary.endpoint).origin ? primary.key : undefined;
  return [primary, { endpoint, name, key: settings.AZURE_OPENAI_FALLBACK_API_KEY ?? sharedKey }];
}

export function createModel(settings: Settings, credentials: Credentials): ModelAdapter {
  const deployments = getDeploymentConfigs(settings).map((config) => createDeployment(config, settings, credentials));
  const withFailover = createFailover(deployments);

  return {
    // The first call reports a load error.
    preload: () => void deployments[0]?.loadClient().catch(() => {}),

    runStep(request, listener, signal) {
      let text = "";
      const onText = (delta: string): void => {
        text += delta;
        listener.onText(delta);
      };
      async function runAttempt(deployment: Deployment): Promise<StepResult> {
        try {
          const result = await deployment.runStep(request, onText, signal);
          return { ...result, message: { ...result.message, text } };
        } catch (cause) {
          if (!text || !(cause instanceof ModelError)) throw cause;
          if (cause.code !== "filtered") throw new ModelError("interrupted", "The stream failed after text", { cause });
          return { message: { role: "assistant", text, calls: [] }, finishReason: "filtered", usage: ZERO_USAGE };
        }
      }
      return withFailover(runAttempt, {
        signal,
        deadline: request.deadline,
        onRetryWait: () => listener.onRetryWait(),
      });
    },

    async complete(request, signal) {
      const result = await withFailover((deployment) => deployment.complete(request, signal), { signal });
      const { message, finishReason, usage } = result;
      if (finishReason === "filtered") throw new ModelError("filtered", "The content filter blocked a completion");
      if (request.schema ? parseJson(message.text) === undefined : !message.text) {
        const code = finishReason === "length" ? "interrupted" : "rejected";
        throw new ModelError(code, `The text of a completion is ${request.schema ? "not JSON" : "empty"}`);
      }
      return { text: message.text, usage };
    },
  };
}
