import { isJsonObject } from "../lib/json.ts";
import { computeDigest } from "../lib/text.ts";

/** Identifies a call by its tool and arguments, regardless of key order. Journals store it, so it must not change. */
export function computeFingerprint(toolId: string, args: unknown): string {
  const sortKeys = (_: string, value: unknown): unknown =>
    isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return computeDigest(toolId, JSON.stringify(args, sortKeys));
}
