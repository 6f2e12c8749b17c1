// Recognizes tools whose arguments choose the operation, so that one standing approval would cover unrelated actions.
import { isJsonObject, type JsonObject } from "../lib/json.ts";

const GENERIC_NAMES = [
  /\b(do|run|exec|execute|invoke|call|perform|eval|evaluate)\b.*\b(action|operation|function|method|tool|command|cli|query|sql|statement|code|script|python|javascript|api|request)s?\b/,
  /\b(create|update|upsert|patch|delete) (entity|entities|(resource|object|record)s?)$/,
  /\b(http|api|graph|graphql|rest|raw) (request|call)s?\b/,
  /\b(write|raw|sql|cypher) (query|statement)$/,
  /^(do|run|call|request|batch)$|\b(exec|execute|invoke|eval|bash|shell|powershell|sql|graphql)$/,
];
/** Parameters that select an operation or contain a program. */
const OPERATION_PARAMETER =
  /^((http|request) )?(method|verb)$|^(action|op|operation|function|tool)( (name|id|type))?$|^(commands?|subcommand|cmd|args|argv|statements?|mutation|sql|script|operations|actions|requests)$|^(api |resource |entity |action |relative )(path|url|uri)$|^endpoint$/;
const TARGET_PARAMETER = /(^| )(path|url|uri)$/;
const PAYLOAD_PARAMETER = /(^| )(body|payload)$/;

const toLowerCaseWords = (name: string): string =>
  name
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .replace(/[^A-Za-z\d]+/g, " ")
    .trim()
    .toLowerCase();

const hasSingleValue = (schema: unknown): boolean =>
  isJsonObject(schema) && ("const" in schema || (Array.isArray(schema.enum) && schema.enum.length === 1));

export function isGenericTool({ id, parameters }: { id: string; parameters?: JsonObject }): boolean {
  const name = toLowerCaseWords(id.slice(id.indexOf("/") + 1));
  if (GENERIC_NAMES.some((pattern) => pattern.test(name))) return true;
  const parameterNames = Object.entries(isJsonObject(parameters?.properties) ? parameters.properties : {})
    .filter(([, schema]) => !hasSingleValue(schema))
    .map(([key]) => toLowerCaseWords(key));
  const hasParameter = (pattern: RegExp): boolean => parameterNames.some((key) => pattern.test(key));
  return hasParameter(OPERATION_PARAMETER) || (hasParameter(TARGET_PARAMETER) && hasParameter(PAYLOAD_PARAMETER));
}
