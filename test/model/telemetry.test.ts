import { metrics, trace } from "@opentelemetry/api";
import { InMemoryMetricExporter, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { expect, it, onTestFinished } from "vitest";
import { createUserMessage, useModelService } from "./support.ts";

const { service, createTestModel } = await useModelService();

it("records each request by the GenAI conventions, without its content", async () => {
  const spans = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter: spans })] }));
  onTestFinished(() => {
    trace.disable();
    metrics.disable();
  });
  const reader = new PeriodicExportingMetricReader({ exporter: new InMemoryMetricExporter(1) });
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  service.injectFault({ status: 503 });
  service.script = () => ({ text: "secret", usage: { input: 30, output: 4 } });

  await createTestModel().runStep({ messages: [createUserMessage("secret")] });

  const recordedSpans = spans.getFinishedSpans().map(({ name, attributes }) => ({ name, ...attributes }));
  expect(recordedSpans).toMatchObject([
    { name: "chat main", "error.type": "unavailable" },
    { name: "chat main", "gen_ai.provider.name": "azure.ai.openai", "gen_ai.usage.input_tokens": 30 },
  ]);
  expect(JSON.stringify(recordedSpans)).not.toContain("secret");
  const collectedMetrics = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
  const getDataPoints = (name) => collectedMetrics.find(({ descriptor }) => descriptor.name === name).dataPoints;
  expect(getDataPoints("gen_ai.client.token.usage").map(({ value }) => value.sum)).toEqual([30, 4]);
  expect(getDataPoints("gen_ai.client.operation.duration")).toHaveLength(2);
});
