// Pages through `tools/list`. The SDK's `listTools` stops at 64 pages, and returns nothing in a resumed session.
import { createCache } from "../lib/cache.ts";
import type { JsonObject } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { MINUTE } from "../lib/time.ts";
import { getErrorDetails, McpError, RPC_ERROR_CODES } from "./errors.ts";
import { MAX_RESPONSE_BYTES } from "./protocol.ts";
import type { Session, TurnEndpoint } from "./session.ts";
import type { Listing } from "./toolset.ts";

const MAX_TOOLS = 5000;
const MAX_PAGES = 1000;
const LISTING_TIMEOUT_MS = 2 * MINUTE;

/** Returns one shared instance of equal strings, so that concurrent listings of a server hold each entry once. */
export type InternString = (text: string) => string;

export function createInterner(): InternString {
  const strings = createCache<string, string>({
    maxSize: MAX_RESPONSE_BYTES / 2,
    sizeCalculation: ({ length }) => length + 100,
    memoMethod: (text) => text,
  });
  return (text) => strings.memo(text);
}

/** A tool that is nested too deeply to serialize becomes `null`, and is then dropped as malformed. */
function serializeTool(tool: unknown): string {
  try {
    return JSON.stringify(tool);
  } catch {
    return "null";
  }
}

/** The list is truncated when it exceeds a limit or a cursor repeats. */
export async function listTools(
  session: Session,
  server: TurnEndpoint & { name: string },
  internString: InternString,
): Promise<Listing> {
  const entries: string[] = [];
  const cursors = new Set<string>();
  const deadline = Date.now() + LISTING_TIMEOUT_MS;
  let byteCount = 0;
  let params: JsonObject = {};
  while (true) {
    const { tools, nextCursor } = await session
      .sendRequest(server, { method: "tools/list", params, isIdempotent: true })
      .catch((error): JsonObject => {
        if (cursors.size || getErrorDetails(error).rpcError?.code !== RPC_ERROR_CODES.methodNotFound) throw error;
        // The server offers only prompts or resources.
        return { tools: [] };
      });
    if (!Array.isArray(tools)) throw new McpError("malformed", "the result of tools/list has no tools array");
    const listing = { entries, isStateless: session.isStateless };
    const remainingCount = MAX_TOOLS - entries.length;
    for (const entry of tools.slice(0, remainingCount).map(serializeTool)) {
      byteCount += entry.length;
      if (byteCount <= MAX_RESPONSE_BYTES) entries.push(internString(entry));
    }
    const isFull = tools.length > remainingCount || byteCount > MAX_RESPONSE_BYTES;
    const hasNextPage = typeof nextCursor === "string";
    if (!isFull && !hasNextPage) return listing;
    if (isFull || !hasNextPage || cursors.has(nextCursor) || cursors.size >= MAX_PAGES || Date.now() > deadline) {
      log.warn("mcp.list.cut", { server: server.name, tools: entries.length, pages: cursors.size + 1 });
      return listing;
    }
    byteCount += nextCursor.length;
    cursors.add(nextCursor);
    params = { cursor: nextCursor };
  }
}
