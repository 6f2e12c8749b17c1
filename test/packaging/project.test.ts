// Follows an adopter from the packed tarball to a running project. The tests depend on each other, in order.
import { copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { spawnSync } from "cross-spawn";
import { strFromU8, unzipSync } from "fflate";
import { afterAll, expect, it, onTestFinished, vi } from "vitest";
import { readJsonFile } from "../../local/json-file.ts";
import manifest from "../../package.json" with { type: "json" };
import { MINUTE } from "../../shared/lib/time.ts";
import { launchChromium } from "../browser/chromium.ts";
import { writeFiles } from "../cli/project.ts";
import { getStatuses, spawnStart, waitForUrls } from "../cli/start-command.ts";
import { createTemporaryDirectory, spawnNode } from "../runner/process.ts";

vi.setConfig({ testTimeout: 10 * MINUTE });

const TARBALL = `${manifest.name}-${manifest.version}.tgz`;
const workDirectory = mkdtempSync(join(tmpdir(), "packaging-"));
const projectDirectory = join(workDirectory, "my agent");
const packageDirectory = join(projectDirectory, "node_modules", manifest.name);
afterAll(() => rmSync(workDirectory, { recursive: true, force: true }));

/** Returns stdout and stderr. Fails the test unless npm exits with 0. */
function runNpm(args, cwd = projectDirectory) {
  // The calling npm exports this repository's paths, which would redirect the child.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_.*prefix$/i.test(name)));
  const { status, stdout, stderr } = spawnSync("npm", args, { cwd, env, encoding: "utf8" });
  expect(status, stdout + stderr).toBe(0);
  return stdout + stderr;
}

it("writes a project that depends on the tarball that npx ran, and installs it without a warning", () => {
  runNpm(["pack", "--pack-destination", workDirectory], process.cwd());
  runNpm(["exec", "--yes", "--prefer-offline", "--", `./${TARBALL}`, "init", projectDirectory], workDirectory);
  const { dependencies } = readJsonFile(join(projectDirectory, "package.json"));
  expect(dependencies[manifest.name]).toBe(`file:vendor/${TARBALL}`);
  rmSync(join(workDirectory, TARBALL));
  expect(runNpm(["install", "--prefer-offline", "--no-audit", "--no-fund"])).not.toContain("npm warn");
});

it("has types that compile in a strict project, without skipLibCheck", () => {
  writeFiles(projectDirectory, {
    "shared/consumer.ts": `
      import * as library from "teams-mcp-agent";
      import * as z from "zod";
      const settings = library.readSettings(process.env);
      export const tools: library.ToolService = library.createAdapters(settings).toolService;
      export const send = (history: library.ChatHistory): Promise<library.OperationResult> =>
        library.sendChatHistory("https://gateway.example", history, "msteams");
      library.defineTool({
        name: "a",
        description: "b",
        input: z.object({ count: z.int() }),
        // @ts-expect-error: count is a number.
        run: ({ count }, { conversation }) => count.toUpperCase() + conversation.id,
      });`,
  });
  runNpm(["run", "typecheck"]);
});

it("has no side effect on import", async () => {
  const script = `
    const environment = JSON.stringify(process.env);
    const names = Object.keys({ ...await import("teams-mcp-agent"), ...await import("teams-mcp-agent/testing") });
    console.log(JSON.stringify(process.env) === environment ? names.join(" ") : "process.env changed");`;
  const child = spawnNode(["--input-type=module", "--eval", script], { cwd: projectDirectory });
  expect([await child.exitCode, child.stderr]).toEqual([0, ""]);
  expect(child.stdout).toMatch(/^[\w ]*createApp .*createToolService defineTool .*sendChatHistory startAgent\n$/);
});

it("passes the project's own test", () => {
  expect(runNpm(["test"])).toMatch(/pass 1\b/);
});

it("builds the deployment package, with the SDKs in lazy chunks, and the Teams package", () => {
  runNpm(["run", "build"]);
  const readOutput = (name) => readFileSync(join(projectDirectory, "dist/app", name), "utf8");
  expect(readOutput("index.js")).toContain("get_leave_policy");
  expect(readOutput("index.js")).toMatch(/import\("\.\/[\w-]+\.js"\)/);
  expect(readdirSync(join(projectDirectory, "dist/app"))).toContain("host.json");

  runNpm(["run", "package", "--", "--bot-id", crypto.randomUUID(), "--website", "https://app.example"]);
  const entries = unzipSync(readFileSync(join(projectDirectory, "teams-app.zip")));
  expect(JSON.parse(strFromU8(entries["manifest.json"])).name.short).toBe("My assistant");

  const [, modulePath] = /^module agent '(.+)'/m.exec(readFileSync(join(projectDirectory, "infra/main.bicep"), "utf8"));
  expect(existsSync(join(projectDirectory, "infra", modulePath))).toBe(true);
});

it("answers a cited question on the chat page, as the project's assistant", async () => {
  const [chatUrl] = await waitForUrls(spawnStart(projectDirectory, { packageDirectory }));
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(chatUrl);
  // The welcome message comes from the app, not from the page.
  await page.locator(".message.bot .markdown", { hasText: "My assistant" }).waitFor();
  await page.getByRole("textbox", { name: "Message" }).fill("How does streaming work in Teams?");
  await page.keyboard.press("Enter");
  await page.locator('.message.bot[aria-busy="false"] .citation').first().waitFor();
});

it("runs the sample assistant outside a project, with the sample settings", async () => {
  const cwd = createTemporaryDirectory();
  copyFileSync(join(packageDirectory, "local.settings.sample.json"), join(cwd, "local.settings.json"));
  const run = spawnStart(cwd, { packageDirectory });
  const [chatUrl, operatorUrl] = await waitForUrls(run);
  const urls = [chatUrl, new URL("main.js", chatUrl), operatorUrl, operatorUrl.replace(/\?.*/, "")];
  expect(await getStatuses(urls)).toEqual([200, 200, 200, 401]);
  expect(run.stdout).toContain("sample assistant");
  for (const command of ["doctor", "package"]) {
    const child = spawnNode([join(packageDirectory, manifest.bin[manifest.name]), command, "--help"], { cwd });
    expect(await child.exitCode).toBe(0);
  }
});
