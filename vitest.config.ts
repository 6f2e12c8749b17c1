import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const commonOptions = { setupFiles: ["test/support/loopback-only.cjs"], testTimeout: 60_000, hookTimeout: 120_000 };
/** Directories whose tests need Chromium or the npm registry. Each is a project with its own npm script. */
const SLOW_PROJECTS = ["browser", "packaging"];

export default defineConfig({
  test: {
    silent: "passed-only",
    globalSetup: ["local/scripts/vitest-setup.ts", "test/support/global-setup.ts"],
    // Many tests wait for child processes. The default would be a single worker on two cores.
    maxWorkers: Math.max(4, availableParallelism()),
    projects: [
      {
        test: {
          ...commonOptions,
          name: "node",
          include: ["test/**/*.test.ts"],
          exclude: [...SLOW_PROJECTS.map((name) => `test/${name}`), "**/node_modules"],
        },
      },
      ...SLOW_PROJECTS.map((name) => ({ test: { ...commonOptions, name, include: [`test/${name}/**/*.test.ts`] } })),
    ],
  },
});
