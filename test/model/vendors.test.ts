// What differs between model families: prompt caching, reasoning, throttling and filter reports.
import { once } from "node:events";
import { createServer } from "node:http";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { REASONING_CONTENT } from "../../local/mocks/model/vendors.ts";
import { describeError } from "../../shared/lib/errors.ts";
import { captureLogs } from "../../shared/lib/log.ts";
import { joinMessages, MessageJoiner } from "../../shared/model/message-joiner.ts";
import { ThinkBlockFilter } from "../../shared/model/think-blocks.ts";
import {
  createErrorResponse,
  createUserMessage,
  FALLBACK,
  IMAGE,
  isPrimaryRequest,
  useModelService,
} from "./support.ts";

const { service, createTestModel } = await useModelService();
const CHAT_API = { MODEL_API: "chat" };
const hasBreakpoint = ({ json }) => JSON.stringify(json).includes("prompt_cache_breakpoint");

function injectStream(events, headers = {}) {
  const body = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
  service.injectFault({
    status: 200,
    json: undefined,
    body,
    headers: { "content-type": "text/event-stream", ...headers },
  });
}

/** Runs a step that calls two tools, then `beforeAnswer`, then the step that answers. Returns the answer. */
async function runToolTurn({ runStep }, beforeAnswer = () => {}) {
  service.script = ({ toolResults }) =>
    toolResults.length ? "Done" : { calls: [{ name: "search" }, { name: "send" }] };
  const { message } = await runStep();
  const results = message.calls.map(({ id }) => ({ role: "tool", callId: id, text: "Found" }));
  beforeAnswer();
  const messages = JSON.parse(JSON.stringify([createUserMessage("Hi"), message, ...results]));
  return (await runStep({ messages })).message.text;
}

describe("prompt caching", () => {
  it("is not requested again from a model that rejects breakpoints", async () => {
    service.families.set("main", "gpt-legacy");
    const model = createTestModel();
    expect(await runToolTurn(model)).toBe("Done");
    await model.runStep();
    expect(service.requests.map(hasBreakpoint)).toEqual([true, false, false, false]);
    expect(service.requests.at(-1).json.instructions).toBe("Be brief.");
  });

  it("is given up if a server rejects breakpoints without naming them", async () => {
    service.injectFault({ ...createErrorResponse({ message: "Bad request" }, 422), when: hasBreakpoint, times: 9 });
    const { runStep } = createTestModel();
    await runStep();
    await runStep();
    expect(service.requests.map(hasBreakpoint)).toEqual([true, false, false]);
  });

  it("is kept after an error that removing the breakpoints did not avoid", async () => {
    service.injectFault({ ...createErrorResponse({ message: "Bad request" }), times: 2 });
    const { runStep } = createTestModel();
    await expect(runStep()).rejects.toMatchObject({ code: "rejected" });
    await runStep();
    expect(service.requests.map(hasBreakpoint)).toEqual([true, false, true]);
  });

  it("omits a cache key that the server rejects", async () => {
    const error = { message: "Unrecognized request argument supplied: prompt_cache_key" };
    service.injectFault({ ...createErrorResponse(error), when: ({ json }) => "prompt_cache_key" in json, times: 9 });
    expect(await runToolTurn(createTestModel())).toBe("Done");
    expect(service.requests).toHaveLength(3);
  });
});

describe("reasoning in Chat Completions", () => {
  it.each(["gemini", "deepseek"])("is sent back to %s, and is not shown", async (family) => {
    service.families.set("main", family);
    const model = createTestModel(CHAT_API);
    await runToolTurn(model);
    expect([model.received.text, service.rejections]).toEqual(["Done", []]);
    expect(service.calls[1].body.messages[2].reasoning_content).toBe(
      family === "deepseek" ? REASONING_CONTENT : undefined,
    );
  });

  it.each([
    ["gemini", "gpt"],
    ["deepseek", "gpt"],
    ["gpt", "gemini"],
    ["gemini", "deepseek"],
  ])("does not prevent a failover from %s to %s in the middle of a turn", async (primary, fallback) => {
    service.families.set("main", primary).set("fallback", fallback);
    const failPrimary = () => service.injectFault({ status: 503, when: isPrimaryRequest });
    expect(await runToolTurn(createTestModel({ ...CHAT_API, ...FALLBACK }), failPrimary)).toBe("Done");
    expect(service.calls.at(-1).deployment).toBe("fallback");
  });

  it("is omitted for a server that returns it but rejects it as input", async () => {
    service.families.set("main", "deepseek");
    expect(await runToolTurn(createTestModel(CHAT_API), () => void service.families.clear())).toBe("Done");
  });

  it("is not shown from an array-valued delta, whose text is", async () => {
    const thinking = { type: "thinking", thinking: [{ type: "text", text: "Draft." }] };
    const contents = [[thinking], [thinking, { type: "text", text: "Do not " }], "restart the server."];
    injectStream([
      ...contents.map((content) => ({ choices: [{ delta: { content } }] })),
      { choices: [{ finish_reason: "stop" }] },
    ]);
    expect((await createTestModel(CHAT_API).runStep()).message.text).toBe("Do not restart the server.");
  });

  it("is not part of a completion with array-valued content", async () => {
    const content = [
      { type: "thinking", thinking: "Draft." },
      { type: "text", text: "Summary" },
    ];
    service.injectFault({ status: 200, json: { choices: [{ finish_reason: "stop", message: { content } }] } });
    expect((await createTestModel(CHAT_API).complete()).text).toBe("Summary");
  });
});

describe.each(["responses", "chat"])("over %s", (api) => {
  const createModel = () => createTestModel({ MODEL_API: api });

  it("hides a think block in a step and in a completion", async () => {
    service.script = service.completionScript = () => "<think>\nDraft.\n</think>\n\nAt nine.";
    const { runStep, complete, received } = createModel();
    expect([(await runStep()).message.text, received.text, (await complete()).text]).toEqual(Array(3).fill("At nine."));
  });

  it("retries a stream that breaks inside a think block", async () => {
    const replies = [{ text: "<think>Draft", fault: "break" }, "At nine."];
    service.script = () => replies.shift();
    expect((await createModel().runStep()).message.text).toBe("At nine.");
  });

  it("reports the delay of throttling inside a 200 stream", async () => {
    service.script = () => ({ fault: "throttled" });
    await expect(createModel().runStep({ deadline: 0 })).rejects.toMatchObject({
      code: "unavailable",
      retryAfterMs: 200,
    });
  });

  it.each([{ rejectWith: "filtered" }, { text: "So far", stopReason: "filtered" }])(
    "logs the filter's categories for %j",
    async (reply) => {
      service.script = () => reply;
      const entries = await captureLogs(async (entries) => {
        await createModel()
          .runStep()
          .catch(() => {});
        return entries;
      });
      expect(entries).toMatchObject([{ event: "model.filtered", deployment: "main", categories: ["violence"] }]);
    },
  );

  it("describes a network error without a stack frame", async () => {
    const { runStep } = createTestModel({ MODEL_API: api, AZURE_OPENAI_ENDPOINT: await getClosedOrigin() });
    expect(await runStep({ deadline: 0 }).catch(describeError)).toMatch(
      /^unavailable: The request to deployment main failed <- unreachable: [^<]+ <- Error ECONNREFUSED$/,
    );
  });
});

// The errors are those of llama.cpp build 9222.
describe("llama.cpp", () => {
  it("gets the history's assistant messages with a type", async () => {
    const when = ({ json }) => json.input.some(({ role, type }) => role === "assistant" && !type);
    service.injectFault({
      ...createErrorResponse({ code: 400, message: "Cannot determine type of 'item'" }),
      when,
      times: 9,
    });
    const messages = [
      createUserMessage("Hi"),
      { role: "assistant", text: "Hello", calls: [] },
      createUserMessage("More"),
    ];
    expect((await createTestModel().runStep({ messages })).message.text).toBe("You said: More");
  });

  it.each([
    [
      500,
      "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
      "media-refused",
    ],
    [400, "unsupported content[].type", "media-refused"],
    [
      400,
      "request (9031 tokens) exceeds the available context size (4096 tokens), try increasing it",
      "context-overflow",
    ],
  ])("is not retried after status %i with %j", async (status, message, code) => {
    service.injectFault(createErrorResponse({ code: status, message }, status));
    const messages = [createUserMessage("Look", IMAGE)];
    await expect(createTestModel(CHAT_API).runStep({ messages })).rejects.toMatchObject({ code });
  });
});

async function getClosedOrigin() {
  await using server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

it.each([
  [{ "retry-after": "7", "x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "60" }, 7000],
  [{ "x-ratelimit-remaining-tokens": "-40", "x-ratelimit-reset-tokens": "42" }, 42_000],
  [{ "x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1m2.5s" }, 62_500],
  [{ "x-ratelimit-remaining-requests": "9", "x-ratelimit-reset-requests": "60" }, undefined],
])("derives the retry delay from the headers %j of a 200 stream", async (headers, retryAfterMs) => {
  injectStream([{ type: "error", error: { code: "429", message: "Too many tokens" } }], headers);
  await expect(createTestModel().runStep({ deadline: 0 })).rejects.toMatchObject({ code: "unavailable", retryAfterMs });
});

it.each([
  [" <think>A</think>\n<think></think> B <think>C</think>", "B <think>C</think>"],
  ["[THINK]A </think> [/THINK]B", "B"],
  ["<thought>Never closed", ""],
  ["<table> and `<think>`", "<table> and `<think>`"],
  ["<thin", "<thin"],
])("filters %j as %j for any chunk length", (text, expected) => {
  for (let length = 1; length <= text.length; length++) {
    const filter = new ThinkBlockFilter();
    const chunks = text.match(new RegExp(`.{1,${length}}`, "gs"));
    expect(chunks.map((chunk) => filter.push(chunk)).join("") + filter.flush()).toBe(expected);
  }
});

describe("several messages in one response", () => {
  it.each([
    [["At nine.", "At nine."], "At nine."],
    [["At nine.", "At nine. Closed on Sundays."], "At nine. Closed on Sundays."],
    [["At nine.", "At ten."], "At nine.\n\nAt ten."],
    [["Not yet.", "No"], "Not yet.\n\nNo"],
    [["One", "Two", "One\n"], "One\n\nTwo"],
  ])("shows %j as %j", async (texts, expected) => {
    const deltas = texts.flatMap((text, output_index) =>
      [...text].map((delta) => ({ type: "response.output_text.delta", output_index, delta })),
    );
    injectStream([...deltas, { type: "response.completed", response: {} }]);
    expect((await createTestModel().runStep()).message.text).toBe(expected);
  });

  it("are joined alike for any chunk boundaries", async () => {
    await fc.assert(
      fc.property(fc.array(fc.string({ unit: fc.constantFrom(..."ab \n"), maxLength: 4 })), (messages) => {
        const joiner = new MessageJoiner();
        const texts = messages.map(
          (text) => [...text].map((delta) => joiner.push(delta)).join("") + joiner.endMessage(),
        );
        expect(texts.join("")).toBe(joinMessages(messages));
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});
