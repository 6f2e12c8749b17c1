import { cpSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { strFromU8, unzipSync } from "fflate";
import { expect, it } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { createTemporaryDirectory, spawnNode } from "../runner/process.ts";
import { writeFiles, writeTestProject } from "./project.ts";

const COMMAND = resolve(manifest.bin["teams-mcp-agent"]);
const PACKAGE_ARGS = ["package", "--bot-id", "0a1b2c3d-1111-4222-8333-444455556666", "--website", "https://a.example"];

async function runCommand(args, files = {}, cwd = writeTestProject(createTemporaryDirectory())) {
  writeFiles(cwd, files);
  const child = spawnNode([COMMAND, ...args], { cwd });
  return { exitCode: await child.exitCode, stdout: child.stdout, stderr: child.stderr };
}

it.each([
  [["--version"], `${manifest.version}\n`],
  [["--help"], expect.stringMatching(/init.*start.*--port.*--func.*build.*doctor.*package/s)],
  [["start", "-h"], expect.stringContaining("--func")],
  [["init", "--help"], expect.stringContaining("<directory>")],
  [["doctor", "--help"], expect.stringContaining("doctor")],
  [["package", "--help"], expect.stringContaining("package")],
])("prints the result of %j to stdout", async (args, stdout) => {
  expect(await runCommand(args)).toEqual({ exitCode: 0, stdout, stderr: "" });
});

it.each([
  [[], "Name a command"],
  [["strat"], 'There is no command "strat"'],
  [["start", "--fun"], "'--fun'"],
  [["start", "--port"], "argument missing"],
  [["start", "--port", "70000"], "--port must be a number"],
  [["start", "--port=8e3"], "--port must be a number"],
  [["init"], "init takes one argument"],
])("reports the usage error in %j and exits with 2", async (args, cause) => {
  expect(await runCommand(args)).toEqual({ exitCode: 2, stdout: "", stderr: expect.stringContaining(cause) });
});

it.each(["start", "doctor", "package"])("fails %s with one line if local.settings.json is invalid", async (name) => {
  const files = { "local.settings.json": '{"Values": {"BOT_CLIENT_SECRET": hunter2}}' };
  const { exitCode, stderr } = await runCommand([name], files);
  expect(exitCode).toBe(1);
  expect(stderr).toMatch(/^.*local\.settings\.json is not valid JSON.* line 1\b.*\n$/);
  expect(stderr).not.toContain("hunter2");
});

it("packages the project's icons and its assistant, which may read a local setting", async () => {
  const directory = writeTestProject(createTemporaryDirectory());
  cpSync("infra/teams", join(directory, "infra/teams"), { recursive: true });
  const files = {
    "shared/assistant.ts": "export const assistant = { name: process.env.AGENT_NAME as string, starterPrompts: [] };",
    "local.settings.json": '{ "Values": { "AGENT_NAME": "Helpdesk" } }',
    "infra/teams/color.png": "own icon",
  };
  expect(await runCommand(PACKAGE_ARGS, files, directory)).toMatchObject({ exitCode: 0, stderr: "" });
  const entries = unzipSync(readFileSync(join(directory, "teams-app.zip")));
  expect(JSON.parse(strFromU8(entries["manifest.json"])).name.short).toBe("Helpdesk");
  expect(strFromU8(entries["color.png"])).toBe("own icon");
});

it.each([
  ["export default {};", 'must export an Assistant named "assistant"'],
  ['import "not-installed";', "not-installed"],
])("names the problem if shared/assistant.ts is %s", async (source, cause) => {
  const result = await runCommand(PACKAGE_ARGS, { "shared/assistant.ts": source });
  expect(result).toEqual({ exitCode: 1, stdout: "", stderr: expect.stringContaining(cause) });
});

it("refuses to build outside a project", async () => {
  const { exitCode, stderr } = await runCommand(["build"], {}, createTemporaryDirectory());
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("has no functions/index.ts")]);
});
