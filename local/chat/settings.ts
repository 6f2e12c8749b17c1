// Selects the developer's settings that a local run uses. The others are unset, so the run calls no other cloud service.
import { isLoopbackUrl } from "../../shared/lib/url.ts";
import { type Environment, SettingsError, settingSchemas } from "../../shared/settings.ts";

const TUNING_SETTINGS = /^(FOLLOW_UPS|HISTORY_|TURN_|MESSAGES_|DAILY_|RETENTION_|TOOL_POLICY|MCP_HTTP_LOGGING)/;
/** Used only if a model is configured. */
const MODEL_SETTINGS = /^(AZURE_OPENAI_|MODEL_|MCP_SERVERS)/;
/** Not in `settingSchemas`: an SDK reads these, or the app builds their names at run time. */
const UNDECLARED_SETTINGS =
  /^(OTEL_|MSI_|IDENTITY_|APPLICATIONINSIGHTS_|AZURE_(FEDERATED|TENANT|CLIENT)_|BEARER_TOKEN)/;

/** Returns undefined if no model is configured. Throws `SettingsError` if the model's settings are incomplete. */
export function getConfiguredDeployment(configured: Environment): string | undefined {
  const getSetting = (suffix: string): string | undefined => configured[`AZURE_OPENAI_${suffix}`]?.trim() || undefined;
  if (!getSetting("ENDPOINT") && !getSetting("DEPLOYMENT")) return undefined;
  const isRemote = (suffix: string): boolean => {
    const endpoint = settingSchemas.AZURE_OPENAI_ENDPOINT.safeParse(getSetting(suffix)).data;
    return endpoint !== undefined && !isLoopbackUrl(new URL(endpoint));
  };
  const missingKey = "API_KEY is missing. Set it to a key of that endpoint, since a local run has no Azure identity";
  const errors = [
    !getSetting("ENDPOINT") && "ENDPOINT is missing. Set it to the model's endpoint",
    !getSetting("DEPLOYMENT") && "DEPLOYMENT is missing. Set it to the name of the model deployment",
    isRemote("ENDPOINT") && !getSetting("API_KEY") && missingKey,
    isRemote("FALLBACK_ENDPOINT") && !getSetting("FALLBACK_API_KEY") && `FALLBACK_${missingKey}`,
  ].flatMap((error) => (error ? `\n- AZURE_OPENAI_${error}.` : []));
  if (!errors.length) return getSetting("DEPLOYMENT");
  throw new SettingsError(
    "settings",
    `The model's settings are incomplete:${errors.join("")}\n` +
      "For the demo model, remove AZURE_OPENAI_ENDPOINT and AZURE_OPENAI_DEPLOYMENT from local.settings.json and the environment.",
  );
}

/** Returns each setting from `configured` if a local run uses it, and otherwise from `mockSettings`, or "". */
export function createLocalSettings(
  configured: Environment,
  mockSettings: Record<string, string>,
): Record<string, string> {
  const hasModel = getConfiguredDeployment(configured) !== undefined;
  const isUsed = (name: string): boolean => TUNING_SETTINGS.test(name) || (hasModel && MODEL_SETTINGS.test(name));
  const names = [
    ...Object.keys({ ...settingSchemas, ...mockSettings }),
    ...Object.keys(configured).filter((name) => UNDECLARED_SETTINGS.test(name)),
  ];
  return Object.fromEntries(names.map((name) => [name, (isUsed(name) ? configured : mockSettings)[name] ?? ""]));
}
