import { context, propagation, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { expect, it, onTestFinished } from "vitest";
import { startTestServers } from "./fixtures.ts";
import { createReadTool, createTestService, createToolRequest, invokeTool } from "./harness.ts";

it("traces a call in MCP's conventions, without its arguments, and propagates the trace context", async () => {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());
  onTestFinished(() => {
    for (const api of [trace, context, propagation]) api.disable();
  });
  const mocks = await startTestServers({ mail: { tools: [createReadTool("look")] } });
  const catalog = await createTestService(mocks.gatewaySettings).addToolServersToAgent(createToolRequest());
  await invokeTool(catalog.getTool("mail__look"), { query: "hush" });

  const span = exporter.getFinishedSpans().find(({ name }) => name === "tools/call look");
  expect(span.attributes).toEqual({
    "mcp.method.name": "tools/call",
    "mcp.protocol.version": "2025-06-18",
    "gen_ai.tool.name": "look",
    "network.transport": "tcp",
    "server.address": "127.0.0.1",
  });
  const { traceId, spanId } = span.spanContext();
  expect(mocks.findRequests("tools/call")).toMatchObject([
    {
      headers: { "x-ms-trace-id": traceId, "x-ms-span-id": spanId },
      body: { params: { _meta: { traceparent: `00-${traceId}-${spanId}-01` } } },
    },
  ]);
});
