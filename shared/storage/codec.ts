// Encodes a value as JSON, split into the string properties of table entities.
import type * as z from "zod";
import { StoreError } from "../conversation/store.ts";
import { parseJson } from "../lib/json.ts";
import { truncateText } from "../lib/text.ts";

export const FORMAT_VERSION = 1;

/** The service allows 64 KiB per property and 1 MiB per entity, in UTF-16. Azurite counts up to 3 bytes of UTF-8. */
const MAX_PROPERTY_LENGTH = 32_000;
const PROPERTIES_PER_ENTITY = 10;
const MAX_VALUE_LENGTH = 64_000_000;

export type Properties = Record<string, unknown>;

/** Characters that `JSON.stringify` leaves unescaped and that some servers' parsers reject or alter. */
const UNSAFE_CHARACTERS = /[\u007f-\u009f\u2028\u2029\ufffe\uffff]/g;

export const formatCharCode = (character: string): string => character.charCodeAt(0).toString(16).padStart(4, "0");

/** Returns the properties `d0` to `d9` of each entity that `value` needs. Most values need one property. */
export function encodeValue(value: unknown): Properties[] {
  let json = JSON.stringify(value).replace(UNSAFE_CHARACTERS, (character) => `\\u${formatCharCode(character)}`);
  if (json.length > MAX_VALUE_LENGTH) {
    throw new StoreError("too-large", `a row's value exceeds ${MAX_VALUE_LENGTH} characters`);
  }
  const parts: Properties[] = [];
  while (json) {
    // Losing a chunk from inside a string would leave valid JSON, so a value of several chunks stores its `length`.
    const properties: Properties = !parts.length && json.length > MAX_PROPERTY_LENGTH ? { length: json.length } : {};
    for (let index = 0; json && index < PROPERTIES_PER_ENTITY; index++) {
      const chunk = truncateText(json, MAX_PROPERTY_LENGTH);
      properties[`d${index}`] = chunk;
      json = json.slice(chunk.length);
    }
    parts.push(properties);
  }
  return parts;
}

export function assertFormatVersion({ v: version, rowKey }: Properties): void {
  if (version === FORMAT_VERSION) return;
  const reason =
    typeof version === "number" && version > FORMAT_VERSION
      ? `is in storage format ${version}, and this release reads format ${FORMAT_VERSION}. Deploy the newer release again`
      : "has no storage format, so another program wrote it";
  throw new StoreError("unreadable", `row ${rowKey} ${reason}`);
}

/** Reverses `encodeValue` and validates the result. `rowName` identifies the row in the error message. */
export function decodeValue<Value>(parts: readonly Properties[], schema: z.ZodType<Value>, rowName: string): Value {
  let json = "";
  for (const properties of parts) {
    for (let index = 0; `d${index}` in properties; index++) json += properties[`d${index}`];
  }
  const isComplete = json.length === (parts[0]?.length ?? json.length);
  const { data, error } = schema.safeParse(isComplete ? parseJson(json) : undefined);
  if (!error) return data;
  throw new StoreError("unreadable", `row ${rowName} is damaged at "${error.issues[0]?.path.join(".")}"`);
}
