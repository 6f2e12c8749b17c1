// Checks each service through the app's own adapters, for the `doctor` command and for `POST /api/doctor`.
import type { Assistant } from "../agent/local-tool.ts";
import { buildInstructions } from "../agent/prompt.ts";
import type { Caller } from "../domain/inbound.ts";
import { describeError } from "../lib/errors.ts";
import { captureLogs } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import type { DoctorAdapters } from "./adapters.ts";
import { checkBot } from "./bot.ts";
import { type Finding, failCheck, skipCheck } from "./findings.ts";
import { checkModels } from "./model.ts";
import { checkShield } from "./shield.ts";
import { checkStorage } from "./storage.ts";
import { ANONYMOUS_USER_ID, checkTools } from "./tools.ts";

export type SettingGroup = "storage" | "bot" | "model";

export interface DoctorOptions {
  settings: Settings;
  assistant: Assistant;
  /** The Teams id of the user whose tools are listed. */
  userId?: string;
  /** The checks that need these settings are skipped. */
  missingGroups?: readonly SettingGroup[];
}

export interface DoctorResponse {
  status: number;
  jsonBody: { findings: Finding[] } | { error: string };
}

export const isTeamsUserId = (id: string): boolean => /^29:[\w-]{1,256}$/.test(id);

function createCaller(settings: Settings, userId: string): Caller {
  return {
    user: { id: userId, name: "Doctor" },
    address: {
      tenantId: settings.BOT_TENANT_ID,
      conversationId: "a:doctor",
      scope: "personal",
      serviceUrl: `${settings.BOT_TRUSTED_SERVICE_URLS[0]}/`,
      channelId: "msteams",
      botId: `28:${settings.BOT_APP_ID}`,
      activityId: "doctor",
      isPrivate: false,
    },
  };
}

/** Starts all checks concurrently, and returns their findings in report order. They write nothing to the log. */
export function checkServices(adapters: DoctorAdapters, options: DoctorOptions): Promise<Finding[]>[] {
  const { settings, assistant, userId = ANONYMOUS_USER_ID, missingGroups = [] } = options;
  const caller = createCaller(settings, userId);
  const checkGroup = async (group: SettingGroup, hop: string, check: () => Promise<Finding[]>): Promise<Finding[]> =>
    missingGroups.includes(group) ? [{ hop, ...skipCheck("its settings are missing") }] : captureLogs(check);
  const toolCheck = checkTools(adapters.tools, settings, caller, assistant.tools).catch((error) => ({
    findings: [{ hop: "Tools", ...failCheck(describeError(error)) }],
    catalog: undefined,
  }));
  return [
    checkGroup("storage", "Storage", () => checkStorage(adapters.getStorage, settings)),
    checkGroup("bot", "Bot identity", () => checkBot(adapters.bot, settings.BOT_APP_ID, caller)),
    toolCheck.then(({ findings }) => findings),
    checkGroup("model", "Model", async () =>
      checkModels(adapters.models, buildInstructions(assistant), (await toolCheck).catalog),
    ),
    captureLogs(async () => [await checkShield(adapters.shield)]),
  ];
}

/** The Functions host has already verified the function key. */
export async function handleDoctorRequest(adapters: DoctorAdapters, options: DoctorOptions): Promise<DoctorResponse> {
  if (options.userId !== undefined && !isTeamsUserId(options.userId)) {
    return { status: 400, jsonBody: { error: 'user must be a Teams user id, which starts with "29:".' } };
  }
  return { status: 200, jsonBody: { findings: (await Promise.all(checkServices(adapters, options))).flat() } };
}
