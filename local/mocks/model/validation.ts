// Rejects the requests that Azure OpenAI rejects, in either API.
import { createInvalidRequestError, HTTP_ERRORS, type JsonSchema, type ModelCall } from "./call.ts";
import { checkFamilyRules } from "./vendors.ts";

const NAME_PATTERN = /^[\w-]{1,64}$/;
const UNSUPPORTED_PARAMETERS = ["max_tokens", "temperature", "top_p", "presence_penalty", "frequency_penalty"];
const UNSUPPORTED_ROOT_KEYWORDS = ["oneOf", "anyOf", "allOf", "enum", "const", "not"];
const UNSUPPORTED_STRICT_KEYWORDS = (
  "minLength maxLength pattern format minimum maximum multipleOf patternProperties unevaluatedProperties " +
  "propertyNames minProperties maxProperties unevaluatedItems contains minContains maxContains minItems maxItems uniqueItems"
).split(" ");
const DATA_URL_PATTERNS = { image: /^data:image\/(png|jpeg|gif|webp);base64,/, file: /^data:application\/pdf;base64,/ };

const isSchema = (value: unknown): value is JsonSchema => typeof value === "object" && value !== null;

function* walkSchemas(schema: JsonSchema): Generator<JsonSchema> {
  yield schema;
  const { properties, $defs, definitions, anyOf, oneOf, allOf, items, additionalProperties } = schema;
  const groups = [properties, $defs, definitions, anyOf, oneOf, allOf, [items, additionalProperties]];
  for (const child of groups.filter(isSchema).flatMap(Object.values)) if (isSchema(child)) yield* walkSchemas(child);
}

function findSchemaError(root: JsonSchema, strict: boolean): string | undefined {
  if (root.type !== "object") return `schema must be a JSON Schema of 'type: "object"'`;
  if (UNSUPPORTED_ROOT_KEYWORDS.some((keyword) => keyword in root)) {
    return `schema must not have ${UNSUPPORTED_ROOT_KEYWORDS.join("/")} at the top level`;
  }
  if (!isSchema(root.properties)) return "object schema missing properties";
  for (const schema of walkSchemas(root)) {
    const types = [schema.type].flat();
    if (types.includes("array") && !schema.items) return "array schema missing items";
    if (!strict) continue;
    const unsupported = UNSUPPORTED_STRICT_KEYWORDS.find((keyword) => keyword in schema);
    if (unsupported) return `'${unsupported}' is not permitted`;
    if (!types.includes("object")) continue;
    if (schema.additionalProperties !== false)
      return "'additionalProperties' is required to be supplied and to be false";
    if (Object.keys(schema.properties ?? {}).some((key) => ![schema.required].flat().includes(key))) {
      return "'required' is required to be an array including every key in properties";
    }
  }
  return undefined;
}

function checkTools({ api, tools, toolChoice }: ModelCall, rejectedTools: ReadonlySet<string>): void {
  if (tools.length > 128)
    throw createInvalidRequestError("array_above_max_length", "Invalid 'tools': maximum length 128.", "tools");
  if (toolChoice && !tools.length && api === "chat") {
    throw createInvalidRequestError(
      "invalid_value",
      "'tool_choice' is only allowed when 'tools' are specified.",
      "tool_choice",
    );
  }
  for (const [index, { name, description, parameters, strict }] of tools.entries()) {
    const path = `tools[${index}]${api === "chat" ? ".function" : ""}`;
    if (!NAME_PATTERN.test(name) || tools.findIndex((other) => other.name === name) !== index) {
      throw createInvalidRequestError(
        "invalid_value",
        `Invalid '${path}.name': it must be unique and match ${NAME_PATTERN.source}.`,
        `${path}.name`,
      );
    }
    if (description.length > 1024) {
      throw createInvalidRequestError(
        "string_above_max_length",
        `Invalid '${path}.description': string too long.`,
        `${path}.description`,
      );
    }
    const schemaError = rejectedTools.has(name) ? "the schema is not supported" : findSchemaError(parameters, strict);
    if (schemaError) {
      const message = `Invalid schema for function '${name}': ${schemaError}.`;
      throw createInvalidRequestError("invalid_function_parameters", message, `${path}.parameters`);
    }
  }
}

function checkMessages({ messages }: ModelCall): void {
  if (!messages.length || messages.length > 2048)
    throw createInvalidRequestError("invalid_value", "Send 1 to 2048 messages.", "input");
  const pendingCallIds = new Set<string>();
  const checkNoPendingCalls = (): void => {
    const [id] = pendingCallIds;
    if (id) throw createInvalidRequestError("invalid_value", `No tool output found for function call ${id}.`, "input");
  };
  for (const { role, text, media, calls, callId = "" } of messages) {
    if (text.length > 1_048_576)
      throw createInvalidRequestError("string_above_max_length", "Invalid content: string too long.", "input");
    if (media.some(({ kind, dataUrl }) => !DATA_URL_PATTERNS[kind].test(dataUrl))) throw HTTP_ERRORS.media();
    if (role !== "tool") checkNoPendingCalls();
    else if (!pendingCallIds.delete(callId)) {
      throw createInvalidRequestError(
        "invalid_value",
        `No tool call found for function call output with call_id ${callId}.`,
        "input",
      );
    }
    for (const { id, name } of calls) {
      if (!NAME_PATTERN.test(name))
        throw createInvalidRequestError("invalid_value", `A call's name must match ${NAME_PATTERN.source}.`, "input");
      pendingCallIds.add(id);
    }
  }
  checkNoPendingCalls();
}

export function checkCall(call: ModelCall, rejectedTools: ReadonlySet<string>): void {
  const unsupported = UNSUPPORTED_PARAMETERS.find((name) => name in call.body);
  if (unsupported) {
    const message = `Unsupported parameter: '${unsupported}' is not supported with this model.`;
    throw createInvalidRequestError("unsupported_parameter", message, unsupported);
  }
  checkTools(call, rejectedTools);
  checkMessages(call);
  checkFamilyRules(call);
  const schemaError = call.schema && findSchemaError(call.schema.schema, call.schema.strict === true);
  if (schemaError)
    throw createInvalidRequestError(
      "invalid_json_schema",
      `Invalid schema for response_format: ${schemaError}.`,
      "text.format",
    );
}
