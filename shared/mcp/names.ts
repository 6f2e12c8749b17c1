// A model's name for a tool is `<server>__<tool>`. It depends on those two names alone, so it is the same on every
// instance and whichever other servers are present.
import { computeDigest } from "../lib/text.ts";

const SEPARATOR = "__";
const MAX_NAME_LENGTH = 64;
const MAX_PREFIX_LENGTH = 28;
const HASH_LENGTH = 8;

/** A name that is sanitized or truncated gets a hash of `original` as a suffix, which prevents collisions. */
function fitName(original: string, sanitized: string, maxLength: number): string {
  if (sanitized === original && original.length <= maxLength) return original;
  return `${sanitized.slice(0, maxLength - HASH_LENGTH - 1)}-${computeDigest(original).slice(0, HASH_LENGTH)}`;
}

/** The server part never contains `SEPARATOR` or ends in `_`, so the first `SEPARATOR` in a name is the delimiter. */
export const buildToolPrefix = (server: string): string =>
  fitName(server, server.replace(/[^A-Za-z0-9-]+/g, "_").replace(/_$/, ""), MAX_PREFIX_LENGTH) + SEPARATOR;

export const buildToolName = (prefix: string, tool: string): string =>
  prefix + fitName(tool, tool.replace(/[^\w-]/g, "_"), MAX_NAME_LENGTH - prefix.length);

/** Splits `getHTTPStatus_v2` into get, HTTP, Status and v2. */
export const splitWords = (text: string): string[] =>
  text.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/gu, " ").match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

/** Returns `Mail` for `mcp_MailTools`. */
export const getServerTitle = (name: string): string =>
  splitWords(name)
    .filter((word) => !/^(mcp|tools|remote|server)$/i.test(word))
    .join(" ")
    .replace(/\b(Share) (Point)\b|\b(One) (Drive|Note)\b/g, "$1$2$3$4") || name;
