// Calls one deployment, and adapts the request if the deployment rejects an optional part of it.
import { type CompletionRequest, ModelError, type StepRequest, type StepResult } from "../agent/model.ts";
import { type Credentials, TokenError } from "../domain/credentials.ts";
import { log } from "../lib/log.ts";
import { computeDigest } from "../lib/text.ts";
import { SECOND } from "../lib/time.ts";
import type { Settings } from "../settings.ts";
import { chatCompletionsProtocol } from "./chat-completions.ts";
import type { ModelClient } from "./client.ts";
import { AdaptableRequestError, ContentFilterError, classifyError, RetryableModelError } from "./errors.ts";
import { withModelSpan } from "./instrumentation.ts";
import { hasToolImages, removeToolImages } from "./media.ts";
import type { Adaptation, ParsedResponse, ReasoningEffort } from "./protocol.ts";
import { responsesProtocol } from "./responses.ts";
import { removeThinkBlocks, ThinkBlockFilter } from "./think-blocks.ts";

export interface DeploymentConfig {
  endpoint: string;
  name: string;
  key: string | undefined;
}

/** `runStep` and `complete` reject with `RetryableModelError` if another attempt may succeed. */
export interface Deployment {
  name: string;
  loadClient(): Promise<ModelClient>;
  runStep(request: StepRequest, onText: (delta: string) => void, signal: AbortSignal): Promise<StepResult>;
  complete(request: CompletionRequest, signal: AbortSignal): Promise<StepResult>;
}

/** Rate limits count the requested maximum of output tokens, whether or not it is used. */
const MAX_COMPLETION_TOKENS = 2000;
/** In ascending order. Each model supports a subset, which the deployment name does not reveal. */
const COMPLETION_EFFORTS: readonly ReasoningEffort[] = ["none", "minimal", "low"];

/** Until this much text has been emitted, each network chunk is decoded as soon as it arrives. */
const UNBATCHED_TEXT_LENGTH = 32;

/** Maps a resource URL, or any `/openai/…` URL from the portal, to `/openai/v1`. Any other path is the base URL. */
function resolveBaseUrl(endpoint: string): string {
  const { origin, pathname } = new URL(endpoint);
  return origin + (/^\/(openai(\/.*)?)?$/.test(pathname) ? "/openai/v1" : pathname);
}

export function createDeployment(config: DeploymentConfig, settings: Settings, credentials: Credentials): Deployment {
  const { name, key } = config;
  const protocol = settings.MODEL_API === "chat" ? chatCompletionsProtocol : responsesProtocol;
  const baseUrl = resolveBaseUrl(config.endpoint);
  const isAzure = baseUrl.endsWith("/openai/v1");
  const target = { model: name, hostname: new URL(baseUrl).hostname, provider: isAzure ? "azure.ai.openai" : "openai" };
  // A model sends nothing while it reasons, so the idle timeout scales with the turn's timeout.
  const idleTimeoutMs = (settings.TURN_TIMEOUT_SECONDS * SECOND) / 4;
  const deploymentId = computeDigest(baseUrl, name);
  // Chat Completions is for other vendors' models, and has no breakpoints here.
  const learnedAdaptations = new Set<Adaptation>(settings.MODEL_API === "chat" ? ["omit-cache-breakpoints"] : []);
  let hasAcceptedBreakpoints = false;
  let completionEffortIndex = 0;
  let clientPromise: Promise<ModelClient> | undefined;

  function loadClient(): Promise<ModelClient> {
    clientPromise ??= import("./client.ts").then(({ createClient }) => createClient(baseUrl, protocol, idleTimeoutMs));
    return clientPromise;
  }

  function toModelError(cause: unknown): ModelError {
    if (cause instanceof ModelError) return cause;
    if (cause instanceof TokenError && cause.code !== "unavailable") {
      return new ModelError("rejected", `Deployment ${name} has no API key and no Entra token`, { cause });
    }
    return new RetryableModelError(`The request to deployment ${name} failed`, { cause });
  }

  const logFiltered = (categories: string[] = []): void => log.warn("model.filtered", { deployment: name, categories });

  function callModel(
    send: (client: ModelClient, token: string | undefined) => Promise<ParsedResponse>,
    signal: AbortSignal,
    step?: StepRequest,
  ): Promise<StepResult> {
    return withModelSpan(target, async () => {
      try {
        const token = key ?? (isAzure ? credentials.getAppToken(settings.AZURE_OPENAI_SCOPE) : undefined);
        const response = await send(...(await Promise.all([loadClient(), token])));
        if (!response) throw new RetryableModelError(`The response of deployment ${name} has no final status`);
        if ("error" in response) throw classifyError(name, response, step);
        if (response.finishReason === "filtered") logFiltered(response.filterCategories);
        return response;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof ContentFilterError) logFiltered(error.categories);
        throw toModelError(error);
      }
    });
  }

  async function streamStep(
    request: StepRequest,
    onText: (delta: string) => void,
    signal: AbortSignal,
    adaptations: ReadonlySet<Adaptation>,
  ): Promise<StepResult> {
    const { MODEL_MAX_OUTPUT_TOKENS: maxTokens, MODEL_REASONING_EFFORT: effort } = settings;
    const reasoningOwnerId = adaptations.has("omit-reasoning") ? undefined : deploymentId;
    const options = { model: name, maxTokens, effort, reasoningOwnerId, adaptations };
    const thinkFilter = new ThinkBlockFilter();
    let textLength = 0;
    function emitText(text: string): void {
      textLength += text.length;
      if (text) onText(text);
    }
    const send = (client: ModelClient, token: string | undefined): Promise<ParsedResponse> =>
      client.streamResponse(
        { params: protocol.buildStepParams(request, options), token, signal },
        protocol.createAccumulator((delta) => emitText(thinkFilter.push(delta)), options),
        () => textLength >= UNBATCHED_TEXT_LENGTH,
      );
    const result = await callModel(send, signal, request);
    emitText(thinkFilter.flush());
    // Some servers send the text only in the final event.
    if (!textLength && result.finishReason !== "filtered") emitText(removeThinkBlocks(result.message.text));
    return result;
  }

  /** An adaptation is kept for later requests only if the request that it was tried on succeeds. */
  async function runStep(
    request: StepRequest,
    onText: (delta: string) => void,
    signal: AbortSignal,
    trialAdaptations: readonly Adaptation[] = [],
  ): Promise<StepResult> {
    const adaptations = new Set([...learnedAdaptations, ...trialAdaptations]);
    const { messages } = request;
    let hasText = false;
    const forwardText = (delta: string): void => {
      hasText = true;
      onText(delta);
    };
    try {
      const result = await streamStep(request, forwardText, signal, adaptations);
      for (const adaptation of new Set(trialAdaptations).difference(learnedAdaptations)) {
        learnedAdaptations.add(adaptation);
        log.info("model.adapted", { deployment: name, adaptation });
      }
      hasAcceptedBreakpoints ||= !adaptations.has("omit-cache-breakpoints") && messages.at(-1)?.role === "user";
      return result;
    } catch (error) {
      if (hasText) throw error;
      // A tool's image that is corrupt, or that a text-only model rejects, must not fail the turn.
      if (error instanceof ModelError && error.code === "media-refused" && messages.some(hasToolImages)) {
        return runStep({ ...request, messages: messages.map(removeToolImages) }, onText, signal, trialAdaptations);
      }
      if (!(error instanceof AdaptableRequestError) || error.remedy === "change-effort") throw error;
      if (error.remedy === "drop-stale-reasoning") {
        // Only the oldest is dropped: the service requires the reasoning of the calls that it can still verify.
        const staleMessage = messages.find((message) => message.role === "assistant" && message.providerState);
        if (!staleMessage) throw error;
        const strippedMessages = messages.map((message) =>
          message === staleMessage ? { ...message, providerState: undefined } : message,
        );
        return runStep({ ...request, messages: strippedMessages }, onText, signal, trialAdaptations);
      }
      // A server can reject breakpoints without naming them.
      if (error.remedy === "unknown" && hasAcceptedBreakpoints) throw error;
      const adaptation = error.remedy === "unknown" ? "omit-cache-breakpoints" : error.remedy;
      if (adaptations.has(adaptation)) throw error;
      return runStep(request, onText, signal, [...trialAdaptations, adaptation]);
    }
  }

  function complete(request: CompletionRequest, signal: AbortSignal): Promise<StepResult> {
    const effortIndex = completionEffortIndex;
    const effort = COMPLETION_EFFORTS[effortIndex];
    const maxTokens = Math.min(MAX_COMPLETION_TOKENS, settings.MODEL_MAX_OUTPUT_TOKENS);
    const params = protocol.buildCompletionParams(request, {
      model: name,
      maxTokens,
      effort,
      reasoningOwnerId: undefined,
      adaptations: learnedAdaptations,
    });
    return callModel((client, token) => client.fetchResponse({ params, token, signal }), signal).then(
      (result) => ({ ...result, message: { ...result.message, text: removeThinkBlocks(result.message.text) } }),
      (error) => {
        if (!(error instanceof AdaptableRequestError && error.remedy === "change-effort" && effort)) throw error;
        completionEffortIndex = Math.max(completionEffortIndex, effortIndex + 1);
        return complete(request, signal);
      },
    );
  }

  return { name, loadClient, runStep, complete };
}
