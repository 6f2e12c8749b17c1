import http from "node:http";
import https from "node:https";
import { context, metrics, propagation, trace } from "@opentelemetry/api";
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { azureHttpClient } from "../../shared/lib/azure-http.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { getTraceparent, incrementCounter, recordHistogram, withSpan } from "../../shared/lib/tracing.ts";
import { createAzureMonitorDestination } from "../../shared/telemetry/azure-monitor.ts";
import { startTelemetry } from "../../shared/telemetry/index.ts";
import { startCollector } from "./collector.ts";

let collector: Awaited<ReturnType<typeof startCollector>>;
let telemetry: Awaited<ReturnType<typeof startTelemetry>>;
const credentials = { getAppToken: async (scope) => `token-for-${scope}` };

async function startWithSettings(values) {
  telemetry = await startTelemetry({ ...values, getSetting: (name) => values[name] }, credentials);
}

beforeEach(async () => {
  collector = await startCollector();
});

afterEach(async () => {
  await telemetry?.close();
  for (const api of [context, metrics, propagation, trace]) api.disable();
  collector.close();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

it("traces nothing when no destination is set", async () => {
  await startWithSettings({});
  expect(telemetry).toBeUndefined();
  expect(await withSpan("turn", {}, async () => getTraceparent())).toBeUndefined();
});

describe("OTLP", () => {
  it("keeps one trace across awaits and a stored traceparent, and applies the OTEL_* variables", async () => {
    vi.stubEnv("OTEL_BSP_SCHEDULE_DELAY", "10");
    vi.stubEnv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=abc");
    vi.stubEnv("OTEL_SERVICE_NAME", "helpdesk");
    await startWithSettings({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
    const stored = await withSpan("accept", {}, () => sleep(1).then(getTraceparent));
    await withSpan("later", {}, async () => {}, stored);
    await vi.waitUntil(() => collector.getSpans().length === 2, 4000);
    const [accept, later] = collector.getSpans();
    expect(later).toMatchObject({ traceId: accept.traceId, parentSpanId: accept.spanId });
    expect(collector.getResource()["service.name"]).toBe("helpdesk");
    expect(collector.requests[0].headers["x-api-key"]).toBe("abc");
  });

  it.each([
    ["always_on", "", 2],
    ["always_off", "", 0],
    ["traceidratio", "0", 0],
    ["parentbased_traceidratio", "0", 1],
    ["parentbased_always_off", "", 1],
    ["unknown", "", 2],
  ])("applies OTEL_TRACES_SAMPLER=%s", async (sampler, argument, expectedSpanCount) => {
    vi.stubEnv("OTEL_TRACES_SAMPLER", sampler);
    vi.stubEnv("OTEL_TRACES_SAMPLER_ARG", argument);
    await startWithSettings({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
    await withSpan("root", {}, async () => {});
    await withSpan("child", {}, async () => {}, `00-${"1".repeat(32)}-${"2".repeat(16)}-01`);
    await telemetry.flush();
    expect(collector.getSpans()).toHaveLength(expectedSpanCount);
  });

  it("has histogram buckets that distinguish durations in seconds", async () => {
    await startWithSettings({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
    for (const seconds of [0.1, 0.5, 3]) recordHistogram("agent.time_to_first_text", seconds);
    await telemetry.flush();
    expect(collector.getDataPoints("agent.time_to_first_text")[0].bucketCounts.filter(Boolean)).toEqual([1, 1, 1]);
  });

  it("logs consecutive export failures once, and does not reject", async () => {
    const warn = vi.spyOn(console, "warn");
    collector.status = 401;
    await startWithSettings({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
    for (const name of ["first", "second"]) {
      await withSpan(name, {}, async () => {});
      await telemetry.flush();
    }
    expect(collector.requests).toHaveLength(2);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/"telemetry.export_failed".*401/)]]);
  });
});

describe("Azure Monitor", () => {
  const key = "0a1b2c3d-1111-4222-8333-444455556666";

  const connectionString = `InstrumentationKey=${key};IngestionEndpoint=https://localhost/`;

  /** The exporter requires https, so its requests are redirected to the collector. Returns each requested host. */
  async function exportOnce(values) {
    const hosts = [];
    const { sendRequest } = azureHttpClient;
    vi.spyOn(azureHttpClient, "sendRequest").mockImplementation((request) => {
      const { hostname, pathname } = new URL(request.url);
      hosts.push(hostname);
      return sendRequest({ ...request, url: collector.url + pathname });
    });
    for (const module of [http, https]) {
      vi.spyOn(module, "request").mockImplementation(({ hostname }) => {
        hosts.push(hostname);
        throw new Error("The request bypassed azureHttpClient");
      });
    }
    await startWithSettings({ APPLICATIONINSIGHTS_CONNECTION_STRING: connectionString, ...values });
    await withSpan("invoke_agent", {}, async () => incrementCounter("agent.turns", { ending: "failed" }));
    await telemetry.close();
    return hosts;
  }

  // The exporter's polling worker is a singleton, so this must be the first test that creates an exporter.
  it("schedules no polling for remote configuration or Statsbeat", () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    createAzureMonitorDestination(connectionString);
    expect(vi.getTimerCount()).toBe(0);
  });

  it("exports spans and metrics with the app's token, and sends no other request", async () => {
    const hosts = await exportOnce({ APPLICATIONINSIGHTS_AUTHENTICATION_STRING: `ClientId=${key};Authorization=AAD` });
    expect(hosts).toEqual(["localhost", "localhost"]);
    for (const { headers } of collector.requests) {
      expect(headers.authorization).toBe("Bearer token-for-https://monitor.azure.com/.default");
    }
    const items = collector.requests.flatMap(({ body }) => body).map(({ data }) => data.baseData);
    const names = items.map((item) => item.name ?? item.metrics[0].name);
    expect(names.sort()).toEqual(["_OTELRESOURCE_", "agent.turns", "invoke_agent"]);
  });

  it("logs an error status, such as 403 for a missing role", async () => {
    const warn = vi.spyOn(console, "warn");
    collector.status = 403;
    await exportOnce({});
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/"telemetry.export_failed".*status 403/));
  });

  it("sends no token unless Entra authentication is configured", async () => {
    await exportOnce({});
    expect(collector.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
  });

  it("names a malformed connection string without logging its value, and does not reject", async () => {
    const error = vi.spyOn(console, "error");
    await startWithSettings({ APPLICATIONINSIGHTS_CONNECTION_STRING: "s3cret" });
    expect(telemetry).toBeUndefined();
    expect(error.mock.calls).toEqual([[expect.stringContaining("APPLICATIONINSIGHTS_CONNECTION_STRING")]]);
    expect(error.mock.calls[0][0]).not.toContain("s3cret");
  });
});
