import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it } from "vitest";
import { buildApp } from "../../local/build/app.ts";
import { writeFiles } from "../cli/project.ts";
import { createTemporaryDirectory, spawnNode } from "./process.ts";

const COMMAND = resolve("dist/cli/main.js");

/** A minimal project with one dynamic import. */
function createProject() {
  const projectDirectory = createTemporaryDirectory();
  writeFiles(projectDirectory, {
    "package.json": '{"type":"module"}',
    "host.json": "{}",
    "functions/index.ts": 'console.log("eager"); await import("./lazy.ts");',
    "functions/lazy.ts": 'console.log("first");',
  });
  async function runNode(...args) {
    const child = spawnNode(args, { cwd: projectDirectory });
    return { exitCode: await child.exitCode, output: child.stdout + child.stderr };
  }
  return {
    writeFiles: (files) => writeFiles(projectDirectory, files),
    build: (options = {}, { clean = true } = {}) => buildApp({ projectDirectory, ...options }, { clean }),
    runBuildCommand: () => runNode(COMMAND, "build"),
    runApp: async () => (await runNode("dist/app/index.js")).output,
    listOutputs: () => readdirSync(join(projectDirectory, "dist/app")).sort(),
    readOutput: (name) => readFileSync(join(projectDirectory, "dist/app", name), "utf8"),
    getBuildTime: () => statSync(join(projectDirectory, "dist/app/index.js")).mtimeMs,
  };
}

it("builds from concurrent processes, and rebuilds only after a change", async () => {
  const project = createProject();
  const results = await Promise.all([1, 2, 3].map(project.runBuildCommand));
  expect(results).toEqual(Array(3).fill({ exitCode: 0, output: expect.stringMatching(/^Built .*\n$/) }));
  expect(await project.runApp()).toBe("eager\nfirst\n");
  const buildTime = project.getBuildTime();
  await project.runBuildCommand();
  expect(project.getBuildTime()).toBe(buildTime);

  project.writeFiles({ "functions/lazy.ts": 'console.log("second");' });
  await project.runBuildCommand();
  expect(await project.runApp()).toBe("eager\nsecond\n");
});

it("rebuilds after a change to host.json or to the installed packages", async () => {
  const project = createProject();
  project.writeFiles({
    "functions/lazy.ts": 'import "library";',
    "node_modules/library/index.js": 'console.log("1.0");',
    "package-lock.json": "{}",
  });
  await project.build();
  project.writeFiles({ "host.json": '{"version":"2.0"}' });
  await project.build();
  expect(project.readOutput("host.json")).toBe('{"version":"2.0"}');
  project.writeFiles({ "node_modules/library/index.js": 'console.log("2.0");', "package-lock.json": "{ }" });
  await project.build();
  expect(await project.runApp()).toBe("eager\n2.0\n");
});

it("retains a replaced chunk for a running app, until a clean build deletes every stray file", async () => {
  const project = createProject();
  const listChunks = () => project.listOutputs().filter((name) => name.startsWith("lazy-"));
  await project.build();
  const [replacedChunk] = listChunks();
  project.writeFiles({ "functions/lazy.ts": 'console.log("second");' });
  await project.build({}, { clean: false });
  expect(listChunks()).toHaveLength(2);
  const expectedOutputs = project.listOutputs().filter((name) => name !== replacedChunk);

  project.writeFiles({ "dist/app/local.settings.json": "{}", "dist/app/node_modules/stray/index.js": "" });
  await project.build();
  expect(project.listOutputs()).toEqual(expectedOutputs);
});

it("keeps the output of a nested target", () => {
  expect(readdirSync("dist/cli/page")).toContain("main.js");
});

it("bundles `assistantFile`, which may import the original, in place of shared/assistant.ts", async () => {
  const project = createProject();
  project.writeFiles({
    "functions/index.ts": 'import { assistant } from "../shared/assistant.ts"; console.log(assistant);',
    "shared/assistant.ts": 'export const assistant = "original";',
    "test/other.ts":
      'import * as base from "../shared/assistant.ts"; export const assistant = "not " + base.assistant;',
  });
  await project.build();
  await project.build({ assistantFile: "test/other.ts" });
  expect(await project.runApp()).toBe("not original\n");
});

it("fails for as long as the source does not compile", async () => {
  const project = createProject();
  await project.runBuildCommand();
  project.writeFiles({ "functions/lazy.ts": "const = ;" });
  const expected = { exitCode: 1, output: expect.stringContaining("functions/lazy.ts:1") };
  expect([await project.runBuildCommand(), await project.runBuildCommand()]).toEqual([expected, expected]);
});
