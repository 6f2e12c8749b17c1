// The `start` command: runs Azurite, the functions and the chat page until a stop signal arrives.
import { randomBytes } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { lock } from "proper-lockfile";
import { AppError } from "../../shared/lib/errors.ts";
import { startAzurite } from "../azurite.ts";
import type { LocalChat } from "../chat/index.ts";
import { startFunctions } from "../functions-process.ts";
import { resolvePackagePath } from "../package-path.ts";
import { waitForStopSignal } from "../signals.ts";
import { isProject, loadAssistant, prepareApp } from "./project.ts";

export interface StartOptions {
  port: number;
  useCoreTools: boolean;
}

type SettingValues = Record<string, string>;

/** The lock of a killed process becomes stale within the retry period. */
const LOCK_OPTIONS = { stale: 3000, retries: { retries: 16, factor: 1, minTimeout: 250 }, onCompromised() {} };
const SAMPLE_NOTICE = 'This directory has no project, so the sample assistant is running. "init" writes a project.\n';

/** Two runs in `dataDirectory` would overwrite each other's data. Returns the function that releases the lock. */
async function lockDataDirectory(dataDirectory: string): Promise<() => Promise<void>> {
  const unlock = await mkdir(dataDirectory, { recursive: true })
    .then(() => lock(dataDirectory, LOCK_OPTIONS))
    .catch(({ code }: NodeJS.ErrnoException) => {
      const problem =
        code === "ELOCKED" ? "is in use by another run. Stop that one" : `cannot be written (${code}). Fix that`;
      throw new AppError("data", `${dataDirectory} ${problem}, or start from another directory.`);
    });
  // `unlock` rejects if the lock became stale while the machine was suspended.
  return () => unlock().catch(() => {});
}

async function startChatPage(port: number, configured: SettingValues, databaseFile: string): Promise<LocalChat> {
  const assistant = await loadAssistant(process.cwd(), configured);
  const { startChat } = await import("../chat/index.ts");
  const docsDirectory = resolvePackagePath("docs");
  return startChat({ port, configured, docsDirectory, assistant, databaseFile }).catch(
    (error: NodeJS.ErrnoException) => {
      if (error.syscall !== "listen") throw error;
      const problem =
        error.code === "EADDRINUSE" ? "is in use, perhaps by an earlier run" : `cannot be opened (${error.code})`;
      throw new AppError("port", `Port ${port} ${problem}. Choose another with --port, or --port 0 for any free one.`);
    },
  );
}

/** Drops the configured storage account: a local run would dequeue the messages of the deployed app. */
function replaceStorageSettings(settings: SettingValues, connectionString: string): SettingValues {
  const otherEntries = Object.entries(settings).filter(([name]) => !/^AzureWebJobsStorage/i.test(name));
  return { ...Object.fromEntries(otherEntries), AzureWebJobsStorage: connectionString };
}

export async function runStart({ port, useCoreTools }: StartOptions, configured: SettingValues): Promise<number> {
  const stopSignal = waitForStopSignal();
  const appDirectory = await prepareApp(process.cwd());
  const dataDirectory = resolve(".local/azurite");

  // Disposed in reverse order, so storage outlives the processes that write to it.
  await using services = new AsyncDisposableStack();
  services.defer(await lockDataDirectory(dataDirectory));
  const pendingServices = [
    startAzurite({ dataDirectory }),
    startChatPage(port, configured, join(dataDirectory, "chat.sqlite")),
  ] as const;
  for (const result of await Promise.allSettled(pendingServices)) {
    if (result.status === "fulfilled") services.defer(() => result.value.close().catch(console.error));
  }
  const chat = await pendingServices[1];
  const storage = await pendingServices[0];

  const operatorKey = randomBytes(24).toString("base64url");
  const settings = { ...configured, ...chat.settings, RUNNER_FUNCTION_KEY: operatorKey };
  const environment = replaceStorageSettings(settings, storage.connectionString);
  await chat.resumeTurns(environment);
  const functions = await startFunctions({ appDirectory, environment, useCoreTools });
  services.defer(() => functions.close().catch(console.error));

  if (await Promise.race([functions.ready, stopSignal])) {
    chat.connect({ origin: functions.origin, operatorKey });
    console.log(`
Chat page:      ${chat.url}
Operator page:  ${functions.origin}/api/operator/?code=${operatorKey}

Conversations are kept in ${dataDirectory}. Ctrl-C stops everything.
${isProject(process.cwd()) ? "" : SAMPLE_NOTICE}`);
  }
  const error = await Promise.race([functions.exited, stopSignal]);
  if (error) throw error;
  return 0;
}
