import { parseRetryAfterMs } from "../lib/http.ts";
import { HOUR, MINUTE, SECOND } from "../lib/time.ts";

const UNIT_MS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR };

/** Azure sends seconds, and OpenAI a duration such as `1m30s` or `250ms`. */
function parseDurationMs(duration: string): number {
  return duration
    .matchAll(/(\d+(?:\.\d+)?)(ms|[smh])?/g)
    .reduce((sum, [, count, unit = "s"]) => sum + Number(count) * (UNIT_MS[unit] ?? 0), 0);
}

/** Returns `Retry-After`, or else the time until every exhausted budget resets, or undefined if neither is reported. */
export function getRetryDelayMs(headers: Headers): number | undefined {
  const resetDelaysMs = ["requests", "tokens"]
    .filter((budget) => Number.parseFloat(headers.get(`x-ratelimit-remaining-${budget}`) ?? "") <= 0)
    .map((budget) => parseDurationMs(headers.get(`x-ratelimit-reset-${budget}`) ?? ""));
  return parseRetryAfterMs(headers) ?? (Math.max(0, ...resetDelaysMs) || undefined);
}
