// Runs the `start` command in a temporary project, and opens its chat page in Chromium.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Browser, BrowserContextOptions } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { writeTestProject } from "../cli/project.ts";
import { ChatPage } from "./chat-page.ts";
import { launchChromium } from "./chromium.ts";

const PAGE_TIMEOUT_MS = 25_000;

interface StartProcess {
  child: ChildProcess;
  url: string;
}

function spawnStartCommand(directory: string, port: string): Promise<StartProcess> {
  const { PATH, SystemRoot } = process.env;
  const NODE_OPTIONS = `--require ${JSON.stringify(resolve("test/support/loopback-only.cjs"))}`;
  const args = [resolve("dist/cli/main.js"), "start", "--port", port];
  const child = spawn(process.execPath, args, { cwd: directory, env: { PATH, SystemRoot, NODE_OPTIONS } });
  const started = Promise.withResolvers<StartProcess>();
  let output = "";
  function handleOutput(chunk: Buffer): void {
    output += chunk;
    console.log(String(chunk).trimEnd());
    const url = /Chat page:\s+(\S+)\s/.exec(output)?.[1];
    if (url) started.resolve({ child, url });
  }
  child.stdout.on("data", handleOutput);
  child.stderr.on("data", handleOutput);
  child.on("exit", (exitCode) => started.reject(new Error(`start exited with code ${exitCode}:\n${output}`)));
  return started.promise;
}

/**
 * Registers the hooks that run the app for one test file, with `settings` in its local.settings.json.
 * A test fails if one of its pages logs an error or sends a request to another origin.
 */
export function useLocalApp(settings: Record<string, string> = {}) {
  let directory: string;
  let app: StartProcess;
  let browser: Browser;
  const pageErrors: string[] = [];

  async function stopApp(signal: NodeJS.Signals = "SIGINT"): Promise<void> {
    if (app?.child.kill(signal)) await once(app.child, "exit");
  }

  beforeAll(async () => {
    directory = writeTestProject(await mkdtemp(join(tmpdir(), "chat-page-")));
    await writeFile(join(directory, "local.settings.json"), JSON.stringify({ Values: settings }));
    browser = await launchChromium();
    app = await spawnStartCommand(directory, "0");
  });
  afterEach(async ({ task }) => {
    if (task.result?.state === "fail") {
      const pages = browser.contexts().flatMap((context) => context.pages());
      for (const page of pages) console.log(`${page.url()} displays:\n${await page.locator("body").innerText()}`);
    }
    await Promise.all(browser.contexts().map((context) => context.close()));
    expect(pageErrors.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    await Promise.all([browser?.close(), stopApp()]);
    await rm(directory, { recursive: true, force: true });
  });

  return {
    async restart(signal?: NodeJS.Signals): Promise<void> {
      await stopApp(signal);
      app = await spawnStartCommand(directory, new URL(app.url).port);
    },
    /** `fragment` selects a member and optionally a room, such as `sam/group`. */
    async openChat(fragment = "alex", options: BrowserContextOptions = {}): Promise<ChatPage> {
      const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
      page.setDefaultTimeout(PAGE_TIMEOUT_MS);
      page.on("pageerror", (error) => pageErrors.push(String(error)));
      page.on("console", (message) => {
        if (message.type() === "error" && !message.text().startsWith("Failed to load")) pageErrors.push(message.text());
      });
      page.on("request", (request) => request.url().startsWith(app.url) || pageErrors.push(request.url()));
      await page.goto(new URL(`#${fragment}`, app.url).href);
      const chat = new ChatPage(page);
      await chat.botMessages.first().waitFor();
      return chat;
    },
  };
}
