import { describe, expect, it, onTestFinished, vi } from "vitest";
import {
  createErrorResponse,
  createTool,
  createUserMessage,
  FALLBACK,
  IMAGE,
  isPrimaryRequest,
  useModelService,
} from "./support.ts";

const { service, createTestModel, getRequestedDeployments } = await useModelService();
const SCHEMA = {
  name: "list",
  schema: { type: "object", properties: { a: { type: "string" } }, required: ["a"], additionalProperties: false },
};
const appendToolResults = ({ message }) => [
  message,
  ...message.calls.map(({ id }) => ({ role: "tool", callId: id, text: "Found" })),
];

describe.each(["responses", "chat"])("over %s", (api) => {
  const createModel = (settings, idleTimeoutMs) => createTestModel({ MODEL_API: api, ...settings }, idleTimeoutMs);

  it("streams the text and reports usage", async () => {
    service.script = () => ({ text: "Grüße 👋 from the model", usage: { input: 90, cached: 64, output: 7 } });
    const { runStep, received } = createModel();
    expect(await runStep()).toMatchObject({
      message: { text: "Grüße 👋 from the model", calls: [] },
      finishReason: "complete",
      usage: { input: 90, cachedInput: 64, output: 7 },
    });
    expect(received).toEqual({ text: "Grüße 👋 from the model", retryWaitCount: 0 });
  });

  it("returns tool calls, and continues from their results after JSON serialization", async () => {
    const calls = [
      { name: "search", arguments: '{"q":1}' },
      { name: "send", arguments: "{broken" },
    ];
    service.script = ({ toolResults }) => (toolResults.length ? toolResults.join("+") : { text: "Looking.", calls });
    const first = await createModel().runStep();
    expect(first.message.calls).toMatchObject(calls);
    const messages = JSON.parse(JSON.stringify([createUserMessage("Hi"), ...appendToolResults(first)]));
    expect((await createModel().runStep({ messages })).message.text).toBe("Found+Found");
    expect(service.rejections).toEqual([]);
  });

  it("sends the user's images and PDFs, and the images of tool results", async () => {
    const calls = ["a", "b"].map((id) => ({ id, name: "search", arguments: "{}" }));
    await createModel().runStep({
      messages: [
        createUserMessage("Look", IMAGE, { type: "pdf", name: "plan.pdf", base64: "cGRm" }),
        { role: "assistant", text: "", calls },
        { role: "tool", callId: "a", text: "A chart", images: [{ ...IMAGE, base64: "Y2hhcnQ=" }] },
        { role: "tool", callId: "b", text: "Nothing" },
      ],
    });
    expect(service.calls[0].messages.flatMap(({ media }) => media.map(({ dataUrl }) => dataUrl))).toEqual([
      "data:image/png;base64,aW1n",
      "data:application/pdf;base64,cGRm",
      "data:image/png;base64,Y2hhcnQ=",
    ]);
  });

  it.each([[[]], [[IMAGE]]])("replaces a lone surrogate, and nothing else (%#)", async (media) => {
    const escapedText = "👋 \\ud83d \\";
    service.script = () => "Read";
    const tools = [{ ...createTool("search"), description: "Cut \ud83d" }];
    await createModel().runStep({ messages: [createUserMessage(`${escapedText}\udc4b`, ...media)], tools });
    const sent = JSON.stringify(service.requests[0].json);
    expect(sent).toContain(JSON.stringify(`${escapedText}\uFFFD`));
    expect(sent).toContain('"Cut \uFFFD"');
  });

  it("retries without a tool's rejected image, but not without the user's", async () => {
    const when = ({ json }) => JSON.stringify(json).includes(IMAGE.base64);
    service.injectFault({ ...createErrorResponse({ code: "image_parse_error" }), when, times: 9 });
    service.script = ({ toolResults }) => toolResults[0];
    const toolMessages = [
      { role: "assistant", text: "", calls: [{ id: "a", name: "search", arguments: "{}" }] },
      { role: "tool", callId: "a", text: "A chart", images: [IMAGE] },
    ];
    const { message } = await createModel().runStep({ messages: [createUserMessage("Hi"), ...toolMessages] });
    expect(message.text).toBe("A chart\n[images left out: they could not be read]");
    const withUserImage = createModel().runStep({ messages: [createUserMessage("Hi", IMAGE), ...toolMessages] });
    await expect(withUserImage).rejects.toMatchObject({ code: "media-refused" });
  });

  it("sends large media in chunks, escaped and with the exact content length", async () => {
    const base64 = `${"QUJD".repeat(200_000)}"\\é`;
    await createModel().runStep({ messages: [createUserMessage("Look", { ...IMAGE, base64 })] });
    expect(service.calls[0].messages[0].media[0].dataUrl).toBe(`data:image/png;base64,${base64}`);
    expect(service.requests[0].headers["content-length"]).toBe(String(service.calls[0].byteCount));
  });

  it("uses an Entra token when there is no key", async () => {
    expect((await createModel({ AZURE_OPENAI_API_KEY: "" }).runStep()).message.text).toBe("You said: Hi");
  });

  it.each(["length", "filtered"])(
    "keeps the text and drops the tool calls if the finish reason is %s",
    async (finishReason) => {
      service.script = () => ({ text: "So far", calls: [{ name: "send" }], stopReason: finishReason });
      expect(await createModel().runStep()).toMatchObject({ finishReason, message: { text: "So far", calls: [] } });
    },
  );

  it.each(["break", "stall", "end", "error"])(
    "retries after the stream fault %s, unless text was emitted",
    async (fault) => {
      const replies = [{ fault }, { text: "Half", fault }];
      service.script = () => replies.shift();
      const { runStep, received } = createModel({}, fault === "stall" ? 500 : undefined);
      await expect(runStep()).rejects.toMatchObject({ code: "interrupted" });
      expect([received.text, service.calls.length]).toEqual(["Half", 2]);
    },
  );

  it.each([
    ["filtered", "filtered"],
    ["overflow", "context-overflow"],
    ["media", "media-refused"],
  ])("does not retry a prompt that is rejected as %s", async (rejectWith, code) => {
    service.script = () => ({ rejectWith });
    await expect(createModel(FALLBACK).runStep({ messages: [createUserMessage("Look", IMAGE)] })).rejects.toMatchObject(
      { code },
    );
    expect(getRequestedDeployments()).toEqual(["main"]);
  });

  it("names the tool whose definition is rejected", async () => {
    service.rejectedTools.add("send");
    await expect(createModel().runStep()).rejects.toMatchObject({ code: "tool-refused", toolName: "send" });
    const tools = [{ name: "wordy", description: "x".repeat(2000), parameters: { type: "object", properties: {} } }];
    await expect(createModel().runStep({ tools })).rejects.toMatchObject({ code: "tool-refused", toolName: "wordy" });
  });

  it("closes the connection when the signal aborts", async () => {
    service.script = () => ({ text: "word ".repeat(1000), tokenMs: 20 });
    const controller = new AbortController();
    const { runStep, received } = createModel();
    const outcome = runStep({ signal: controller.signal }).catch((reason) => reason);
    await vi.waitFor(() => expect(received.text).not.toBe(""));
    controller.abort("stopped");
    expect(await outcome).toBe("stopped");
    await vi.waitFor(() => expect(service.calls[0].signal.aborted).toBe(true));
  });

  it("sends completions with a low token limit, minimal effort and structured output", async () => {
    const { text, usage } = await createModel({ MODEL_REASONING_EFFORT: "high" }).complete({ schema: SCHEMA });
    expect([JSON.parse(text), usage.output > 0]).toEqual([{ a: "Tell me more" }, true]);
    const { body } = service.completionCalls[0];
    expect(body.reasoning?.effort ?? body.reasoning_effort).toBe("none");
    expect(body.max_output_tokens ?? body.max_completion_tokens).toBe(2000);
  });

  it.each([
    [{ text: '{"a":"cut', stopReason: "length" }, "interrupted"],
    [{ text: "{}", stopReason: "filtered" }, "filtered"],
    [{ text: "I can't help with that." }, "rejected"],
  ])("rejects a completion whose reply is %j", async (reply, code) => {
    service.completionScript = () => reply;
    await expect(createModel().complete({ schema: SCHEMA })).rejects.toMatchObject({ code });
  });
});

describe("encrypted reasoning", () => {
  const callToolThenAnswer = ({ toolResults }) =>
    toolResults.length ? "Done" : { text: "Looking.", calls: [{ name: "search" }] };
  const getLastInputTypes = () =>
    service.requests
      .at(-1)
      .json.input.slice(1)
      .map(({ type, role, phase }) => phase ?? type ?? role);

  it("is sent to the deployment that produced it, and only the phase to another", async () => {
    service.script = callToolThenAnswer;
    const { runStep } = createTestModel(FALLBACK);
    const messages = [createUserMessage("Hi"), ...appendToolResults(await runStep())];
    await runStep({ messages });
    expect(service.calls[1].body).toMatchObject({ store: false, prompt_cache_key: "chat" });
    expect(getLastInputTypes()).toEqual(["user", "reasoning", "commentary", "function_call", "function_call_output"]);
    service.injectFault({ status: 503, when: isPrimaryRequest });
    expect((await runStep({ messages })).message.text).toBe("Done");
    expect(getLastInputTypes()).toEqual(["user", "commentary", "function_call", "function_call_output"]);
    expect(service.rejections).toEqual([]);
  });

  it("is omitted when the deployment can no longer decrypt it", async () => {
    const { runStep } = createTestModel();
    const { message } = await runStep();
    message.providerState.items[0].encrypted_content = "from an older version";
    expect(
      (await runStep({ messages: [createUserMessage("Hi"), message, createUserMessage("More")] })).message.text,
    ).toBe("You said: More");
  });

  it("is not requested again from a model that does not support it", async () => {
    const error = { message: "Encrypted content is not supported with this model.", param: "include" };
    service.injectFault({ ...createErrorResponse(error), when: ({ json }) => "include" in json, times: 9 });
    const { runStep } = createTestModel();
    await runStep({ messages: [createUserMessage("Hi"), (await runStep()).message, createUserMessage("More")] });
    expect([service.requests.length, service.rejections]).toEqual([3, []]);
  });

  it.each([["minimal"], ["low"], [undefined]])(
    "uses %s, the lowest effort that the model supports, for later completions",
    async (lowestEffort) => {
      const error = { code: "unsupported_value", param: "reasoning.effort", message: "Unsupported value" };
      service.injectFault({
        ...createErrorResponse(error),
        when: ({ json }) => json.reasoning?.effort !== lowestEffort,
        times: 9,
      });
      const { complete } = createTestModel();
      await complete();
      service.requests.length = 0;
      await complete();
      expect(service.requests.map(({ json }) => json.reasoning?.effort)).toEqual([lowestEffort]);
    },
  );
});

describe("configuration", () => {
  it.each([
    [{ AZURE_OPENAI_API_KEY: "wrong" }, undefined, /API key/],
    [{ AZURE_OPENAI_DEPLOYMENT: "missing" }, undefined, /DeploymentNotFound.*deployment's name/],
    [{ AZURE_OPENAI_API_KEY: "", IDENTITY_ENDPOINT: "" }, undefined, /no API key/],
    [{}, createErrorResponse({ param: "reasoning.effort" }), /MODEL_REASONING_EFFORT/],
    [{}, createErrorResponse({ param: "max_output_tokens" }), /MODEL_MAX_OUTPUT_TOKENS/],
    [{}, createErrorResponse({ code: "insufficient_quota" }, 429), /quota/],
    [{}, { status: 200, json: undefined, body: "<html>", headers: { "content-type": "text/html" } }, /endpoint/],
  ])("fails without a retry and names the setting to check (%#)", async (settings, fault, expectedHint) => {
    if (fault) service.injectFault(fault);
    await expect(createTestModel(settings).runStep()).rejects.toMatchObject({
      code: "rejected",
      message: expect.stringMatching(expectedHint),
    });
  });

  it("ignores the OPENAI_* environment variables", async () => {
    const variables = {
      OPENAI_API_KEY: "from-environment",
      OPENAI_ADMIN_KEY: "from-environment",
      OPENAI_ORG_ID: "from-environment",
      OPENAI_PROJECT_ID: "from-environment",
      OPENAI_BASE_URL: `${service.settings.AZURE_OPENAI_ENDPOINT}/from-environment`,
      OPENAI_CUSTOM_HEADERS: "x-custom: from-environment",
      OPENAI_LOG: "debug",
    };
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    using debug = vi.spyOn(console, "debug");
    using info = vi.spyOn(console, "info");
    await createTestModel().runStep();
    const [{ path, headers }] = service.requests;
    expect(path + JSON.stringify(headers)).not.toContain("from-environment");
    expect([debug.mock.calls, info.mock.calls]).toEqual([[], []]);
  });

  it("sends no request on preload", async () => {
    const { preload, runStep } = createTestModel();
    preload();
    await runStep();
    expect(service.requests).toHaveLength(1);
  });

  it("does not follow a redirect", async () => {
    service.injectFault({ status: 307, headers: { location: "/openai/v1/responses" } });
    await expect(createTestModel().runStep()).rejects.toMatchObject({ code: "rejected" });
    expect(service.requests).toHaveLength(1);
  });

  it("omits the service's error message, which can quote the prompt", async () => {
    service.injectFault({
      ...createErrorResponse({ code: "the salary of Ana", message: "Invalid value: 'the salary of Ana'" }),
      times: 2,
    });
    await expect(createTestModel().runStep()).rejects.toThrow(/^Deployment main returned an error \(400\)$/);
  });

  it.each([["/"], ["/openai"], ["/openai/deployments/main/chat/completions?api-version=2024-10-21"]])(
    "accepts the endpoint path %s",
    async (path) => {
      await createTestModel({ AZURE_OPENAI_ENDPOINT: service.settings.AZURE_OPENAI_ENDPOINT + path }).runStep();
      expect(service.requests[0].path).toBe("/openai/v1/responses");
    },
  );
});

describe("a nonstandard response", () => {
  it("is parsed as a completion without a JSON content type or a message's content", async () => {
    const output = [{ type: "message" }, { type: "message", content: [{ text: "Summary" }] }];
    const body = JSON.stringify({ object: "response", status: "completed", output });
    service.injectFault({ status: 200, json: undefined, body, headers: { "content-type": "text/plain" } });
    expect((await createTestModel().complete()).text).toBe("Summary");
  });

  it.each([
    ["a flat error", { code: "context_length_exceeded" }, "context-overflow"],
    ["a string-valued error", { error: "The prompt is too long" }, "context-overflow"],
    ["an error over 1 MB", { error: { message: "x".repeat(2_000_000) } }, "unavailable"],
  ])("is classified if it is %s", async (_, json, code) => {
    service.injectFault({ status: 400, json });
    await expect(createTestModel().runStep({ deadline: 0 })).rejects.toMatchObject({ code });
  });

  it.each(["runStep", "complete"])("times out in %s if its headers never arrive", async (method) => {
    service.injectFault({ delayMs: Infinity });
    await expect(createTestModel({}, 250)[method]({ deadline: 0 })).rejects.toMatchObject({ code: "unavailable" });
  });
});
