// The project that a command operates on: a checkout, a directory written by `init`, or else the packaged sample.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Assistant } from "../../shared/agent/local-tool.ts";
import { AppError } from "../../shared/lib/errors.ts";
import type { Environment } from "../../shared/settings.ts";
import { APP_DIRECTORY, ASSISTANT_FILE, buildApp, ENTRY_POINT } from "../build/app.ts";
import { resolvePackagePath } from "../package-path.ts";

const ICON_DIRECTORY = "infra/teams";

export function isProject(directory: string): boolean {
  return [ENTRY_POINT, ASSISTANT_FILE].every((file) => existsSync(join(directory, file)));
}

/**
 * `process.env` includes `environment` while the module loads, as it does in the app.
 * Rejects with AppError `project` if the module fails to load or has no `assistant` export.
 */
export async function loadAssistant(directory: string, environment: Environment): Promise<Assistant> {
  using cleanup = new DisposableStack();
  for (const [name, value] of Object.entries(environment)) {
    if (name in process.env) continue;
    process.env[name] = value;
    cleanup.defer(() => delete process.env[name]);
  }
  if (!isProject(directory)) return (await import("../../shared/assistant.ts")).assistant;
  const { assistant } = await import(pathToFileURL(join(directory, ASSISTANT_FILE)).href).catch((cause: Error) => {
    throw new AppError("project", `${ASSISTANT_FILE} could not be loaded:\n${cause.stack}`, { cause });
  });
  if (typeof assistant?.name === "string") return assistant;
  throw new AppError("project", `${ASSISTANT_FILE} must export an Assistant named "assistant".`);
}

/** Returns the directory of the deployment package to run, after building the project's if it is out of date. */
export async function prepareApp(directory: string): Promise<string> {
  return isProject(directory) ? buildApp({ projectDirectory: directory }) : resolvePackagePath(APP_DIRECTORY);
}

export function findIconDirectory(directory: string): string {
  const projectIcons = join(directory, ICON_DIRECTORY);
  return existsSync(projectIcons) ? projectIcons : resolvePackagePath(ICON_DIRECTORY);
}
