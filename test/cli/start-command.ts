import { resolve } from "node:path";
import { onTestFinished } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { spawnNode } from "../runner/process.ts";

/** Runs `teams-mcp-agent start` from `packageDirectory` in its own process group, until the test ends. */
export function spawnStart(cwd, { args = ["--port", "0"], env = {}, packageDirectory = "." } = {}) {
  const command = resolve(packageDirectory, manifest.bin["teams-mcp-agent"]);
  const run = spawnNode([command, "start", ...args], { cwd, env, detached: process.platform !== "win32" });
  onTestFinished(() => run.stop());
  return run;
}

/** Returns the URLs of the chat page and the operator page. */
export async function waitForUrls(run) {
  return [await run.waitForOutput(/Chat page: +(\S+)/), await run.waitForOutput(/Operator page: +(\S+)/)];
}

/** Returns the HTTP status of each URL, or "closed" if the connection fails. */
export function getStatuses(urls) {
  return Promise.all(urls.map(async (url) => (await fetch(url).catch(() => undefined))?.status ?? "closed"));
}
