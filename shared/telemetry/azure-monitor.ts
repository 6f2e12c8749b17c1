import type { TokenCredential } from "@azure/core-auth";
import type { PipelinePolicy } from "@azure/core-rest-pipeline";
import { AzureMonitorMetricExporter, AzureMonitorTraceExporter } from "@azure/monitor-opentelemetry-exporter";
import type { Credentials } from "../domain/credentials.ts";
import { azureHttpClient } from "../lib/azure-http.ts";
import { AppError } from "../lib/errors.ts";
import type { Destination } from "./providers.ts";

/** The exporter retries 401 and 403 from its offline storage, and reports success when that storage is disabled. */
const throwOnErrorStatus: PipelinePolicy = {
  name: "throwOnErrorStatus",
  async sendRequest(request, next) {
    const response = await next(request);
    if (response.status >= 400) throw new AppError("refused", `Azure Monitor returned status ${response.status}`);
    return response;
  },
};

/**
 * Runs the synchronous `create` and cancels the timers that it starts. An exporter's constructor schedules polling of
 * settings.sdk.monitor.azure.com for remote feature flags, and has no option or API to disable it. The flags control
 * only Statsbeat and offline storage, which are both off.
 */
function createWithoutTimers<T>(create: () => T): T {
  const originalSetTimeout = globalThis.setTimeout;
  globalThis.setTimeout = ((...args: Parameters<typeof setTimeout>) => {
    const timer = originalSetTimeout(...args);
    clearTimeout(timer);
    return timer;
  }) as typeof setTimeout;
  try {
    return create();
  } finally {
    globalThis.setTimeout = originalSetTimeout;
  }
}

/** Without `credentials`, only the instrumentation key authenticates. Throws if `connectionString` is malformed. */
export function createAzureMonitorDestination(connectionString: string, credentials?: Credentials): Destination {
  // Statsbeat sends usage statistics to Microsoft and queries the instance metadata address. No option disables it,
  // and APPLICATIONINSIGHTS_STATSBEAT_DISABLED disables only a part.
  process.env.APPLICATION_INSIGHTS_NO_STATSBEAT = "true";
  const credential: TokenCredential | undefined = credentials && {
    // An expiry of 0 bypasses the SDK's token cache, so that only `credentials` caches tokens.
    getToken: async (scopes) => ({ token: await credentials.getAppToken(String(scopes)), expiresOnTimestamp: 0 }),
  };
  const options = {
    connectionString,
    credential,
    disableOfflineStorage: true,
    httpClient: azureHttpClient,
    additionalPolicies: [{ policy: throwOnErrorStatus, position: "perCall" as const }],
  };
  return createWithoutTimers(() => ({
    name: "azure-monitor",
    spanExporter: new AzureMonitorTraceExporter(options),
    metricExporter: new AzureMonitorMetricExporter(options),
  }));
}
