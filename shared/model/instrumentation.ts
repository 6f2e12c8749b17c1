import type { StepResult } from "../agent/model.ts";
import { AppError } from "../lib/errors.ts";
import { SECOND } from "../lib/time.ts";
import { recordHistogram, withSpan } from "../lib/tracing.ts";

export interface ModelTarget {
  provider: string;
  model: string;
  hostname: string;
}

/** Records a span and metrics for `sendRequest` by OpenTelemetry's GenAI conventions. No content is recorded. */
export function withModelSpan(
  { provider, model, hostname }: ModelTarget,
  sendRequest: () => Promise<StepResult>,
): Promise<StepResult> {
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": provider,
    "gen_ai.request.model": model,
    "server.address": hostname,
  };
  return withSpan(`chat ${model}`, attributes, async (span) => {
    const startTime = performance.now();
    let errorAttributes: { "error.type": string } | undefined;
    try {
      const result = await sendRequest();
      const { usage, finishReason } = result;
      span.setAttributes({
        "gen_ai.response.finish_reasons": [finishReason],
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.cache_read.input_tokens": usage.cachedInput,
        "gen_ai.usage.cache_creation.input_tokens": usage.cacheWrite ?? 0,
        "gen_ai.usage.output_tokens": usage.output,
      });
      for (const type of ["input", "output"] as const) {
        recordHistogram("gen_ai.client.token.usage", usage[type], { ...attributes, "gen_ai.token.type": type });
      }
      return result;
    } catch (error) {
      errorAttributes = { "error.type": error instanceof AppError ? error.code : "_OTHER" };
      throw error;
    } finally {
      recordHistogram("gen_ai.client.operation.duration", (performance.now() - startTime) / SECOND, {
        ...attributes,
        ...errorAttributes,
      });
    }
  });
}
