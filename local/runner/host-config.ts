// The host.json options that the runner implements. Validated without zod, whose second copy would slow every start.
import { readFileSync } from "node:fs";
import { AppError } from "../../shared/lib/errors.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../shared/lib/time.ts";
import type { Environment } from "../../shared/settings.ts";

export interface QueueConfig {
  maxPollingIntervalMs: number;
  batchSize: number;
  newBatchThreshold: number;
  maxDequeueCount: number;
  /** `visibilityTimeout` in host.json: the delay before a message is retried after its function has failed. */
  retryDelayMs: number;
  /** How long a dequeued message stays invisible if its instance dies. The Functions host has no option for it. */
  visibilityTimeoutMs: number;
}

export interface HostConfig {
  functionTimeoutMs: number;
  maxBodyBytes: number;
  functionKey: string | undefined;
  queues: QueueConfig;
}

function throwInvalidSetting(name: string, expected: string): never {
  throw new AppError("settings", `${name} must be ${expected}.`);
}

export function parseInteger(name: string, value: string, min: number, max: number): number {
  const integer = /^\d+$/.test(value.trim()) ? Number(value) : Number.NaN;
  return integer >= min && integer <= max ? integer : throwInvalidSetting(name, `a whole number from ${min} to ${max}`);
}

export function readHostConfig(hostJsonPath: string, environment: Environment): HostConfig {
  const file: unknown = JSON.parse(readFileSync(hostJsonPath, "utf8"));
  /** As in Azure, the setting `AzureFunctionsJobHost__<path>` overrides the file. `fallback` is the host's default. */
  const readOption = (path: string, fallback: string | number): string => {
    const keys = path.split(".");
    const fileValue = keys.reduce((parent, key) => (parent as Record<string, unknown> | undefined)?.[key], file);
    return String(environment[["AzureFunctionsJobHost", ...keys].join("__")] || (fileValue ?? fallback));
  };
  const readInteger = (path: string, fallback: number, min: number, max: number): number =>
    parseInteger(`${path} in host.json`, readOption(path, fallback), min, max);
  const readTimeSpan = (path: string, fallback: string): number => {
    const [, days = 0, hours, minutes, seconds] =
      /^(?:(\d+)\.)?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)$/.exec(readOption(path, fallback)) ??
      throwInvalidSetting(`${path} in host.json`, `a time span such as ${fallback}`);
    return Number(days) * DAY + Number(hours) * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND;
  };

  const encodingPath = "extensions.queues.messageEncoding";
  if (readOption(encodingPath, "base64").toLowerCase() !== "base64")
    throwInvalidSetting(`${encodingPath} in host.json`, "base64, which the app sends");
  const batchSize = readInteger("extensions.queues.batchSize", 16, 1, 32);
  const bodyLimitSetting = "FUNCTIONS_REQUEST_BODY_SIZE_LIMIT";
  return {
    functionTimeoutMs: readTimeSpan("functionTimeout", "00:30:00"),
    maxBodyBytes: parseInteger(bodyLimitSetting, environment[bodyLimitSetting] || String(2 ** 20), 1, 2 ** 31),
    functionKey: environment.RUNNER_FUNCTION_KEY || undefined,
    queues: {
      maxPollingIntervalMs: readTimeSpan("extensions.queues.maxPollingInterval", "00:01:00"),
      batchSize,
      newBatchThreshold: readInteger("extensions.queues.newBatchThreshold", batchSize >> 1, 0, 100_000),
      maxDequeueCount: readInteger("extensions.queues.maxDequeueCount", 5, 1, 100_000),
      retryDelayMs: readTimeSpan("extensions.queues.visibilityTimeout", "00:00:00"),
      visibilityTimeoutMs: 10 * MINUTE,
    },
  };
}
