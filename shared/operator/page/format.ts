const INTEGER_FORMAT = new Intl.NumberFormat("en");
const COMPACT_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DAY_FORMAT = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export const formatCount = (value = 0): string => INTEGER_FORMAT.format(value);
export const formatCompactCount = (value = 0): string => COMPACT_FORMAT.format(value);
export const formatDay = (day: string): string => DAY_FORMAT.format(Date.parse(day));
export const formatPercentage = (part = 0, total = 0): string =>
  total ? `${Number(((100 * part) / total).toFixed(1))}%` : "–";

export function formatDuration(durationMs: number | undefined): string {
  if (durationMs === undefined) return "–";
  return durationMs < 1000 ? `${durationMs} ms` : `${Number((durationMs / 1000).toPrecision(3))} s`;
}
