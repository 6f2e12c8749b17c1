// The server list of Agent 365, from its gateway or from ToolingManifest.json.
import { readFileSync } from "node:fs";
import * as z from "zod";
import { parseJson } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { isSecureUrl } from "../lib/url.ts";
import { SettingsError } from "../settings.ts";
import { McpError } from "./errors.ts";
import type { HeaderMap } from "./protocol.ts";

const MAX_SERVERS = 200;
const RESERVED_HEADER = /^(host|connection|content-.*|transfer-encoding|accept.*|mcp-.*)$/;

/** A blank string, null and the string "null", which some exports write, all become undefined. */
const optionalText = z
  .string()
  .trim()
  .nullish()
  .transform((text) => (text && text !== "null" ? text : undefined));
const connectivityFields = {
  connectivityStatus: optionalText,
  missingConnectionsUrl: optionalText,
  allConnectionsUrl: optionalText,
};
const entrySchema = z.object({
  mcpServerName: optionalText,
  mcpServerUniqueName: optionalText,
  url: optionalText,
  audience: optionalText,
  scope: optionalText,
  headers: z.record(z.string(), z.string()).nullish(),
  ...connectivityFields,
});
const listSchema = z.object({ mcpServers: z.array(z.unknown()), ...connectivityFields });

type Connectivity = z.output<z.ZodObject<typeof connectivityFields>>;

export interface ServerEntry {
  name: string;
  url: URL;
  audience?: string;
  scope?: string;
  headers: HeaderMap;
  missingConnection?: MissingConnection;
}

export interface MissingConnection {
  link?: string;
}

export interface ServerList {
  entries: ServerEntry[];
  /** Set if the list reports a missing connection and none of its entries does. */
  missingConnection?: MissingConnection;
  /** The reason for each entry that was skipped. */
  problems: string[];
}

function parseMissingConnection(entry: Connectivity, list: Connectivity): MissingConnection | undefined {
  if ((entry.connectivityStatus ?? "ready").toLowerCase() === "ready") return undefined;
  const links = [
    entry.missingConnectionsUrl,
    list.missingConnectionsUrl,
    entry.allConnectionsUrl,
    list.allConnectionsUrl,
  ];
  return { link: links.map((link) => URL.parse(link ?? "")).find((url) => url && isSecureUrl(url))?.href };
}

/** Returns the entry, or a description of why it is invalid. */
function parseEntry(value: unknown, list: Connectivity, gatewayUrl: string): ServerEntry | string {
  const { data, error } = entrySchema.safeParse(value);
  if (!data) {
    const [field] = error.issues[0]?.path ?? [];
    return field ? `has an invalid ${String(field)}` : "is not an object";
  }
  const name = data.mcpServerName ?? data.mcpServerUniqueName;
  if (!name) return "has no mcpServerName";
  if (name.toLowerCase() === "local" || !/^[^/]{1,128}$/.test(name))
    return 'needs a name of up to 128 characters, with no slash, other than "local"';
  const isBareName = !data.url || /^[\w-]+$/.test(data.url);
  const url = URL.parse(
    isBareName ? `${gatewayUrl}/agents/servers/${encodeURIComponent(data.url ?? name)}` : String(data.url),
  );
  if (!url || !isSecureUrl(url)) return "must have an https url (http works for loopback only)";
  const headers = Object.entries(data.headers ?? {}).map(([header, text]) => [header.toLowerCase(), text] as const);
  return {
    name,
    url,
    audience: data.audience,
    scope: data.scope,
    headers: Object.fromEntries(headers.filter(([header]) => !RESERVED_HEADER.test(header))),
    missingConnection: parseMissingConnection(data, list),
  };
}

/** Accepts both formats: `{ mcpServers: [...] }` and the older bare array. */
function parseServerList(value: unknown, gatewayUrl: string): ServerList | undefined {
  const list = listSchema.safeParse(Array.isArray(value) ? { mcpServers: value } : value).data;
  if (!list) return undefined;
  const results = list.mcpServers.slice(0, MAX_SERVERS).map((entry) => parseEntry(entry, list, gatewayUrl));
  const entries = results.filter((entry) => typeof entry !== "string");
  const problems = results.flatMap((entry, index) => (typeof entry === "string" ? `server ${index + 1} ${entry}` : []));
  if (list.mcpServers.length > MAX_SERVERS) problems.push(`there are more than ${MAX_SERVERS} servers`);
  const isAttributed = entries.some((entry) => entry.missingConnection);
  return { entries, problems, missingConnection: isAttributed ? undefined : parseMissingConnection(list, list) };
}

export function parseGatewayResponse(value: unknown, gatewayUrl: string): ServerList {
  const list = parseServerList(value, gatewayUrl);
  if (!list) throw new McpError("malformed", "the gateway's response has no list of servers");
  if (list.problems.length) log.warn("mcp.gateway.entries_skipped", { problems: list.problems });
  return list;
}

/** Throws a `SettingsError` that names the file and the problem. */
export function readManifest(path: string, gatewayUrl: string): ServerList {
  const throwManifestError = (problem: string, cause?: unknown): never => {
    throw new SettingsError("settings", `TOOLING_MANIFEST names ${path}, which ${problem}.`, { cause });
  };
  let text = "";
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (cause) {
    const { code, syscall } = cause as NodeJS.ErrnoException;
    throwManifestError(syscall ? `cannot be read (${code})` : "is not UTF-8. Save it as UTF-8", cause);
  }
  const value = parseJson(text);
  if (value === undefined)
    throwManifestError("is not JSON. It needs UTF-8, straight double quotes, and no comments or trailing commas");
  const list = parseServerList(value, gatewayUrl) ?? throwManifestError('has no "mcpServers" array');
  return list.problems.length ? throwManifestError(`is invalid: ${list.problems.join("; ")}`) : list;
}
