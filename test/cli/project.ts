import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

const formatFileUrl = (path: string): string => JSON.stringify(pathToFileURL(path));

export function writeFiles(directory: string, contentsByPath: Record<string, string>): void {
  for (const [path, contents] of Object.entries(contentsByPath)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), contents);
  }
}

/**
 * Makes `directory` a project with the fixture assistant, and returns it. The entry point loads the prebuilt
 * `dist/test-app` through a computed specifier, so that building the project bundles nothing.
 */
export function writeTestProject(directory: string): string {
  writeFiles(directory, {
    "package.json": '{ "type": "module" }',
    "functions/index.ts": `await import(new URL(${formatFileUrl("dist/test-app/index.js")}).href);`,
    "shared/assistant.ts": `export { assistant } from ${formatFileUrl("test/support/fixture-assistant.ts")};`,
  });
  copyFileSync("host.json", join(directory, "host.json"));
  return directory;
}
