// Validates a local tool's arguments without rounding an integer.
import type * as z from "zod";
import { isJsonObject, isRawNumber, type JsonObject } from "../lib/json.ts";
import { formatArgumentError } from "./tool-spec.ts";

/** Replaces each raw number with a double, or with its digits if it is beyond 2^53. Adds those to `largeIntegers`. */
function convertRawNumbers(value: unknown, largeIntegers: string[]): unknown {
  const convert = (child: unknown): unknown => convertRawNumbers(child, largeIntegers);
  if (Array.isArray(value)) return value.map(convert);
  if (isJsonObject(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, convert(item)]));
  if (!isRawNumber(value)) return value;
  const source = JSON.stringify(value);
  if (Math.abs(Number(source)) <= Number.MAX_SAFE_INTEGER || /e/i.test(source)) return Number(source);
  largeIntegers.push(source);
  return source;
}

const containsNumber = (value: unknown, numbers: readonly number[]): boolean =>
  typeof value === "object" && value !== null
    ? Object.values(value).some((child) => containsNumber(child, numbers))
    : typeof value === "number" && numbers.includes(value);

/** An integer beyond 2^53 is passed to `input` as a string. `error` is a tool result for the model. */
export function parseArguments<Schema extends z.ZodObject>(
  input: Schema,
  args: JsonObject,
): { data: z.output<Schema> } | { error: string } {
  const largeIntegers: string[] = [];
  const parsed = input.safeParse(convertRawNumbers(args, largeIntegers));
  const hint = largeIntegers.length ? `\nToo large for a number parameter: ${largeIntegers.join(", ")}.` : "";
  if (!parsed.success) return { error: formatArgumentError(parsed.error) + hint };
  // A schema that coerces has rounded the digits after all.
  const isRounded = largeIntegers.length > 0 && containsNumber(parsed.data, largeIntegers.map(Number));
  return isRounded ? { error: `Invalid arguments.${hint}` } : { data: parsed.data };
}
