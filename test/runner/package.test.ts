// CI also runs this file with APP_NODE_PATH set to a Node.js 24 executable.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { startAzurite } from "../../local/azurite.ts";
import { readJsonFile } from "../../local/json-file.ts";
import { startMocks } from "../../local/mocks/index.ts";
import { createTemporaryDirectory, spawnNode, waitForAssertion } from "./process.ts";

const RUNNER = resolve("dist/runner/main.js");
const execPath = process.env.APP_NODE_PATH ?? process.execPath;
const testAppRecord = readJsonFile("dist/.build/dist-test-app.json");

it("contains only the bundle, host.json and a manifest without dependencies", () => {
  const otherFiles = readdirSync("dist/app").filter((name) => !/\.js(\.LEGAL\.txt)?$/.test(name));
  expect(otherFiles.sort()).toEqual(["host.json", "package.json"]);
  expect(readJsonFile("dist/app/host.json")).toEqual(readJsonFile("host.json"));
  expect(Object.keys(readJsonFile("dist/app/package.json")).join()).toBe("name,version,type,engines,private,main");
});

it("bundles no local tooling", () => {
  const sourceFiles = testAppRecord.inputs.filter((file) => /^\w+\/.*\.ts$/.test(file) && !file.startsWith("test/"));
  expect(new Set(sourceFiles.map((file) => file.split("/")[0]))).toEqual(new Set(["functions", "shared"]));
});

it("answers with an MCP tool, and processes its queue, from a copy outside the checkout", async () => {
  const [azurite, mocks] = await Promise.all([startAzurite(), startMocks({ agent365: true })]);
  const tool = { name: "find_capital", description: "Finds a capital", readOnly: true, run: () => "Paris." };
  mocks.mountMcpServer("atlas", { tools: [tool] });
  mocks.model.script = ({ toolResults, findToolName }) =>
    toolResults.length ? /Paris\./.exec(toolResults[0])[0] : { calls: [{ name: findToolName(tool.name) }] };
  const appDirectory = createTemporaryDirectory();
  cpSync(process.env.APP_NODE_PATH ? "dist/app" : "dist/test-app", appDirectory, { recursive: true });
  const env = { ...mocks.settings, AzureWebJobsStorage: azurite.connectionString, PORT: "0" };
  const runner = spawnNode([RUNNER, appDirectory], { cwd: appDirectory, env, execPath });
  onTestFinished(() => Promise.all([runner.stop("SIGKILL"), azurite.close(), mocks.close()]));
  const origin = await runner.waitForOutput(/listening on (\S+)/);
  expect(runner.child.spawnfile).toBe(execPath);

  const chat = mocks.createChat({ botUrl: `${origin}/api/messages` });
  await chat.sendMessage("Capital of France?");
  await waitForAssertion(() => expect(chat.messages.map(({ text }) => text)).toEqual(["Paris."]));
  await waitForAssertion(() => expect(mocks.threatProtection.reports).toHaveLength(1));
  expect((await fetch(`${origin}/api/operator/`)).status).toBe(401);
});

it("prints only the settings error and exits with 1", async () => {
  const runner = spawnNode([RUNNER, "dist/test-app"], { env: { PORT: "0", BOT_APP_ID: "my-bot" }, execPath });
  expect([await runner.exitCode, runner.stdout]).toEqual([1, ""]);
  expect(runner.stderr).toMatch(/^.*settings.*(\n- .+)+\n$/i);
  expect(runner.stderr).toContain("- BOT_APP_ID must be");
});

it("omits zod's locales, which one use of `z.core` or `import { z }` adds to every cold start", () => {
  const scripts = testAppRecord.outputs.filter((file) => file.endsWith(".js"));
  const findScripts = (text) => scripts.filter((file) => readFileSync(file, "utf8").includes(text));
  expect(findScripts("Invalid input: expected")).not.toEqual([]);
  expect(findScripts("Ongeldige invoer")).toEqual([]);
});
