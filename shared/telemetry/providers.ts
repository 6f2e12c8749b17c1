import { randomUUID } from "node:crypto";
import { context, metrics, propagation, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { type ExportResult, getNumberFromEnv, getStringFromEnv, W3CTraceContextPropagator } from "@opentelemetry/core";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  AggregationType,
  MeterProvider,
  PeriodicExportingMetricReader,
  type PushMetricExporter,
  type ViewOptions,
} from "@opentelemetry/sdk-metrics";
import {
  AlwaysOffSampler,
  AlwaysOnSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  type Sampler,
  type SpanExporter,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from "@opentelemetry/sdk-trace";
import { log } from "../lib/log.ts";
import { PRODUCT } from "../lib/product.ts";
import { SECOND } from "../lib/time.ts";
import { withTimeout } from "../lib/timeout.ts";

export interface Destination {
  name: string;
  spanExporter: SpanExporter;
  metricExporter: PushMetricExporter;
}

/** Neither method rejects or waits longer than 3 s. */
export interface Telemetry {
  flush(): Promise<void>;
  close(): Promise<void>;
}

interface Exporter<Batch> {
  export(batch: Batch, onResult: (result: ExportResult) => void): void;
}

const FLUSH_TIMEOUT_MS = 3 * SECOND;
/** The platform can stop an idle instance after about 30 s, before the SDK's default interval of 60 s. */
const METRIC_INTERVAL_MS = 15 * SECOND;

/** The SDK's default buckets suit milliseconds. These are the buckets that the GenAI conventions recommend. */
function createHistogramView(instrumentUnit: string, firstBoundary: number, factor: number): ViewOptions {
  const boundaries = Array.from({ length: 14 }, (_, index) => firstBoundary * factor ** index);
  return { instrumentUnit, aggregation: { type: AggregationType.EXPLICIT_BUCKET_HISTOGRAM, options: { boundaries } } };
}

/** The SDK drops a failed batch silently. This logs the first of each series of consecutive failures. */
function logExportFailures<Batch>(destination: string, exporter: Exporter<Batch>): void {
  const exportBatch = exporter.export.bind(exporter);
  let isFailing = false;
  exporter.export = (batch, onResult) =>
    exportBatch(batch, (result) => {
      if (result.code && !isFailing) log.warn("telemetry.export_failed", { destination, error: result.error });
      isFailing = Boolean(result.code);
      onResult(result);
    });
}

function getPositiveNumber(variableName: string): number | undefined {
  const value = getNumberFromEnv(variableName) ?? 0;
  return value > 0 ? value : undefined;
}

/** @opentelemetry/sdk-trace reads no environment variable, so the standard ones are applied here and below. */
function createSampler(): Sampler | undefined {
  const name = getStringFromEnv("OTEL_TRACES_SAMPLER")?.trim() ?? "";
  const ratio = getNumberFromEnv("OTEL_TRACES_SAMPLER_ARG") ?? 1;
  const root = new Map<string, Sampler>([
    ["always_on", new AlwaysOnSampler()],
    ["always_off", new AlwaysOffSampler()],
    ["traceidratio", new TraceIdRatioBasedSampler(ratio >= 0 ? ratio : 1)],
  ]).get(name.replace(/^parentbased_/, ""));
  return root && name.startsWith("parentbased_") ? new ParentBasedSampler({ root }) : root;
}

function createSpanProcessor(exporter: SpanExporter): BatchSpanProcessor {
  return new BatchSpanProcessor({
    exporter,
    scheduledDelayMillis: getNumberFromEnv("OTEL_BSP_SCHEDULE_DELAY"),
    exportTimeoutMillis: getPositiveNumber("OTEL_BSP_EXPORT_TIMEOUT"),
    maxQueueSize: getPositiveNumber("OTEL_BSP_MAX_QUEUE_SIZE"),
    maxExportBatchSize: getPositiveNumber("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"),
  });
}

/** Registers the global tracer and meter providers, which export to every one of `destinations`. */
export function registerProviders(destinations: readonly Destination[], siteName: string | undefined): Telemetry {
  for (const { name, spanExporter, metricExporter } of destinations) {
    logExportFailures(name, spanExporter);
    logExportFailures(name, metricExporter);
  }
  // The cloud resource detectors are not used, because they query the instance metadata address.
  const resource = resourceFromAttributes({
    "service.name": siteName ?? PRODUCT.name,
    "service.version": PRODUCT.version,
    "service.instance.id": randomUUID(),
  }).merge(detectResources({ detectors: [envDetector] }));

  const tracerProvider = new TracerProvider({
    resource,
    sampler: createSampler(),
    spanProcessors: destinations.map(({ spanExporter }) => createSpanProcessor(spanExporter)),
  });
  trace.setGlobalTracerProvider(tracerProvider);
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());

  const exportIntervalMillis = getPositiveNumber("OTEL_METRIC_EXPORT_INTERVAL") ?? METRIC_INTERVAL_MS;
  const meterProvider = new MeterProvider({
    resource,
    views: [createHistogramView("s", 0.01, 2), createHistogramView("{token}", 1, 4)],
    readers: destinations.map(
      ({ metricExporter: exporter }) => new PeriodicExportingMetricReader({ exporter, exportIntervalMillis }),
    ),
  });
  metrics.setGlobalMeterProvider(meterProvider);

  async function callProviders(method: "forceFlush" | "shutdown"): Promise<void> {
    await withTimeout(FLUSH_TIMEOUT_MS, Promise.allSettled([tracerProvider[method](), meterProvider[method]()]));
  }
  return { flush: () => callProviders("forceFlush"), close: () => callProviders("shutdown") };
}
