import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { onTestFinished, vi } from "vitest";

const LOOPBACK_ONLY_OPTION = `--require ${JSON.stringify(resolve("test/support/loopback-only.cjs"))}`;

export const waitForAssertion = (assertion) => vi.waitFor(assertion, { timeout: 40_000, interval: 20 });

/** Creates a directory outside the checkout, with a space in its name. It is deleted when the test ends. */
export function createTemporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "agent test "));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
  return directory;
}

/** Spawns Node.js without the developer's environment variables, restricted to loopback connections. */
export function spawnNode(args, { env = {}, execPath = process.execPath, ...options } = {}) {
  const { PATH, SystemRoot } = process.env;
  const child = spawn(execPath, args, {
    ...options,
    env: { PATH, SystemRoot, NODE_OPTIONS: LOOPBACK_ONLY_OPTION, ...env },
  });
  const spawned = {
    child,
    stdout: "",
    stderr: "",
    exitCode: once(child, "close").then(([code]) => code),
    /** Waits until stdout matches `pattern`, and returns the first capture group. */
    async waitForOutput(pattern) {
      await waitForAssertion(() => {
        if (child.exitCode === null && !pattern.test(spawned.stdout))
          throw new Error(`${pattern} does not match the output: ${spawned.stdout}${spawned.stderr}`);
      });
      const match = pattern.exec(spawned.stdout);
      if (!match) throw new Error(`The process exited before it printed ${pattern}: ${spawned.stderr}`);
      return match[1];
    },
    stop(signal = "SIGTERM") {
      child.kill(signal);
      return spawned.exitCode;
    },
  };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (chunk) => (spawned[name] += chunk));
  return spawned;
}
