// Converts a call's arguments into the labeled fields of an approval card. Every value appears in full.
import type { ArgumentField } from "../domain/outcome.ts";
import { escapeInvisible } from "../lib/invisible.ts";
import { isJsonObject, type JsonObject } from "../lib/json.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";
import { wording } from "../wording.ts";

/** A value that is nested deeper is shown as JSON. */
const MAX_DEPTH = 8;
const MAX_SCHEMA_BRANCHES = 50;
const MAX_TITLE_LENGTH = 80;

/** Returns `schemas` with the schemas that they refer to or combine. `keywords` selects the combinators to follow. */
function expandSchemas(root: JsonObject, schemas: readonly unknown[], keywords: readonly string[]): JsonObject[] {
  const expanded = new Set(schemas.filter(isJsonObject));
  for (const schema of expanded) {
    if (expanded.size > MAX_SCHEMA_BRANCHES) break;
    const { $ref } = schema;
    const path = typeof $ref === "string" && $ref.startsWith("#") ? $ref.split("/").slice(1) : undefined;
    const target = path?.reduce<unknown>((node, key) => (isJsonObject(node) ? node[key] : undefined), root);
    // An optional value is a union with null, which leaves one branch for an object.
    const branches = ["allOf", "anyOf", "oneOf"].flatMap((keyword) => {
      const list = [schema[keyword]].flat().filter((branch) => isJsonObject(branch) && branch.type !== "null");
      return keywords.includes(keyword) || list.length === 1 ? list : [];
    });
    for (const branch of [target, ...branches].filter(isJsonObject)) expanded.add(branch);
  }
  return [...expanded];
}

const listProperties = (schemas: readonly JsonObject[]): [string, unknown][] =>
  schemas.flatMap(({ properties }) => (isJsonObject(properties) ? Object.entries(properties) : []));

/** A key that no schema declares is data, so it is shown unchanged. */
function formatLabel(key: string, schemas: readonly unknown[]): string {
  const title = schemas.filter(isJsonObject).find((schema) => typeof schema.title === "string")?.title;
  const text = truncateWithEllipsis(collapseWhitespace(String(title ?? "")), MAX_TITLE_LENGTH);
  if (text) return text;
  if (!schemas.length || !/^[a-z][\w-]*$/i.test(key)) return key.replace(/[\n\t]/g, (space) => JSON.stringify(space));
  const words = key.replace(/(?<=[a-z\d])[A-Z](?![A-Z])/g, (letter) => ` ${letter.toLowerCase()}`);
  return collapseWhitespace(words.replace(/[_-]/g, " ")).replace(/^./, (letter) => letter.toUpperCase());
}

function formatValue(value: unknown): string {
  const { values } = wording.approval;
  if (typeof value === "string") return value || values.empty;
  if (typeof value === "boolean") return value ? values.yes : values.no;
  const json = JSON.stringify(value);
  return value === null ? values.none : json === "[]" || json === "{}" ? values.empty : json;
}

const isSingleLine = (value: unknown): boolean =>
  typeof value === "string" ? !value.includes("\n") : !Array.isArray(value) && !isJsonObject(value);

/** Lists `args` in their own order, each object followed by the defaults that `schema` gives its omitted properties. */
export function listArgumentFields(args: JsonObject, schema: JsonObject = {}): ArgumentField[] {
  const expandAll = (schemas: readonly unknown[]): JsonObject[] =>
    expandSchemas(schema, schemas, ["allOf", "anyOf", "oneOf"]);

  function listObjectFields(object: JsonObject, schemas: readonly unknown[], path: string[]): ArgumentField[] {
    const properties = listProperties(expandAll(schemas));
    const listPropertyFields = (key: string, value: unknown): ArgumentField[] => {
      const propertySchemas = properties.filter(([name]) => name === key).map(([, property]) => property);
      return listFields(value, propertySchemas, [...path, formatLabel(key, propertySchemas)]);
    };
    // The default of one branch of a union may not apply.
    const defaults = listProperties(expandSchemas(schema, schemas, ["allOf"])).flatMap(([key, property]) =>
      isJsonObject(property) && property.default != null && !Object.hasOwn(object, key)
        ? listPropertyFields(key, property.default)
        : [],
    );
    return [
      ...Object.entries(object).flatMap(([key, value]) => listPropertyFields(key, value)),
      ...defaults.map((field) => ({ ...field, isDefault: true })),
    ];
  }

  function listFields(value: unknown, schemas: readonly unknown[], path: string[]): ArgumentField[] {
    const createField = (text: string): ArgumentField[] => [
      { label: escapeInvisible(path.join(" › ")), value: escapeInvisible(text) },
    ];
    if (path.length >= MAX_DEPTH) return createField(formatValue(value));
    if (isJsonObject(value)) {
      const fields = listObjectFields(value, schemas, path);
      if (fields.length) return fields;
    }
    if (!Array.isArray(value) || !value.length) return createField(formatValue(value));
    if (value.every(isSingleLine)) return createField(value.map((item) => `• ${formatValue(item)}`).join("\n"));
    const itemSchemas = expandAll(schemas).map(({ items }) => items);
    return value.flatMap((item, index) => listFields(item, itemSchemas, [...path, String(index + 1)]));
  }

  return listObjectFields(args, [schema], []);
}
