// The built app in a child process that can connect only to loopback addresses.
import { fork, type Serializable } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createLimiter } from "../../shared/lib/concurrency.ts";
import type { Environment } from "../../shared/settings.ts";

const getPreloadArgument = (fileName: string): string => `--require=${resolve("test/support", fileName)}`;

export const PRELOAD_ARGUMENTS = ["loopback-only.cjs", "report-usage.cjs"].map(getPreloadArgument);

export interface AppInstance {
  origin: string;
  /** The URL of the messages endpoint. */
  url: string;
  /** `performance.now()` just before the process was spawned. */
  startedAt: number;
  readonly isRunning: boolean;
  /** All of its stdout and stderr. */
  readonly log: string;
  getResourceUsage(): Promise<{ cpuMs: number; peakMb: number }>;
  /** Sets how far its clock is ahead and fires the timers that become due. Requires `TEST_CLOCK_OFFSET_MS`. */
  setClockOffset(offsetMs: number): Promise<void>;
  /** Sends SIGKILL, to simulate a crash. */
  kill(): Promise<void>;
  /** Closes the IPC channel, which the runner treats like SIGTERM on every platform. Resolves when it has exited. */
  stop(): Promise<void>;
  /** Sends SIGSTOP. Not supported on Windows. */
  suspend(): void;
  resume(): void;
}

/**
 * Resolves when `program` prints `listening on <origin>`, and rejects with its output if it exits first.
 * If `settings` has `TEST_CLOCK_OFFSET_MS`, the process runs with clock.cjs.
 */
export async function startAppInstance(
  settings: Environment,
  program: string,
  args: string[] = [],
): Promise<AppInstance> {
  const startedAt = performance.now();
  const child = fork(resolve(program), args, {
    execArgv: [...PRELOAD_ARGUMENTS, ...(settings.TEST_CLOCK_OFFSET_MS ? [getPreloadArgument("clock.cjs")] : [])],
    // No other variable is inherited, so that a developer's own settings cannot affect a test.
    env: { SystemRoot: process.env.SystemRoot, NODE_ENV: "production", PORT: "0", ...settings },
    silent: true,
  });
  const closed = once(child, "close");
  const listening = Promise.withResolvers<string>();
  let log = "";
  let origin: string | undefined;
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding("utf8").on("data", (text: string) => {
      log += text;
      origin ??= /listening on (http:\/\/[\d.]+:\d+)\D/.exec(log)?.[1];
      if (origin) listening.resolve(origin);
    });
  }
  const createExitError = (): Error => new Error(`${program} exited with code ${child.exitCode}:\n${log}`);
  closed.then(() => listening.reject(createExitError()), listening.reject);
  origin = await listening.promise;

  // IPC responses carry no id, so only one request may be in flight.
  const runExclusively = createLimiter(1);
  const sendIpcRequest = <Response>(message: Serializable): Promise<Response> =>
    runExclusively(async () => {
      child.send(message);
      const [response] = await Promise.race([once(child, "message"), closed.then(() => [])]);
      if (!response) throw createExitError();
      return response;
    });

  return {
    origin,
    url: `${origin}/api/messages`,
    startedAt,
    get isRunning() {
      return !child.killed && child.exitCode === null && child.signalCode === null;
    },
    get log() {
      return log;
    },
    getResourceUsage: () => sendIpcRequest("usage"),
    setClockOffset: (clockOffsetMs) => sendIpcRequest({ clockOffsetMs }),
    async kill() {
      child.kill("SIGKILL");
      await closed;
    },
    async stop() {
      const exited = once(child, "exit");
      child.disconnect();
      await exited;
    },
    // `child.kill` would set `child.killed`.
    suspend: () => void process.kill(child.pid as number, "SIGSTOP"),
    resume: () => void process.kill(child.pid as number, "SIGCONT"),
  };
}
