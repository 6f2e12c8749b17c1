// Vitest's global setup. A failed build fails the run, but the tests that need no build still report.
import type { TestProject } from "vitest/node";
import { buildTargets, createPackageTargets, createTestAppTarget } from "./targets.ts";

export async function setup(project: TestProject): Promise<void> {
  const buildAll = (): Promise<void> => buildTargets([...createPackageTargets(), createTestAppTarget()]);
  project.onTestsRerun(buildAll);
  await buildAll();
}
