import { afterAll, beforeEach } from "vitest";
import { startMocks } from "../../local/mocks/index.ts";
import { createCredentials } from "../../shared/identity/index.ts";
import { createModel } from "../../shared/model/index.ts";
import { readSettings } from "../../shared/settings.ts";

export const IMAGE = { type: "image", mediaType: "image/png", base64: "aW1n" };
export const FALLBACK = { AZURE_OPENAI_FALLBACK_DEPLOYMENT: "fallback" };

export const createTool = (name) => ({
  name,
  description: `Does ${name}`,
  parameters: { type: "object", properties: {} },
});
export const createUserMessage = (text, ...media) => ({ role: "user", parts: [{ type: "text", text }, ...media] });
export const createErrorResponse = (error, status = 400) => ({ status, json: { error } });
export const isPrimaryRequest = ({ json }) => json.model === "main";

export async function useModelService() {
  const mocks = await startMocks();
  afterAll(() => mocks.close());
  beforeEach(() => mocks.reset());

  /** `idleTimeoutMs` can be lower than the minimum of TURN_TIMEOUT_SECONDS allows. */
  function createTestModel(environment = {}, idleTimeoutMs = 60_000) {
    const settings = {
      ...readSettings({ ...mocks.settings, AzureWebJobsStorage: "UseDevelopmentStorage=true", ...environment }),
      TURN_TIMEOUT_SECONDS: (idleTimeoutMs * 4) / 1000,
    };
    const model = createModel(settings, createCredentials(settings));
    const received = { text: "", retryWaitCount: 0 };
    const listener = {
      onText(delta) {
        received.text += delta;
      },
      onRetryWait: () => void received.retryWaitCount++,
    };
    const defaults = {
      instructions: "Be brief.",
      messages: [createUserMessage("Hi")],
      tools: [createTool("search"), createTool("send")],
      toolChoice: "auto",
      cacheKey: "chat",
    };
    return {
      received,
      preload: model.preload,
      runStep: ({ signal = new AbortController().signal, ...request } = {}) =>
        model.runStep({ ...defaults, deadline: Date.now() + 50_000, ...request }, listener, signal),
      complete: (request = {}) =>
        model.complete({ instructions: "Summarize.", input: "Text", ...request }, new AbortController().signal),
    };
  }

  const getRequestedDeployments = () => mocks.model.requests.map(({ json }) => json.model);
  return { service: mocks.model, createTestModel, getRequestedDeployments };
}
