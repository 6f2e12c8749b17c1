import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium, type Page, type PageScreenshotOptions } from "playwright-core";

const EXECUTABLE_NAMES = ["chromium", "chromium-browser", "google-chrome", "chrome.exe"];

function findChromium(): string {
  const candidates = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => EXECUTABLE_NAMES.map((name) => join(directory, name)));
  const path = process.env.CHROMIUM_PATH || candidates.find((candidate) => existsSync(candidate));
  if (!path)
    throw new Error("The browser tests need Chromium. Add it to PATH, or set CHROMIUM_PATH to its executable.");
  return path;
}

/** Launches a headless Chromium that resolves only loopback host names. */
export function launchChromium(): Promise<Browser> {
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ],
  });
}

/** Writes `<name>.png` to SCREENSHOT_DIRECTORY, if that environment variable is set. */
export async function saveScreenshot(page: Page, name: string, options?: PageScreenshotOptions): Promise<void> {
  const directory = process.env.SCREENSHOT_DIRECTORY;
  if (directory) await page.screenshot({ ...options, path: join(directory, `${name}.png`) });
}
