// Mocks Azure OpenAI with scripted replies.
import type { Entra } from "../entra.ts";
import {
  createNotFoundError,
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
  pushBounded,
  sleepIfPositive,
} from "../service.ts";
import { COGNITIVE_AUDIENCE } from "../tenant.ts";
import {
  HTTP_ERRORS,
  type JsonSchema,
  type ModelCall,
  type ModelFamily,
  type ModelReply,
  type ReplyStream,
  type Script,
  THROTTLING_HEADERS,
} from "./call.ts";
import { chatCompletionsProtocol } from "./chat-completions.ts";
import { responsesProtocol } from "./responses.ts";
import { checkCall } from "./validation.ts";

const API_KEY = "mock-model-key";
const DEPLOYMENTS = ["main", "fallback"];
const CHARACTERS_PER_TOKEN = 4;
const PROTOCOLS = { responses: responsesProtocol, chat: chatCompletionsProtocol };
const APIS_BY_ROUTE: Record<string, ModelCall["api"]> = {
  "POST /openai/v1/responses": "responses",
  "POST /openai/v1/chat/completions": "chat",
};

/** Generates a value for a structured-output `schema`. Arrays get two items, and strings are taken from `strings`. */
export function generateFromSchema(schema: JsonSchema, strings: string[]): unknown {
  if (schema.type === "array") return [0, 1].map(() => generateFromSchema(schema.items as JsonSchema, strings));
  if (schema.type !== "object") return strings.shift() ?? "";
  const properties = Object.entries(schema.properties as Record<string, JsonSchema>);
  return Object.fromEntries(properties.map(([name, property]) => [name, generateFromSchema(property, strings)]));
}

export const FOLLOW_UPS = ["Tell me more", "Show an example"];
const echoQuestion: Script = ({ question }) => `You said: ${question}`;
export const createDefaultCompletion = ({ schema }: ModelCall): string =>
  schema
    ? JSON.stringify(generateFromSchema(schema.schema, [...FOLLOW_UPS]))
    : "A summary of the earlier conversation.";

export class AzureOpenAi extends MockService {
  readonly settings = {
    AZURE_OPENAI_ENDPOINT: this.origin,
    AZURE_OPENAI_DEPLOYMENT: "main",
    AZURE_OPENAI_API_KEY: API_KEY,
  };
  /** Handles calls with tools, which are the steps of a turn. */
  script: Script = echoQuestion;
  /** Handles calls without tools, which are follow-ups and summaries. */
  completionScript: Script = createDefaultCompletion;
  /** The calls that reached each script. */
  readonly calls: ModelCall[] = [];
  readonly completionCalls: ModelCall[] = [];
  readonly deployments = new Set(DEPLOYMENTS);
  /** The names of tools to reject even if their schemas are valid. */
  readonly rejectedTools = new Set<string>();
  /** By deployment name. The default is `gpt`. */
  readonly families = new Map<string, ModelFamily>();
  readonly #entra: Entra;

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  override reset(): void {
    super.reset();
    this.script = echoQuestion;
    this.completionScript = createDefaultCompletion;
    this.calls.length = 0;
    this.completionCalls.length = 0;
    this.rejectedTools.clear();
    this.families.clear();
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    const api = APIS_BY_ROUTE[`${request.method} ${request.path}`];
    if (!api) throw createNotFoundError(request);
    if ((request.headers["api-key"] ?? request.token) !== API_KEY) {
      await this.#entra.signer.requireToken(request.token, COGNITIVE_AUDIENCE, "https://ai.azure.com");
    }
    const call = parseCall(api, request, this.families);
    if (!this.deployments.has(call.deployment)) {
      throw new MockHttpError(404, "DeploymentNotFound", "The API deployment for this resource does not exist.");
    }
    checkCall(call, this.rejectedTools);
    const [callLog, script] = call.tools.length
      ? [this.calls, this.script]
      : [this.completionCalls, this.completionScript];
    pushBounded(callLog, call, this.maxRecords);
    const scripted = await script(call);
    const reply = typeof scripted === "string" ? { text: scripted } : scripted;
    if (reply.rejectWith) throw HTTP_ERRORS[reply.rejectWith](api);

    const frames = PROTOCOLS[api].generateFrames(call, createReplyStream(call, reply));
    const headers = { "content-type": "text/event-stream", ...(reply.fault === "throttled" && THROTTLING_HEADERS) };
    if (call.stream) return { status: 200, headers, body: frames };
    let frame = await frames.next();
    while (!frame.done) frame = await frames.next();
    return { status: frame.value ? 200 : 500, json: frame.value };
  }
}

function parseCall(
  api: ModelCall["api"],
  { json, body, receivedAt, signal }: MockRequest,
  families: ReadonlyMap<string, ModelFamily>,
): ModelCall {
  const prompt = PROTOCOLS[api].parseRequest(json);
  const { messages, tools } = prompt;
  // A user message that follows a tool result only carries that tool's images.
  const questionIndex = messages.findLastIndex(
    ({ role, media }, index) => role === "user" && !(media.length && messages[index - 1]?.role === "tool"),
  );
  return {
    ...prompt,
    api,
    family: families.get(prompt.deployment) ?? "gpt",
    question: messages[questionIndex]?.text ?? "",
    toolResults: messages.slice(questionIndex + 1).flatMap(({ role, text }) => (role === "tool" ? [text] : [])),
    findToolName: (substring) =>
      (
        tools.find(({ name }) => name.includes(substring)) ??
        tools.find(({ description }) => description.includes(substring))
      )?.name,
    body: json as ModelCall["body"],
    byteCount: Buffer.byteLength(body),
    receivedAt,
    signal,
  };
}

/** Delays are relative to the start time, so that timer drift does not accumulate. */
async function* streamTokens(text: string, tokenMs: number, signal: AbortSignal): AsyncGenerator<string> {
  const start = performance.now();
  let tokenCount = 0;
  for (const [token] of text.matchAll(new RegExp(`.{1,${CHARACTERS_PER_TOKEN}}`, "gsu"))) {
    yield token;
    if (tokenMs) await sleepIfPositive(start + ++tokenCount * tokenMs - performance.now(), signal);
  }
}

function createReplyStream({ byteCount, signal, toolChoice }: ModelCall, reply: ModelReply): ReplyStream {
  const { text = "", firstTokenMs, tokenMs = 0, fault } = reply;
  const calls = (toolChoice === "none" ? [] : (reply.calls ?? [])).map(({ name, arguments: callArguments = {} }) => ({
    name,
    arguments: typeof callArguments === "string" ? callArguments : JSON.stringify(callArguments),
  }));
  let outputLength = calls.reduce((sum, call) => sum + call.arguments.length, 0);
  async function* generateDeltas(): AsyncGenerator<string> {
    await sleepIfPositive(firstTokenMs, signal);
    for await (const delta of typeof text === "string" ? streamTokens(text, tokenMs, signal) : text) {
      outputLength += delta.length;
      yield delta;
    }
  }
  return {
    deltas: generateDeltas(),
    calls,
    stopReason: reply.stopReason,
    async getOutcome() {
      if (fault === "stall") await sleepIfPositive(Number.POSITIVE_INFINITY, signal);
      if (fault === "stall" || fault === "break") throw new Error("Injected stream failure");
      return fault ?? "continue";
    },
    getUsage: () => ({
      input: Math.ceil(byteCount / CHARACTERS_PER_TOKEN),
      output: Math.ceil(outputLength / CHARACTERS_PER_TOKEN),
      cached: 0,
      cacheWrite: 0,
      ...reply.usage,
    }),
  };
}
