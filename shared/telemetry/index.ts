// Exports the spans and metrics of lib/tracing.ts. The SDK is loaded only if a destination is configured.
import type { Credentials } from "../domain/credentials.ts";
import { log } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import type { Destination, Telemetry } from "./providers.ts";

export type { Telemetry };

/** Call once per process. A destination that fails to start is logged and skipped. */
export async function startTelemetry(settings: Settings, credentials: Credentials): Promise<Telemetry | undefined> {
  const { OTEL_EXPORTER_OTLP_ENDPOINT: otlpEndpoint, APPLICATIONINSIGHTS_CONNECTION_STRING: connectionString } =
    settings;
  if (!otlpEndpoint && !connectionString) return undefined;
  const usesEntra = /Authorization=AAD/i.test(settings.getSetting("APPLICATIONINSIGHTS_AUTHENTICATION_STRING") ?? "");

  const destinations: Destination[] = [];
  if (otlpEndpoint) destinations.push((await import("./otlp.ts")).createOtlpDestination(otlpEndpoint));
  if (connectionString) {
    const { createAzureMonitorDestination } = await import("./azure-monitor.ts");
    try {
      destinations.push(createAzureMonitorDestination(connectionString, usesEntra ? credentials : undefined));
    } catch (error) {
      log.error("telemetry.not_started", { setting: "APPLICATIONINSIGHTS_CONNECTION_STRING", error });
    }
  }
  if (!destinations.length) return undefined;
  return (await import("./providers.ts")).registerProviders(destinations, settings.getSetting("WEBSITE_SITE_NAME"));
}
