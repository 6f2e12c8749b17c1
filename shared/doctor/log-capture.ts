// Tool discovery reports a failed server without its cause, and only logs the error. This recovers it from the log.
import { captureLogs, type LogEntry } from "../lib/log.ts";

export interface DiscoveryLog {
  gatewayError: unknown;
  /** The entries that have a `server` field, by that server's title. */
  entriesByServer: ReadonlyMap<string, readonly LogEntry[]>;
}

/** Runs `discover`, and returns its result with the entries that it logged, which are not written to the console. */
export function captureDiscoveryLog<Result>(
  discover: () => Promise<Result>,
  getServerTitle: (serverName: string) => string,
): Promise<DiscoveryLog & { result: Result }> {
  return captureLogs(async (entries) => ({
    result: await discover(),
    gatewayError: entries.find(({ event }) => event === "mcp.gateway.failed")?.error,
    entriesByServer: Map.groupBy(
      entries.filter(({ server }) => server),
      ({ server }) => getServerTitle(String(server)),
    ),
  }));
}
