import { afterAll, beforeEach, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createBarrier, startTestEnvironment, waitUntil } from "../support/environment.ts";
import { startCollector } from "./collector.ts";

/** Appears in every message, argument, result and answer, so that a leak of any of them is detected. */
const PRIVATE_TEXT = "tangerine";

const collector = await startCollector();
const environment = await startTestEnvironment({
  agent365: true,
  shield: true,
  settings: {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_BSP_SCHEDULE_DELAY: "50",
    OTEL_METRIC_EXPORT_INTERVAL: "200",
  },
  configureMocks: (mocks) =>
    mocks.mountGatewayServer("mcp_MailTools", {
      tools: [
        { name: "search", readOnly: true, run: () => `Found ${PRIVATE_TEXT}` },
        { name: "broken", readOnly: true, run: () => Promise.reject(new Error(`No ${PRIVATE_TEXT}`)) },
        { name: "send", run: () => `Sent ${PRIVATE_TEXT}` },
      ],
    }),
});

afterAll(async () => {
  await environment.close();
  collector.close();
});

beforeEach(() => {
  environment.reset();
  environment.model.script = ({ question, toolResults, findToolName }) => {
    const name = findToolName(question.match(/use (\w+)/)[1]);
    return toolResults.length ? `Done, ${PRIVATE_TEXT}.` : { calls: [{ name, arguments: { text: PRIVATE_TEXT } }] };
  };
  return () => expect(JSON.stringify(collector.requests) + environment.log).not.toMatch(/tangerine|eyJ/);
});

/** Returns the spans of the last turn of `chat`, including those of its queue invocations. */
async function waitForTrace(chat) {
  const [{ traceId }] = await chat.loadTurns(1);
  const getSpans = () => collector.getSpans().filter((span) => span.traceId === traceId);
  const hasEnded = () =>
    ["accept", "invoke_agent", "threat_report"].every((name) => getSpans().some((span) => span.name === name));
  await waitUntil("the trace", hasEnded);
  return getSpans();
}

const waitForDataPoint = (name, attributes = {}) =>
  waitUntil(name, () =>
    collector
      .getDataPoints(name)
      .findLast((point) => Object.entries(attributes).every(([key, value]) => point.attributes[key] === value)),
  );

it("records a turn as one trace with the stored trace id and with GenAI and MCP attributes", async () => {
  const chat = environment.createChat();
  await chat.sendAndWaitForReply(`Please use search for ${PRIVATE_TEXT}`);
  const spans = await waitForTrace(chat);
  expect(new Set(collector.getSpans().map(({ traceId }) => traceId)).size).toBe(1);
  expect(spans.filter(({ parentSpanId }) => !parentSpanId).map(({ name }) => name)).toEqual(["accept"]);
  expect(spans.map(({ attributes }) => attributes)).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ "gen_ai.operation.name": "invoke_agent" }),
      expect.objectContaining({ "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": expect.any(Number) }),
      expect.objectContaining({ "gen_ai.operation.name": "execute_tool" }),
      expect.objectContaining({ "mcp.method.name": "tools/call", "gen_ai.tool.name": "search" }),
    ]),
  );
  expect(await waitForDataPoint("agent.turns", { ending: "answered" })).toMatchObject({ asDouble: 1 });
  expect(await waitForDataPoint("agent.time_to_first_text")).toMatchObject({ count: 1 });
  expect((await waitForDataPoint("gen_ai.client.token.usage", { "gen_ai.token.type": "output" })).sum).toBeGreaterThan(
    0,
  );
});

it("records an approved write, which runs from the queue, in the trace of its card action", async () => {
  const chat = environment.createChat();
  const card = await chat.sendAndWaitForReply(`Please use send with ${PRIVATE_TEXT}`);
  await chat.waitForReply(() => chat.clickButton(card, wording.approval.buttons.approve));
  expect((await waitForTrace(chat)).map(({ name }) => name)).toContain("tools/call send");
});

it("counts a tool that fails", async () => {
  await environment.createChat().sendAndWaitForReply(`Please use broken on ${PRIVATE_TEXT}`);
  expect(await waitForDataPoint("agent.tool.failures")).toMatchObject({ asDouble: 1 });
});

it("logs turn.failed, and shows the trace id as the reference", async () => {
  environment.model.injectFault({
    status: 400,
    json: { error: { code: "bad", message: PRIVATE_TEXT } },
    times: Infinity,
  });
  const chat = environment.createChat();
  const { text } = await chat.sendAndWaitForReply(PRIVATE_TEXT);
  const [{ traceId }] = await waitForTrace(chat);
  expect(text).toContain(traceId);
  expect(environment.log).toContain(`"event":"turn.failed","reference":"${traceId}"`);
  expect(await waitForDataPoint("agent.turns", { ending: "failed" })).toMatchObject({ asDouble: 1 });
});

it("counts a recovery, and continues the trace in the recovering instance", async () => {
  const modelBarrier = createBarrier();
  environment.model.script = () => modelBarrier.wait().then(() => `Done, ${PRIVATE_TEXT}.`);
  const chat = environment.createChat();
  const sent = chat.sendMessage(PRIVATE_TEXT).catch(() => {});
  await modelBarrier.reached;
  await Promise.all([environment.restartInstances(), sent]);
  modelBarrier.release();
  // Expires the killed instance's lease, so that recovery starts immediately.
  const { store, queues } = environment.storage;
  const { head, etag } = await store.load(chat.conversationKey, 1);
  await store.commit(chat.conversationKey, etag, { head: { ...head, lease: { ...head.lease, expiresAt: 0 } } });
  await queues.enqueueRecovery({ key: chat.conversationKey }, 0);

  expect(await waitForDataPoint("agent.recoveries")).toMatchObject({ asDouble: 1 });
  const [{ traceId }] = await chat.loadTurns(1);
  await waitUntil("the new instance's span", () =>
    collector.getSpans().some((span) => span.traceId === traceId && span.name === "invoke_agent"),
  );
});
