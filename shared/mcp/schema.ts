// Rewrites a tool's input schema into one that model APIs accept. A repair only loosens it; the server still validates.
import { isJsonObject, type JsonObject } from "../lib/json.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { McpError } from "./errors.ts";

export const MAX_DESCRIPTION_LENGTH = 1024;
const MAX_SCHEMA_BYTES = 24_000;
const MAX_DEPTH = 24;
const MAX_LITERAL_DEPTH = 8;
const MAX_BRANCHES = 100;

const TYPE_ALIASES = new Map([
  ...["object", "array", "string", "number", "integer", "boolean", "null"].map((type) => [type, type] as const),
  ...Object.entries({
    dict: "object",
    list: "array",
    str: "string",
    float: "number",
    double: "number",
    int: "integer",
    bool: "boolean",
  }),
]);
const COMBINATOR_KEYWORDS = ["allOf", "anyOf", "oneOf"];
const LITERAL_KEYWORDS = ["const", "default", "enum", "examples"];
const NUMERIC_KEYWORD = /^(min|max)(imum|Length|Items|Properties)$|^exclusiveM(in|ax)imum$|^multipleOf$/;

const filterObjects = (value: unknown): JsonObject[] => (Array.isArray(value) ? value.filter(isJsonObject) : []);
const getProperties = ({ properties }: JsonObject): JsonObject => (isJsonObject(properties) ? properties : {});
const getRequiredNames = ({ required }: JsonObject): string[] =>
  Array.isArray(required) ? required.filter((name) => typeof name === "string") : [];

/** For a deeply nested value, the model API rejects the whole request without naming the tool. */
const isShallow = (value: unknown, maxDepth: number): boolean =>
  typeof value !== "object" ||
  value === null ||
  (maxDepth > 0 && Object.values(value).every((child) => isShallow(child, maxDepth - 1)));

/** Resolves a JSON pointer within `root`. An external `ref` is never fetched. */
function resolveRef(root: JsonObject, ref: unknown): JsonObject | undefined {
  if (typeof ref !== "string" || !/^#(\/|$)/.test(ref)) return undefined;
  let node: unknown = root;
  for (const segment of ref.split("/").slice(1)) {
    const key = segment.replaceAll("~1", "/").replaceAll("~0", "~");
    node = typeof node === "object" && node && Object.hasOwn(node, key) ? (node as JsonObject)[key] : undefined;
  }
  return isJsonObject(node) ? node : undefined;
}

/** Model APIs reject `$ref` and combinators at the root, so the properties of all branches are merged into one object. */
function flattenRoot(
  root: JsonObject,
  node: JsonObject,
  visited: Set<JsonObject>,
): { properties: JsonObject; required: string[] } {
  const properties = new Map(Object.entries(getProperties(node)));
  const required = getRequiredNames(node);
  visited.add(node);
  const groups = { ...node, allOf: [resolveRef(root, node.$ref), ...filterObjects(node.allOf)] } as JsonObject;
  for (const combinator of COMBINATOR_KEYWORDS) {
    const branches = filterObjects(groups[combinator]).flatMap((branch) =>
      visited.has(branch) || visited.size > MAX_BRANCHES ? [] : flattenRoot(root, branch, visited),
    );
    const variants = new Map<string, Map<string, unknown>>();
    for (const [name, schema] of branches.flatMap((branch) => Object.entries(branch.properties))) {
      variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(schema), schema));
    }
    for (const [name, distinct] of variants) {
      const anyOf = [...distinct.values()];
      if (!properties.has(name)) properties.set(name, anyOf.length > 1 ? { anyOf } : anyOf[0]);
    }
    const lists = branches.map((branch) => branch.required);
    const intersectNames = (common: string[], list: string[]): string[] =>
      common.filter(Set.prototype.has, new Set(list));
    required.push(...(combinator === "allOf" ? lists.flat() : lists.reduce(intersectNames, lists[0] ?? [])));
  }
  return { properties: Object.fromEntries(properties), required };
}

function rebuildSchema(root: JsonObject, withDescriptions: boolean): JsonObject {
  /** Every `$ref` target moves to `$defs`, because a repair may remove its original path. */
  const definitionNames = new Map<JsonObject, string>();

  function repairKeyword(key: string, value: unknown, node: JsonObject, depth: number): unknown {
    const repairChild = (schema: unknown): JsonObject => repairNode(schema, depth + 1);
    if (NUMERIC_KEYWORD.test(key)) return typeof value === "number" ? value : undefined;
    if (COMBINATOR_KEYWORDS.includes(key))
      return Array.isArray(value) && value.length ? value.map(repairChild) : undefined;
    if (LITERAL_KEYWORDS.includes(key) && !isShallow(value, MAX_LITERAL_DEPTH)) return undefined;
    switch (key) {
      case "type": {
        const types = [value, node.nullable === true ? "null" : []]
          .flat()
          .map((type) => TYPE_ALIASES.get(String(type).toLowerCase()));
        const distinct = [...new Set(types)];
        return distinct.includes(undefined) ? undefined : distinct.length > 1 ? distinct : distinct[0];
      }
      case "properties":
        return Object.fromEntries(
          Object.entries(getProperties(node)).map(([name, schema]) => [name, repairChild(schema)]),
        );
      case "required":
        return getRequiredNames(node).length ? [...new Set(getRequiredNames(node))] : undefined;
      case "additionalProperties":
        if (node.patternProperties) return undefined;
        return isJsonObject(value) ? repairChild(value) : value === false ? false : undefined;
      case "items":
      case "prefixItems": {
        const tuple = [node.prefixItems, node.items].flat().filter(isJsonObject);
        return repairChild(tuple.length > 1 ? { anyOf: tuple } : tuple[0]);
      }
      case "$ref": {
        const target = resolveRef(root, value);
        if (!target) return undefined;
        if (!definitionNames.has(target)) definitionNames.set(target, `d${definitionNames.size}`);
        return `#/$defs/${definitionNames.get(target)}`;
      }
      case "enum":
        return Array.isArray(value) && value.length ? value : undefined;
      case "description":
        return withDescriptions && typeof value === "string"
          ? truncateWithEllipsis(value, MAX_DESCRIPTION_LENGTH)
          : undefined;
      case "format":
      case "pattern":
        return typeof value === "string" ? value : undefined;
      case "uniqueItems":
        return value === true || undefined;
      case "const":
        return value;
      case "default":
      case "examples":
        return (withDescriptions && (key === "default" || Array.isArray(value)) ? value : undefined) ?? undefined;
      default:
        return undefined;
    }
  }

  function repairNode(schema: unknown, depth: number): JsonObject {
    const node = typeof schema === "string" ? { type: schema } : schema;
    if (!isJsonObject(node) || depth > MAX_DEPTH) return {};
    const repaired: JsonObject = {};
    for (const [key, value] of Object.entries(node)) {
      if (key === "items" && node.prefixItems !== undefined) continue;
      const repairedValue = repairKeyword(key, value, node, depth);
      if (repairedValue !== undefined) repaired[key === "prefixItems" ? "items" : key] = repairedValue;
    }
    if ([repaired.type].flat().includes("array")) repaired.items ??= {};
    return repaired;
  }

  const isFlat = !["$ref", ...COMBINATOR_KEYWORDS].some((key) => key in root);
  const additionalProperties = isFlat && !root.patternProperties ? root.additionalProperties : undefined;
  const repaired = repairNode({ type: "object", ...flattenRoot(root, root, new Set()), additionalProperties }, 0);
  const definitions: JsonObject = {};
  // Repairing a definition can add entries to `definitionNames`, which this loop then visits too.
  for (const [target, name] of definitionNames) definitions[name] = repairNode(target, 1);
  return definitionNames.size ? { ...repaired, $defs: definitions } : repaired;
}

/** Throws when the schema does not describe an object, or is too large even without its descriptions. */
export function repairSchema(schema: unknown): JsonObject {
  const root = schema ?? {};
  if (
    !isJsonObject(root) ||
    ![root.type ?? "object"].flat().some((type) => TYPE_ALIASES.get(String(type).toLowerCase()) === "object")
  ) {
    throw new McpError("malformed", "inputSchema does not describe an object");
  }
  for (const withDescriptions of [true, false]) {
    const repaired = rebuildSchema(root, withDescriptions);
    if (JSON.stringify(repaired).length <= MAX_SCHEMA_BYTES) return repaired;
  }
  throw new McpError("malformed", `inputSchema exceeds ${MAX_SCHEMA_BYTES} bytes`);
}
