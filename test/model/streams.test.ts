// Raw event streams, including those of nonstandard servers.
import { once } from "node:events";
import { createServer } from "node:http";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { afterAll, expect, it } from "vitest";
import { useModelService } from "./support.ts";

const { createTestModel } = await useModelService();
const state = { chunks: [], staysOpen: false, request: undefined, connectionCount: 0 };
const server = createServer(async (request, response) => {
  state.request = request.resume();
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const chunk of state.chunks) await setImmediate(response.write(chunk));
  if (!state.staysOpen) response.end();
}).on("connection", () => state.connectionCount++);
await once(server.listen(0, "127.0.0.1"), "listening");
afterAll(() => server.close().closeAllConnections());

const formatEvents = (events) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);

async function replayStream(api, chunks, staysOpen = false, idleTimeoutMs = undefined) {
  Object.assign(state, { chunks, staysOpen });
  const AZURE_OPENAI_ENDPOINT = `http://127.0.0.1:${server.address().port}/v1`;
  const { runStep, received } = createTestModel(
    { MODEL_API: api, AZURE_OPENAI_ENDPOINT, AZURE_OPENAI_API_KEY: "" },
    idleTimeoutMs,
  );
  const { message, finishReason, code } = await runStep({ deadline: 0 }).catch((error) => error);
  return { text: received.text, finishReason: code ?? finishReason, calls: message.calls };
}

const createChunk = (delta, finish_reason = null) => ({ choices: [{ delta, finish_reason }] });
const createDelta = (text, output_index = 0) => ({ type: "response.output_text.delta", delta: text, output_index });
const createCompleted = (output = []) => ({ type: "response.completed", response: { output } });
const FAILED_EVENT = { type: "response.failed", response: { error: null } };
const createMessageItem = (text) => ({ type: "message", content: [{ type: "output_text", text }] });

it("uses a local server's base URL unchanged, and sends it no Entra token", async () => {
  await replayStream("chat", formatEvents([createChunk({ content: "Hi" }, "stop")]));
  expect([state.request.url, state.request.headers.authorization]).toEqual(["/v1/chat/completions", undefined]);
});

it.each([
  [
    "a refusal",
    "responses",
    [{ ...createDelta("No."), type: "response.refusal.delta" }, createCompleted()],
    "No.",
    "complete",
  ],
  ["a refusal", "chat", [createChunk({ refusal: "No." }, "stop")], "No.", "complete"],
  [
    "two messages",
    "responses",
    [createDelta("One"), createDelta("Two", 1), createCompleted()],
    "One\n\nTwo",
    "complete",
  ],
  ["text only at the end", "responses", [createCompleted([createMessageItem("Late")])], "Late", "complete"],
  [
    "a filter's reason after the failure",
    "responses",
    [createDelta("A"), FAILED_EVENT, { type: "error", error: { code: "content_filter" } }],
    "A",
    "filtered",
  ],
  [
    "content_filter after stop",
    "chat",
    [createChunk({ content: "A" }, "stop"), createChunk(undefined, "content_filter")],
    "A",
    "filtered",
  ],
  ["a flat error event", "responses", [{ type: "error", code: "context_length_exceeded" }], "", "context-overflow"],
  [
    "throttling inside the stream",
    "responses",
    [{ type: "error", error: { code: "rate_limit_exceeded", message: "Too many tokens per minute" } }],
    "",
    "unavailable",
  ],
  ["an error that is a bare string", "chat", [{ error: "the model crashed" }], "", "unavailable"],
  [
    "a malformed event",
    "responses",
    [createDelta("A"), '{"type":', createDelta("C"), createCompleted()],
    "A",
    "interrupted",
  ],
  ["an event that is a bare value", "responses", [createDelta("A"), "7", createCompleted()], "A", "interrupted"],
  [
    "an event with empty data",
    "responses",
    [createDelta("A"), "", createDelta("B"), createCompleted()],
    "AB",
    "complete",
  ],
  [
    "an event with empty data",
    "chat",
    [createChunk({ content: "A" }), "", createChunk({ content: "B" }, "stop")],
    "AB",
    "complete",
  ],
  ["[DONE] with no finish reason", "chat", [createChunk({ content: "A" }), "[DONE]"], "A", "interrupted"],
])("parses %s (%s)", async (_, api, events, text, finishReason) => {
  expect(await replayStream(api, formatEvents(events))).toMatchObject({ text, finishReason });
});

it("distinguishes tool calls by index, or by id if the index repeats", async () => {
  const createCallDelta = (index, id, name, args) =>
    createChunk({ tool_calls: [{ index, id, function: { name, arguments: args } }] });
  const deltas = [
    createCallDelta(0, "a", "one", "{"),
    createCallDelta(1, "b", "two", "["),
    createCallDelta(0, null, null, "}"),
    createCallDelta(1, "", "", "]"),
  ];
  const { calls } = await replayStream(
    "chat",
    formatEvents([...deltas, createCallDelta(undefined, "c", "three", "3"), createChunk({}, "stop")]),
  );
  expect(calls.map(Object.values)).toEqual([
    ["a", "one", "{}"],
    ["b", "two", "[]"],
    ["c", "three", "3"],
  ]);
});

it("returns at the final event even if the server keeps the stream open", async () => {
  expect(await replayStream("responses", formatEvents([createDelta("A"), createCompleted()]), true)).toMatchObject({
    finishReason: "complete",
  });
});

it("aborts an event that exceeds the size limit", async () => {
  const oversizedEvent = ["data: ", ...Array(20).fill("x".repeat(1_000_000))];
  expect(await replayStream("responses", oversizedEvent, true)).toMatchObject({ finishReason: "unavailable" });
});

it("parses the same text for any chunk boundaries, and reuses connections", async () => {
  const texts = fc.array(fc.string({ unit: "grapheme", minLength: 1 }), { minLength: 1 });
  const initialConnectionCount = state.connectionCount;
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom("chat", "responses"),
      texts,
      fc.integer({ min: 1, max: 60 }),
      async (api, deltas, size) => {
        const events =
          api === "chat"
            ? [...deltas.map((content) => createChunk({ content })), createChunk({}, "stop"), "[DONE]"]
            : [...deltas.map((text) => createDelta(text)), createCompleted()];
        const bytes = Buffer.from(formatEvents(events).join(""));
        const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
          bytes.subarray(index * size, (index + 1) * size),
        );
        expect(await replayStream(api, chunks)).toMatchObject({ text: deltas.join(""), finishReason: "complete" });
      },
    ),
    { seed: 1, numRuns: 40 },
  );
  expect(state.connectionCount - initialConnectionCount).toBeLessThan(5);
});

it("skips comments, and named keep-alive events that are not JSON", async () => {
  const chunks = [
    ": processing\n\n",
    "event: ping\ndata: ping\n\n",
    ...formatEvents([createDelta("A"), createCompleted()]),
  ];
  expect(await replayStream("responses", chunks)).toMatchObject({ text: "A", finishReason: "complete" });
});

it("keeps the result if the stream stalls after finish_reason", async () => {
  const chunks = formatEvents([createChunk({ content: "A" }, "stop")]);
  expect(await replayStream("chat", chunks, true, 500)).toMatchObject({ text: "A", finishReason: "complete" });
});
