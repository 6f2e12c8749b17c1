// Runs `npm install` if a dependency is missing or differs from its pinned version. Imports no dependency itself.
import { execSync } from "node:child_process";
import manifest from "../../package.json" with { type: "json" };
import { readJsonFile } from "../json-file.ts";
import { PACKAGE_DIRECTORY, resolvePackagePath } from "../package-path.ts";

function isInstalled([name, versionSpecifier]: [string, string]): boolean {
  const installed = readJsonFile<{ version: string }>(resolvePackagePath("node_modules", name, "package.json"));
  return /^\d+\.\d+\.\d/.test(versionSpecifier) ? installed?.version === versionSpecifier : installed !== undefined;
}

if (!Object.entries({ ...manifest.dependencies, ...manifest.devDependencies }).every(isInstalled)) {
  console.error("Installing dependencies…");
  try {
    execSync("npm install --no-save --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error", {
      cwd: PACKAGE_DIRECTORY,
      stdio: ["ignore", 2, 2],
    });
  } catch {
    console.error("The dependencies could not be installed. Fix what npm reports above, then try again.");
    process.exit(1);
  }
}
