// The build targets of this repository.
import { createAppTarget, NODE_BUILD_OPTIONS, SELF_CONTAINED_BUILD_OPTIONS } from "../build/app.ts";
import { type BuildTarget, buildTarget } from "../build/bundler.ts";
import { PACKAGE_DIRECTORY as projectDirectory } from "../package-path.ts";

/** The targets that the published package contains. */
export function createPackageTargets(): BuildTarget[] {
  // Node.js does not strip types under node_modules, so the library and the command ship as JavaScript.
  const libraryOptions = { ...NODE_BUILD_OPTIONS, packages: "external" } as const;
  return [
    createAppTarget({ projectDirectory }),
    {
      projectDirectory,
      outputDirectory: "dist/runner",
      options: { ...SELF_CONTAINED_BUILD_OPTIONS, entryPoints: { main: "local/runner/main.ts" } },
      extraInputs: ["local/build/app.ts"],
    },
    {
      projectDirectory,
      outputDirectory: "dist/lib",
      options: { ...libraryOptions, entryPoints: { index: "shared/index.ts" } },
    },
    {
      projectDirectory,
      outputDirectory: "dist/cli",
      options: { ...libraryOptions, entryPoints: { main: "local/cli/main.ts", testing: "local/testing/index.ts" } },
      nestedDirectories: ["page"],
    },
    {
      projectDirectory,
      outputDirectory: "dist/cli/page",
      options: {
        platform: "browser",
        format: "esm",
        minify: true,
        entryPoints: ["local/chat/browser/main.ts", "local/chat/browser/*.html", "local/chat/browser/*.css"],
        loader: { ".html": "copy", ".svg": "dataurl" },
      },
    },
  ];
}

/** The app with a fixed assistant, so that tests and benchmarks do not depend on `shared/assistant.ts`. */
export function createTestAppTarget(): BuildTarget {
  const assistantFile = "test/support/fixture-assistant.ts";
  return createAppTarget({ projectDirectory, assistantFile, outputDirectory: "dist/test-app" });
}

/** Builds all `targets` even if one fails. Prints each failure, and sets the exit code to 1. */
export async function buildTargets(targets: BuildTarget[], { clean = false } = {}): Promise<void> {
  for (const result of await Promise.allSettled(targets.map((target) => buildTarget(target, { clean })))) {
    if (result.status === "fulfilled") continue;
    console.error(result.reason.code === "build" ? result.reason.message : result.reason);
    process.exitCode = 1;
  }
}
