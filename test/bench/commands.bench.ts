// The duration of `npm start` and `doctor`. They run in an empty directory, without the developer's settings and data.
import assert from "node:assert/strict";
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { sendRequest } from "../../shared/lib/http.ts";
import { waitUntil } from "../support/environment.ts";
import { PRELOAD_ARGUMENTS } from "../support/instance.ts";
import { createUnusedTools } from "../support/sample-data.ts";
import { type Measurements, measureDuration, measureMedians, selectSizes, withEnvironment } from "./measure.ts";

const CLI_PATH = resolve("local/cli/main.ts");
const REPETITIONS = { runCount: 3, warmUpCount: 1 };
const { SystemRoot } = process.env;

const runNode = (args: string[], options: object = {}): Promise<unknown> =>
  promisify(execFile)(process.execPath, args, options);

async function measureStart(cwd: string): Promise<Measurements> {
  const startedAt = performance.now();
  // `npm start` first checks that the dependencies and the build are up to date.
  await runNode(["local/scripts/build.ts", "--incremental"]);
  const child = fork(CLI_PATH, ["start", "--port", "0"], {
    cwd,
    execArgv: PRELOAD_ARGUMENTS,
    env: { SystemRoot },
    stdio: ["ignore", "pipe", 2, "ipc"],
  });
  const exited = once(child, "exit");
  let output = "";
  child.stdout?.on("data", (chunk) => {
    output += chunk;
  });
  try {
    const url = await waitUntil("the chat page's URL", () => /Chat page: +(\S+)\s/.exec(output)?.[1]);
    const { ok, status } = await sendRequest(url);
    assert(ok, `The chat page returned HTTP ${status}`);
    return { "npm start, ms to the chat page": performance.now() - startedAt };
  } finally {
    if (child.connected) child.disconnect();
    await exited;
  }
}

const measureDoctor = (cwd: string, serverCount: number): Promise<Measurements> =>
  withEnvironment({ instanceCount: 0 }, (environment) => {
    for (let index = 0; index < serverCount; index++) {
      environment.mountMcpServer(`system${index}`, { tools: createUnusedTools(index, 20) });
    }
    // The doctor expects a call of its probe tool, which is the last in the list.
    environment.model.script = ({ toolResults, tools }) =>
      toolResults.length ? "Done." : { calls: [{ name: tools.at(-1)?.name ?? "" }] };
    const runDoctor = (): Promise<unknown> =>
      runNode([...PRELOAD_ARGUMENTS, CLI_PATH, "doctor"], { cwd, env: { SystemRoot, ...environment.settings } });
    const label = `doctor with ${serverCount} server${serverCount === 1 ? "" : "s"}, ms`;
    return measureMedians(async () => ({ [label]: (await measureDuration(runDoctor)).durationMs }), REPETITIONS);
  });

export async function runBenchmark(): Promise<Measurements> {
  await using directory = await mkdtempDisposable(join(tmpdir(), "teams-mcp-agent-bench-"));
  const measurements = await measureMedians(() => measureStart(directory.path), REPETITIONS);
  for (const serverCount of selectSizes(1, 12))
    Object.assign(measurements, await measureDoctor(directory.path, serverCount));
  return measurements;
}
