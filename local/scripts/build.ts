// Installs missing dependencies and builds `dist/`.
//   --incremental  Retains recently replaced chunks for running processes, and emits no type declarations
//   --test-app     Also builds dist/test-app
import "./install.ts";
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { PACKAGE_DIRECTORY, resolvePackagePath } from "../package-path.ts";

function emitDeclarations(): void {
  rmSync(resolvePackagePath("dist/types"), { recursive: true, force: true });
  const args = [resolvePackagePath("node_modules/typescript/bin/tsc"), "--project", "tsconfig.types.json"];
  // Diagnostics go to stderr, because `npm pack --json` shares this script's stdout.
  const { status } = spawnSync(process.execPath, args, { cwd: PACKAGE_DIRECTORY, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exitCode = 1;
}

const { values } = parseArgs({ options: { incremental: { type: "boolean" }, "test-app": { type: "boolean" } } });
// A static import would be resolved before install.ts has run.
const { buildTargets, createPackageTargets, createTestAppTarget } = await import("./targets.ts");
const targets = [...createPackageTargets(), ...(values["test-app"] ? [createTestAppTarget()] : [])];
await buildTargets(targets, { clean: !values.incremental });
if (!values.incremental) emitDeclarations();
