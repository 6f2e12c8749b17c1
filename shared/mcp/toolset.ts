// A server's tool list, parsed once and shared by all users who receive the same list.
import { createHash } from "node:crypto";
import type { Tool, ToolSpec } from "../agent/tools.ts";
import { createCache } from "../lib/cache.ts";
import { isJsonObject } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { collapseWhitespace, computeDigest, truncateWithEllipsis } from "../lib/text.ts";
import type { ToolPolicy } from "../policy/tool-policy.ts";
import { McpError } from "./errors.ts";
import { estimateHeapBytes } from "./heap-size.ts";
import { getText } from "./json.ts";
import { buildToolName, buildToolPrefix, splitWords } from "./names.ts";
import { findHeaderParams, type HeaderParams } from "./param-headers.ts";
import { MAX_DESCRIPTION_LENGTH, repairSchema } from "./schema.ts";

/** Of heap. A server that gives each user a different list fills the cache. */
const MAX_CACHE_BYTES = 64_000_000;
const MAX_ENTRY_BYTES = 256_000;
const MAX_NAME_LENGTH = 256;
const MAX_LOGGED_DROPS = 20;

/** The part of a tool that does not depend on the user. */
export interface ToolDefinition extends ToolSpec, Pick<Tool, "id" | "title" | "access" | "alwaysAsks"> {
  /** The server's name for the tool. */
  originalName: string;
  /** The size of its `ToolSpec` in a prompt. */
  byteCount: number;
  headerParams?: HeaderParams;
  /** The tool as its server listed it, as JSON. Only an approval needs the original schema. */
  listingEntry?: string;
}

export interface Toolset {
  hash: string;
  /** Keyed by `name`, and sorted by it for a server. A tool that the model API rejects is deleted. */
  definitions: Map<string, ToolDefinition>;
  /** The cached result of `getTopics`. */
  topics?: string;
  byteCount: number;
}

export interface Listing {
  /** Each tool as JSON text, which takes far less memory than its objects while a long list is being received. */
  entries: readonly string[];
  isStateless: boolean;
}

export interface ToolsetCache {
  getByHash(hash: string): Toolset | undefined;
  getForServer(serverName: string, listing: Listing): Toolset;
  getForLocalTools(tools: readonly Tool[]): Toolset;
}

const measureSpecBytes = (spec: ToolSpec): number => Buffer.byteLength(JSON.stringify(spec));

function parseDefinition(serverName: string, prefix: string, tool: unknown, isStateless: boolean): ToolDefinition {
  const originalName = isJsonObject(tool) ? getText(tool, "name") : undefined;
  if (!isJsonObject(tool) || !originalName || originalName.length > MAX_NAME_LENGTH) {
    throw new McpError("malformed", `name must be a string of 1 to ${MAX_NAME_LENGTH} characters`);
  }
  if (isJsonObject(tool.execution) && tool.execution.taskSupport === "required") {
    throw new McpError("malformed", 'execution.taskSupport is "required", and tasks are unsupported');
  }
  const annotations = isJsonObject(tool.annotations) ? tool.annotations : {};
  const fullTitle = getText(tool, "title") ?? getText(annotations, "title") ?? splitWords(originalName).join(" ");
  const title = truncateWithEllipsis(collapseWhitespace(fullTitle), 80) || originalName;
  const spec = {
    name: buildToolName(prefix, originalName),
    description: truncateWithEllipsis(getText(tool, "description")?.trim() ?? title, MAX_DESCRIPTION_LENGTH),
    parameters: repairSchema(tool.inputSchema),
  };
  return {
    ...spec,
    id: `${serverName}/${originalName}`,
    originalName,
    title,
    access: annotations.readOnlyHint === true ? "read" : "write",
    alwaysAsks: annotations.destructiveHint === true,
    byteCount: measureSpecBytes(spec),
    headerParams: isStateless ? findHeaderParams(tool.inputSchema) : undefined,
  };
}

/** Drops and logs each malformed tool. */
function parseListing(serverName: string, { entries, isStateless }: Listing): ToolDefinition[] {
  const prefix = buildToolPrefix(serverName);
  const definitions = new Map<string, ToolDefinition>();
  let dropCount = 0;
  for (const entry of entries) {
    const tool = JSON.parse(entry);
    try {
      if (entry.length > MAX_ENTRY_BYTES) throw new McpError("malformed", `the tool exceeds ${MAX_ENTRY_BYTES} bytes`);
      const definition = parseDefinition(serverName, prefix, tool, isStateless);
      if (definitions.has(definition.name)) throw new McpError("malformed", "an earlier tool has the same name");
      definition.listingEntry = entry;
      definitions.set(definition.name, definition);
    } catch (error) {
      const name = typeof tool?.name === "string" ? truncateWithEllipsis(tool.name, 128) : undefined;
      if (dropCount++ < MAX_LOGGED_DROPS) log.warn("mcp.tool.dropped", { server: serverName, tool: name, error });
    }
  }
  if (dropCount > MAX_LOGGED_DROPS) log.warn("mcp.tools.dropped", { server: serverName, count: dropCount });
  return [...definitions.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

function convertLocalTool({ id, name, title, description, parameters, access }: Tool): ToolDefinition {
  const spec = { name, description, parameters };
  return { ...spec, id, title, access, originalName: name, byteCount: measureSpecBytes(spec) };
}

export function createToolsetCache(applyPolicy: ToolPolicy): ToolsetCache {
  const cache = createCache<string, Toolset>({
    maxSize: MAX_CACHE_BYTES,
    sizeCalculation: ({ definitions }) => estimateHeapBytes(definitions) + 1000,
  });

  function getOrCreateToolset(hash: string, createDefinitions: () => ToolDefinition[]): Toolset {
    const cached = cache.get(hash);
    if (cached) return cached;
    const toolset: Toolset = { hash, definitions: new Map(), byteCount: 0 };
    for (const definition of createDefinitions()) {
      const access = applyPolicy(definition.id, definition.access);
      if (!access) continue;
      toolset.definitions.set(
        definition.name,
        access === "ask" ? { ...definition, access: "write", alwaysAsks: true } : { ...definition, access },
      );
      toolset.byteCount += definition.byteCount;
    }
    cache.set(hash, toolset);
    return toolset;
  }

  return {
    getByHash: (hash) => cache.get(hash),
    getForServer(serverName, listing) {
      const hash = createHash("sha256").update(JSON.stringify([serverName, listing.isStateless]));
      for (const entry of listing.entries) hash.update(entry).update("\n");
      return getOrCreateToolset(hash.digest("base64"), () => parseListing(serverName, listing));
    },
    getForLocalTools(tools) {
      const hash = computeDigest(
        ...tools.flatMap(({ id, name, description, access }) => [id, name, description, access]),
      );
      return getOrCreateToolset(hash, () => tools.map(convertLocalTool));
    },
  };
}
