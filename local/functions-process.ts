// Runs a deployment package in a child process, on the local runner or on Azure Functions Core Tools.
import { type ChildProcess, spawnSync } from "node:child_process";
import { spawn, spawnSync as spawnCommandSync } from "cross-spawn";
import getPort from "get-port";
import { AppError } from "../shared/lib/errors.ts";
import { sendRequest } from "../shared/lib/http.ts";
import { retry } from "../shared/lib/retry.ts";
import { SECOND } from "../shared/lib/time.ts";
import { withTimeout } from "../shared/lib/timeout.ts";
import type { Environment } from "../shared/settings.ts";
import { resolvePackagePath } from "./package-path.ts";

export interface FunctionsOptions {
  appDirectory: string;
  /** The child's whole environment. */
  environment: Environment;
  useCoreTools?: boolean;
  /** Receives the child's stdout and stderr, which are otherwise inherited. */
  onOutput?(text: string): void;
}

export interface FunctionsProcess {
  origin: string;
  /** Resolves to true once `/api/health` responds, or to false if the process exits first. */
  ready: Promise<boolean>;
  /** Resolves when the process exits: to an error, unless its exit code is 0. */
  exited: Promise<Error | undefined>;
  close(): Promise<void>;
}

interface HostProcess {
  child: ChildProcess;
  stop(isForced: boolean): void;
}

const SHUTDOWN_TIMEOUT_MS = 12 * SECOND;
const HEALTH_POLL_INTERVAL_MS = 50;
const EXITED_MESSAGE = "The functions stopped, for the reason above.";
const MISSING_CORE_TOOLS_MESSAGE =
  'Azure Functions Core Tools is not installed: there is no "func" on the PATH. Install version 4.15.1 or later ' +
  "(https://learn.microsoft.com/azure/azure-functions/functions-run-local), or leave out --func.";
/** The first release with `--address`. Earlier ones listen on every interface, and no release checks keys by default. */
const MIN_LOOPBACK_VERSION = "4.13.0";
const VERSION_TIMEOUT_MS = 60 * SECOND;

const createCoreToolsEnvironment = (environment: Environment): Environment => ({
  FUNCTIONS_CORE_TOOLS_TELEMETRY_OPTOUT: "1",
  ...environment,
  FUNCTIONS_WORKER_RUNTIME: "node",
});

/** Throws unless `func` is installed and can be bound to loopback. */
function requireCoreTools(environment: Environment): void {
  const { error, stdout } = spawnCommandSync("func", ["--version"], {
    env: createCoreToolsEnvironment(environment),
    encoding: "utf8",
    timeout: VERSION_TIMEOUT_MS,
  });
  if (error && "code" in error && error.code === "ENOENT") throw new AppError("func", MISSING_CORE_TOOLS_MESSAGE);
  const version = /^\d+\.\d+\.\d+/m.exec(stdout ?? "")?.[0];
  if (version && version.localeCompare(MIN_LOOPBACK_VERSION, "en", { numeric: true }) >= 0) return;
  throw new AppError(
    "func",
    `"func --version" reports ${version ?? "no version"}. Before ${MIN_LOOPBACK_VERSION}, Core Tools serves the operator's ` +
      "page on every network interface, without a key. Install version 4.15.1 or later, or leave out --func.",
  );
}

function spawnRunner(port: number, { appDirectory, environment, onOutput }: FunctionsOptions): HostProcess {
  const output = onOutput ? "pipe" : "inherit";
  const child = spawn(process.execPath, [resolvePackagePath("dist/runner/main.js"), appDirectory], {
    env: { ...environment, PORT: String(port) },
    stdio: ["ignore", output, output, "ipc"],
  });
  return { child, stop: (isForced) => (isForced ? child.kill("SIGKILL") : child.connected && child.disconnect()) };
}

/** `func` starts a wrapper, a host and a worker, so `stop` signals the whole process group. */
function spawnCoreTools(port: number, { appDirectory, environment, onOutput }: FunctionsOptions): HostProcess {
  requireCoreTools(environment);
  const isWindows = process.platform === "win32";
  const output = onOutput ? "pipe" : "inherit";
  const child = spawn("func", ["start", "--address", "127.0.0.1", "--port", String(port)], {
    cwd: appDirectory,
    env: createCoreToolsEnvironment(environment),
    stdio: ["ignore", output, output],
    detached: !isWindows,
  });
  function stop(isForced: boolean): void {
    if (!child.pid) return;
    if (isWindows) spawnSync("taskkill", ["/pid", String(child.pid), "/t", "/f"]);
    else process.kill(-child.pid, isForced ? "SIGKILL" : "SIGINT");
  }
  return { child, stop };
}

export async function startFunctions(options: FunctionsOptions): Promise<FunctionsProcess> {
  const { useCoreTools, onOutput } = options;
  const port = await getPort({ host: "127.0.0.1" });
  const origin = `http://127.0.0.1:${port}`;
  const { child, stop } = (useCoreTools ? spawnCoreTools : spawnRunner)(port, options);
  for (const stream of [child.stdout, child.stderr]) stream?.setEncoding("utf8").on("data", (text) => onOutput?.(text));

  let isRunning = true;
  const exited = new Promise<Error | undefined>((resolve) => {
    child.once("exit", (code) => resolve(code === 0 ? undefined : new AppError("functions", EXITED_MESSAGE)));
    child.once("error", resolve);
  }).finally(() => {
    isRunning = false;
  });

  async function checkHealth(): Promise<boolean> {
    const { ok, status } = await sendRequest(`${origin}/api/health`);
    if (!ok) throw new AppError("functions", `/api/health responded with status ${status}`);
    return true;
  }

  return {
    origin,
    exited,
    ready: retry(checkHealth, {
      isRetryable: () => isRunning,
      initialDelayMs: HEALTH_POLL_INTERVAL_MS,
      maxDelayMs: HEALTH_POLL_INTERVAL_MS,
    }).catch(() => false),
    async close() {
      if (isRunning) stop(false);
      await withTimeout(SHUTDOWN_TIMEOUT_MS, exited);
      if (isRunning) stop(true);
    },
  };
}
