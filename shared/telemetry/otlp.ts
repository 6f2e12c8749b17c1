import { OTLPMetricExporter } from "@opentelemetry/exporter-metrics-otlp-http";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import type { Destination } from "./providers.ts";

/** OTLP as JSON over HTTP. The exporters read the other OTEL_EXPORTER_OTLP_* variables themselves. */
export function createOtlpDestination(endpoint: string): Destination {
  return {
    name: "otlp",
    spanExporter: new OTLPTraceExporter({ url: `${endpoint}/v1/traces` }),
    metricExporter: new OTLPMetricExporter({ url: `${endpoint}/v1/metrics` }),
  };
}
