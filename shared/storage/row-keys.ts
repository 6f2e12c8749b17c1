// Row keys. In a conversation's partition the head, the summary and the newest turns sort first, for one range query.
import type { RecordRef } from "../domain/records.ts";
import { formatCharCode } from "./codec.ts";
import type { RangeQuery } from "./entities.ts";

export const ROW_PREFIX = {
  head: "0",
  summary: "0:memory",
  turn: "1:",
  journal: "2:",
  deduplication: "3:",
  question: "4:",
  rating: "5:",
  heldReport: "6:",
};

/** A value too long for its entity or transaction is stored in rows `~<row key>~<version>~<index>`, which sort last. */
export const PART_PREFIX = "~";

export const SEQ_DIGITS = 10;
export const MAX_SEQ = 10 ** SEQ_DIGITS - 1;
const MAX_ID_LENGTH = 80;

export const createPrefixRange = (prefix: string): RangeQuery => ({ from: prefix, below: prefix + PART_PREFIX });

/** Returns the key of the row that a part belongs to. Any other `rowKey` is returned unchanged. */
export const getOwnerRowKey = (rowKey: string): string => rowKey.split(PART_PREFIX)[1] ?? rowKey;

/** Formats `value` so that greater values sort first. The service orders rows only by ascending key. */
export const formatDescending = (value: number, digitCount: number): string =>
  String(10 ** digitCount - 1 - value).padStart(digitCount, "0");

/** `id` can come from a card payload, so it can contain characters that are not allowed in a key. */
const escapeId = (id: string): string =>
  id.slice(0, MAX_ID_LENGTH).replace(/[^\w-]/g, (character) => `.${formatCharCode(character)}`);

export function getRowKey(ref: RecordRef): string {
  switch (ref.kind) {
    case "turn":
    case "journal":
      return ROW_PREFIX[ref.kind] + formatDescending(ref.seq, SEQ_DIGITS);
    case "deduplication":
    case "question":
      return ROW_PREFIX[ref.kind] + escapeId(ref.id);
    default:
      return ROW_PREFIX[ref.kind];
  }
}

export const getRatingRowKey = (seq: number, userKey: string): string =>
  `${ROW_PREFIX.rating}${formatDescending(seq, SEQ_DIGITS)}:${userKey}`;
