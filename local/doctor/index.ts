// The `doctor` command: checks the local settings and, with --url, a deployed app.
import { parseArgs } from "node:util";
import type { Assistant } from "../../shared/agent/local-tool.ts";
import { createDoctorAdapters } from "../../shared/app.ts";
import { type Finding, failCheck, passCheck, skipCheck } from "../../shared/doctor/findings.ts";
import { checkServices, isTeamsUserId, type SettingGroup } from "../../shared/doctor/index.ts";
import { AppError } from "../../shared/lib/errors.ts";
import { PRODUCT } from "../../shared/lib/product.ts";
import { isSecureUrl } from "../../shared/lib/url.ts";
import { type Environment, normalizeSetting, readSettings, type Settings } from "../../shared/settings.ts";
import { checkDeployedApp } from "./deployed.ts";

const HELP_TEXT = `Usage: ${PRODUCT.name} doctor [options]

Checks each service that the settings name, and says what to fix. It makes two short calls to each model and runs no tool.

  --url <url>   Also check the app that runs there. With FUNCTION_KEY set, it checks each service with its own identity
  --user <id>   List tools as this user, by Teams id (29:…), who must have signed in.
                For Agent 365, a token in BEARER_TOKEN serves as well

Exit codes: 0 nothing failed, 1 something failed, 2 invalid usage.`;

const NIL_GUID = "00000000-0000-0000-0000-000000000000";

/** `npm start` supplies these groups itself. For a missing group, unused placeholders let the other settings parse. */
const SETTING_GROUPS = {
  storage: { namePattern: /^AzureWebJobsStorage/, placeholders: { AzureWebJobsStorage: "UseDevelopmentStorage=true" } },
  bot: {
    namePattern: /^BOT_(APP_ID|TENANT_ID|CLIENT_SECRET)$/,
    placeholders: { BOT_APP_ID: NIL_GUID, BOT_TENANT_ID: NIL_GUID },
  },
  model: {
    namePattern: /^AZURE_OPENAI_(ENDPOINT|DEPLOYMENT)$/,
    placeholders: { AZURE_OPENAI_ENDPOINT: "http://localhost", AZURE_OPENAI_DEPLOYMENT: "none" },
  },
};

function formatFinding(finding: Finding): string {
  const lines = [`${finding.status.toUpperCase()}  ${finding.hop}: ${finding.detail}`];
  if (finding.status === "fail" && finding.fix) lines.push(`Fix: ${finding.fix}`);
  // Server names are untrusted, so control characters are replaced to prevent terminal escape sequences.
  return lines
    .join("\n")
    .replace(/[^\P{Cc}\n]/gu, " ")
    .replaceAll("\n", "\n      ");
}

function tryReadSettings(environment: Environment): Settings | AppError {
  try {
    return readSettings(environment);
  } catch (error) {
    if (error instanceof AppError) return error;
    throw error;
  }
}

function checkLocalSettings(
  environment: Environment,
  assistant: Assistant,
  userId: string | undefined,
  hasUrl: boolean,
): Promise<Finding[]>[] {
  const definedNames = Object.keys(environment).filter((name) => normalizeSetting(environment[name]));
  const groups = Object.keys(SETTING_GROUPS) as SettingGroup[];
  const missingGroups = groups.filter(
    (group) => !definedNames.some((name) => SETTING_GROUPS[group].namePattern.test(name)),
  );
  if (hasUrl && missingGroups.includes("bot")) {
    return [Promise.resolve([{ hop: "This machine's settings", ...skipCheck("no bot is configured") }])];
  }
  const configuredSettings = tryReadSettings(environment);
  const settingsFinding = {
    hop: "Settings",
    ...(configuredSettings instanceof AppError ? failCheck(configuredSettings.message) : passCheck("valid")),
  };
  const settings = tryReadSettings(
    Object.assign({}, environment, ...missingGroups.map((group) => SETTING_GROUPS[group].placeholders)),
  );
  if (settings instanceof AppError || missingGroups.length === groups.length) {
    return [
      Promise.resolve([settingsFinding, { hop: "Every service", ...skipCheck("the settings must be fixed first") }]),
    ];
  }
  return [
    Promise.resolve([settingsFinding]),
    ...checkServices(createDoctorAdapters(settings), { settings, assistant, userId, missingGroups }),
  ];
}

function parseOrigin(text: string): string {
  const url = URL.parse(text.includes("://") ? text.trim() : `https://${text.trim()}`);
  if (url && isSecureUrl(url)) return url.origin;
  throw new AppError("usage", "--url must be the app's https address (http works for loopback only).");
}

/** Returns the exit code. Throws AppError `usage`, or the error of `parseArgs`, if `args` is invalid. */
export async function runDoctor(args: string[], environment: Environment, assistant: Assistant): Promise<number> {
  const { values } = parseArgs({
    args,
    options: { url: { type: "string" }, user: { type: "string" }, help: { type: "boolean", short: "h" } },
  });
  if (values.help) {
    console.log(HELP_TEXT);
    return 0;
  }
  const { user: userId } = values;
  if (userId !== undefined && !isTeamsUserId(userId))
    throw new AppError("usage", '--user must be a Teams user id, which starts with "29:".');
  const origin = values.url === undefined ? undefined : parseOrigin(values.url);

  const statusCounts = { pass: 0, fail: 0, skip: 0 };
  const checks = checkLocalSettings(environment, assistant, userId, Boolean(origin));
  if (origin) checks.push(checkDeployedApp(origin, normalizeSetting(environment.FUNCTION_KEY), userId));
  for (const check of checks) {
    for (const finding of await check) {
      statusCounts[finding.status]++;
      console.log(formatFinding(finding));
    }
  }
  console.log(`\n${statusCounts.pass} passed, ${statusCounts.fail} failed, ${statusCounts.skip} skipped.`);
  console.log("Not checked: that Teams calls this app and accepts its replies. See docs/troubleshooting.md.");
  return statusCounts.fail ? 1 : 0;
}
