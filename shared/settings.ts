// Parses and validates the settings that docs/settings.md lists.
import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { AppError } from "./lib/errors.ts";
import { parseJson } from "./lib/json.ts";
import { isSecureUrl } from "./lib/url.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export class SettingsError extends AppError<"settings"> {}

const describeExpected = (expected: string): { error: (issue: { input?: unknown }) => string } => ({
  error: ({ input }) => `${input === undefined ? "is missing. Set it to" : "must be"} ${expected}`,
});

const createTextSchema = (expected: string): z.ZodString =>
  z.string(describeExpected(expected)).min(1, describeExpected(expected));
const createGuidSchema = (description: string): z.ZodType<string, string> =>
  z.guid(describeExpected(`${description}, a GUID`)).toLowerCase();

function createExactUrlSchema(description: string): z.ZodString {
  const expected = `${description}, an https URL (http works for loopback only)`;
  return z
    .string(describeExpected(expected))
    .refine((value) => URL.canParse(value) && isSecureUrl(new URL(value)), describeExpected(expected));
}

const createBaseUrlSchema = (description: string): z.ZodType<string, string> =>
  createExactUrlSchema(description).overwrite((value) => value.replace(/\/+$/, ""));

function createEnumSchema<const Values extends readonly [string, ...string[]]>(
  ...values: Values
): z.ZodType<Values[number], string> {
  return z
    .string()
    .toLowerCase()
    .pipe(z.enum(values, describeExpected(`one of ${values.join(", ")}`)));
}

const flagSchema = z.stringbool(describeExpected("true or false")).default(false);

function createIntegerSchema(min: number, max: number): z.ZodType<number, string> {
  const expected = describeExpected(`an integer from ${min} to ${max}, in plain digits`);
  return z.string().regex(/^\d+$/, expected).transform(Number).pipe(z.number().min(min, expected).max(max, expected));
}

function listSchema<Item>(item: z.ZodType<Item, string>): z.ZodType<Item[], string> {
  return z
    .string()
    .transform((value) => value.split(/[\s,;]+/).filter(Boolean))
    .pipe(z.array(item));
}

function createJsonSchema<Value>(schema: z.ZodType<Value>, example: string): z.ZodType<Value, string> {
  return z
    .string()
    .transform(parseJson)
    .refine((value): boolean => value !== undefined, `must be JSON, with straight double quotes, such as ${example}`)
    .pipe(schema);
}

const serverAuthSchema = z.discriminatedUnion(
  "type",
  [
    z.strictObject({ type: z.literal("none") }),
    z.strictObject({
      type: z.literal("header"),
      name: z.string(describeExpected("a header name")).regex(/^[\w-]+$/, describeExpected("a header name")),
      setting: createTextSchema("the name of the setting that contains the header's value"),
    }),
    z.strictObject({ type: z.literal("app"), scope: createTextSchema("a scope such as api://my-server/.default") }),
    z.strictObject({
      type: z.literal("oauth"),
      connection: createTextSchema("the name of an OAuth connection of the bot"),
    }),
  ],
  describeExpected("one of none, header, app, oauth"),
);

const mcpServersSchema = z
  .array(
    z.strictObject({
      name: createTextSchema("a short name for the server").regex(/^[^/]*$/, "must not contain a slash"),
      title: createTextSchema("the name that users see").optional(),
      url: createExactUrlSchema("the server's address"),
      auth: serverAuthSchema.default({ type: "none" }),
      public: z.boolean(describeExpected("true or false")).optional(),
      internal: z.boolean(describeExpected("true or false")).optional(),
    }),
    describeExpected('a JSON array such as [{"name":"docs","url":"https://example.com/mcp"}]'),
  )
  .refine((servers) => new Set(servers.map(({ name }) => name)).size === servers.length, "must not repeat a name")
  .refine((servers) => servers.every(({ name }) => name !== "local"), 'must not use the reserved name "local"');

const POLICY_EXAMPLE = '{"mcp_MailTools/Search*":"read"}';
const toolPolicySchema = z.record(
  z.string(),
  createEnumSchema("read", "ask", "deny"),
  describeExpected(`an object such as ${POLICY_EXAMPLE}`),
);

export const settingSchemas = {
  AzureWebJobsStorage: z
    .string()
    .regex(/(AccountKey|SharedAccessSignature)=|UseDevelopmentStorage=true/i, "must be a storage connection string")
    .optional(),
  AzureWebJobsStorage__tableServiceUri: createBaseUrlSchema("the table endpoint").optional(),
  AzureWebJobsStorage__queueServiceUri: createBaseUrlSchema("the queue endpoint").optional(),
  AzureWebJobsStorage__blobServiceUri: createBaseUrlSchema("the blob endpoint").optional(),
  AZURE_CLIENT_ID: createGuidSchema("the client id of the app's managed identity").optional(),
  AZURE_AUTHORITY_HOST: createBaseUrlSchema("the Microsoft Entra host").default("https://login.microsoftonline.com"),
  GRAPH_ENDPOINT: createBaseUrlSchema("Microsoft Graph").default("https://graph.microsoft.com"),

  BOT_APP_ID: createGuidSchema("the bot's Microsoft App ID"),
  BOT_TENANT_ID: createGuidSchema("the id of the tenant that the bot serves"),
  BOT_CLIENT_SECRET: z.string().optional(),
  BOT_TOKEN_ISSUER: createBaseUrlSchema("the Bot Connector's issuer").default("https://api.botframework.com"),
  BOT_OPENID_METADATA_URL: createBaseUrlSchema("the Bot Connector's OpenID document").default(
    "https://login.botframework.com/v1/.well-known/openidconfiguration",
  ),
  BOT_TOKEN_SERVICE_URL: createBaseUrlSchema("the Bot Framework token service").default(
    "https://token.botframework.com",
  ),
  BOT_TRUSTED_SERVICE_URLS: listSchema(
    createBaseUrlSchema("a connector's origin").transform((value) => new URL(value).origin),
  ).default(["https://smba.trafficmanager.net"]),
  BOT_TRUSTED_FILE_HOSTS: listSchema(
    z.hostname(describeExpected("a host name, without https://")).toLowerCase(),
  ).default(["sharepoint.com", "sharepoint.us"]),
  BOT_EXTERNAL_TENANT_IDS: listSchema(createGuidSchema("a tenant id")).optional(),
  BOT_OAUTH_CONNECTION: z.string().optional(),
  BOT_SSO_CONNECTION: z.string().optional(),

  AZURE_OPENAI_ENDPOINT: createBaseUrlSchema("the model's endpoint, such as https://my-resource.openai.azure.com"),
  AZURE_OPENAI_DEPLOYMENT: createTextSchema("the name of the model deployment"),
  AZURE_OPENAI_API_KEY: z.string().optional(),
  AZURE_OPENAI_SCOPE: z.string().default("https://cognitiveservices.azure.com/.default"),
  AZURE_OPENAI_FALLBACK_DEPLOYMENT: z.string().optional(),
  AZURE_OPENAI_FALLBACK_ENDPOINT: createBaseUrlSchema("the second deployment's endpoint").optional(),
  AZURE_OPENAI_FALLBACK_API_KEY: z.string().optional(),
  MODEL_API: createEnumSchema("responses", "chat").default("responses"),
  MODEL_REASONING_EFFORT: createEnumSchema("none", "minimal", "low", "medium", "high", "xhigh", "max").optional(),
  MODEL_MAX_OUTPUT_TOKENS: createIntegerSchema(256, 1_000_000).default(8000),

  MCP_SERVERS: createJsonSchema(mcpServersSchema, '[{"name":"docs","url":"https://example.com/mcp"}]').default([]),
  MCP_HTTP_LOGGING: flagSchema,
  TOOL_POLICY: createJsonSchema(toolPolicySchema, POLICY_EXAMPLE).default({}),
  TOOLING_MANIFEST: z.string().optional(),
  AGENT365_ENDPOINT: createBaseUrlSchema("the Agent 365 gateway, https://agent365.svc.cloud.microsoft").optional(),
  AGENT365_SCOPE: z.string().default("ea9ffc3e-8a23-4a7d-836d-234d7c7565c1/.default"),
  AGENT365_IDENTITY: flagSchema,
  AGENT365_CALLER_APP_IDS: listSchema(createGuidSchema("an app id")).default(["5a807f24-c9de-44ee-a3a7-329e88a00ffc"]),

  CONTENT_SAFETY_ENDPOINT: createBaseUrlSchema("the Azure AI Content Safety endpoint").optional(),
  CONTENT_SAFETY_API_KEY: z.string().optional(),
  CONTENT_SAFETY_FAIL_OPEN: flagSchema,

  FOLLOW_UPS: createEnumSchema("chips", "buttons", "off").default("chips"),
  HISTORY_TOKENS: createIntegerSchema(500, 200_000).default(4000),
  TURN_MAX_STEPS: createIntegerSchema(2, 50).default(12),
  TURN_TIMEOUT_SECONDS: createIntegerSchema(5, 480).default(240),
  MESSAGES_PER_MINUTE: createIntegerSchema(1, 100_000).default(60),
  DAILY_TOKEN_BUDGET: createIntegerSchema(0, 1_000_000_000_000).default(5_000_000),
  RETENTION_DAYS: createIntegerSchema(1, 36_500).optional(),

  APPLICATIONINSIGHTS_CONNECTION_STRING: z.string().optional(),
  OTEL_EXPORTER_OTLP_ENDPOINT: createBaseUrlSchema("an OTLP collector").optional(),
};

const settingsSchema = z.object(settingSchemas);

export type Settings = z.output<typeof settingsSchema> & {
  /** Reads a variable that has no schema, such as `auth.setting` of an MCP server or `BEARER_TOKEN_<NAME>`. */
  getSetting(name: string): string | undefined;
};

export type McpServerSetting = Settings["MCP_SERVERS"][number];

/** Removes surrounding whitespace and quotes from `value`. Returns undefined if the result is empty. */
export function normalizeSetting(value: string | undefined): string | undefined {
  return (
    value
      ?.trim()
      .replace(/^(["'])(.*)\1$/s, "$2")
      .trim() || undefined
  );
}

/** Returns an error message for each missing setting that another setting's presence or absence requires. */
function validateDependentSettings(getSetting: Settings["getSetting"]): string[] {
  const requirements: [name: string, isRequired: unknown, expected: string][] = [
    ["AzureWebJobsStorage", !getSetting("AzureWebJobsStorage__tableServiceUri"), "a storage connection string"],
    ...["queue", "blob"].map((service): [string, unknown, string] => [
      `AzureWebJobsStorage__${service}ServiceUri`,
      getSetting("AzureWebJobsStorage__tableServiceUri"),
      `the storage account's ${service} endpoint`,
    ]),
    [
      "AZURE_OPENAI_FALLBACK_DEPLOYMENT",
      getSetting("AZURE_OPENAI_FALLBACK_ENDPOINT"),
      "the deployment to use at AZURE_OPENAI_FALLBACK_ENDPOINT",
    ],
  ];
  for (const { name, auth } of settingSchemas.MCP_SERVERS.safeParse(getSetting("MCP_SERVERS")).data ?? []) {
    if (auth.type === "header")
      requirements.push([auth.setting, true, `the ${auth.name} header of MCP server "${name}"`]);
  }
  return requirements
    .filter(([name, isRequired]) => isRequired && !getSetting(name))
    .map(([name, , expected]) => `${name} is missing. Set it to ${expected}`);
}

const UNRESOLVED_REFERENCE_MESSAGE =
  "is a Key Vault reference that was not resolved. Check its names, give the app's identity the Key Vault Secrets User role, and restart the app";

/** Throws one `SettingsError` that names every invalid setting and its expected form. It never includes a value. */
export function readSettings(environment: Environment): Settings {
  const unresolvedNames = new Set<string>();
  function getSetting(name: string): string | undefined {
    const value = normalizeSetting(environment[name]);
    // Azure supplies an unresolved reference as literal text, which would otherwise be sent as the secret.
    if (value?.startsWith("@Microsoft.KeyVault(")) unresolvedNames.add(name);
    return value;
  }
  const parsed = settingsSchema.safeParse(
    Object.fromEntries(Object.keys(settingSchemas).map((name) => [name, getSetting(name)])),
  );
  const errorMessages = [
    ...(parsed.error?.issues ?? [])
      .filter(({ path }) => !unresolvedNames.has(String(path[0])))
      .map(({ path, message }) => `${toDotPath(path)} ${message}`),
    ...validateDependentSettings(getSetting),
    ...[...unresolvedNames].map((name) => `${name} ${UNRESOLVED_REFERENCE_MESSAGE}`),
  ];
  if (parsed.success && !errorMessages.length) return { ...parsed.data, getSetting };
  const lines = [...new Set(errorMessages)].map((message) => `\n- ${message}.`).join("");
  throw new SettingsError("settings", `The settings need fixing (see docs/settings.md):${lines}`);
}
