// Checks a call's arguments against the server's own schema, before the user is asked to approve them.
import { runInNewContext } from "node:vm";
import type { CallPreview } from "../agent/tools.ts";
import { isJsonObject, type JsonObject } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { SECOND } from "../lib/time.ts";
import type { ToolDefinition } from "./toolset.ts";

/** Bounds a `pattern` that backtracks exponentially, which would otherwise block every turn of this instance. */
const VALIDATION_TIMEOUT_MS = SECOND;
const MAX_ERROR_LENGTH = 2000;
const AJV_OPTIONS = {
  allErrors: true,
  strict: false,
  meta: false,
  validateSchema: false,
  validateFormats: false,
  multipleOfPrecision: 9,
  logger: false,
} as const;

async function findSchemaErrors({ $schema, $async: _, ...schema }: JsonObject, args: JsonObject): Promise<string[]> {
  // MCP's default dialect is 2020-12.
  const ajv = /draft-0\d/.test(String($schema))
    ? new (await import("ajv")).default.default(AJV_OPTIONS)
    : new (await import("ajv/dist/2020.js")).default.default(AJV_OPTIONS);
  // Ajv does not recognize raw numbers. Only this copy is rounded.
  const validate = (): unknown => ajv.validate(schema, JSON.parse(JSON.stringify(args)));
  runInNewContext("validate()", { validate }, { timeout: VALIDATION_TIMEOUT_MS });
  return (ajv.errors ?? []).map(
    ({ instancePath, message, params }) => `arguments${instancePath} ${message} ${JSON.stringify(params)}`,
  );
}

/** A schema that cannot be compiled or evaluated accepts any arguments, and leaves validation to the server. */
export async function previewCall({ id, listingEntry = "{}" }: ToolDefinition, args: JsonObject): Promise<CallPreview> {
  const { inputSchema } = JSON.parse(listingEntry);
  const schema = isJsonObject(inputSchema) ? inputSchema : {};
  const errors = await findSchemaErrors(schema, args).catch((error) => {
    log.warn("mcp.arguments.not_validated", { tool: id, error });
    return [];
  });
  if (!errors.length) return { schema };
  return { error: truncateWithEllipsis(`Invalid arguments.\n${errors.join("\n")}`, MAX_ERROR_LENGTH) };
}
