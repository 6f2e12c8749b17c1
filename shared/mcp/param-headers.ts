// In the stateless revision, an argument whose schema has `x-mcp-header` is repeated in an `Mcp-Param-*` header. The
// SDK does this only in `callTool`, which also rejects any result that deviates from its schema.
import { isJsonObject, type JsonObject } from "../lib/json.ts";
import { McpError } from "./errors.ts";
import type { HeaderMap } from "./protocol.ts";

/** Maps a header name to the path of its argument. */
export type HeaderParams = ReadonlyMap<string, readonly string[]>;

/** Throws if an `x-mcp-header` is invalid, in which case the specification excludes the tool. */
export function findHeaderParams(inputSchema: unknown): HeaderParams {
  const paths = new Map<string, string[]>();
  const visitSchema = (schema: unknown, path: string[]): void => {
    if (!isJsonObject(schema)) return;
    const name = schema["x-mcp-header"];
    if (name !== undefined) {
      const header = typeof name === "string" ? `mcp-param-${name.toLowerCase()}` : "";
      const isPrimitive = ["string", "integer", "boolean"].includes(String(schema.type));
      if (!/^mcp-param-[\w!#$%&'*+.^`|~-]+$/.test(header) || paths.has(header) || !isPrimitive) {
        throw new McpError("malformed", "inputSchema has an invalid x-mcp-header");
      }
      paths.set(header, path);
    }
    if (!isJsonObject(schema.properties)) return;
    for (const [key, property] of Object.entries(schema.properties)) visitSchema(property, [...path, key]);
  };
  visitSchema(inputSchema, []);
  return paths;
}

function encodeHeaderValue(value: unknown): string {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const isSafe = /^[ -~]*$/.test(text) && text === text.trim() && !text.startsWith("=?base64?");
  return isSafe ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`;
}

export function buildParamHeaders(headerParams: HeaderParams, args: JsonObject): HeaderMap {
  const headers: HeaderMap = {};
  for (const [header, path] of headerParams) {
    const value = path.reduce<unknown>((parent, key) => (isJsonObject(parent) ? parent[key] : undefined), args);
    if (value != null) headers[header] = encodeHeaderValue(value);
  }
  return headers;
}
