// test/packaging installs and runs the project that `init` writes.
import { hash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, it } from "vitest";
import { parse as parseYaml } from "yaml";
import { provideLibrary } from "../../local/init/library-source.ts";
import { readJsonFile } from "../../local/json-file.ts";
import manifest from "../../package.json" with { type: "json" };
import { createTemporaryDirectory, spawnNode } from "../runner/process.ts";
import { writeFiles } from "./project.ts";

const GIT_URL = "git+https://git.example/agent.git#0123abc";
const VENDORED_TARBALL = `vendor/${manifest.name}-${manifest.version}.tgz`;

/** Imitates an installation that npm recorded as `lockEntry`. Returns the library's directory. */
function createInstallation(lockEntry, files = {}) {
  const directory = createTemporaryDirectory();
  const libraryPath = `node_modules/${manifest.name}`;
  writeFiles(directory, {
    "node_modules/.package-lock.json": JSON.stringify({ packages: { [libraryPath]: lockEntry } }),
    [`${libraryPath}/package.json`]: JSON.stringify(manifest),
    ...files,
  });
  return join(directory, libraryPath);
}

describe("the dependency on the library", () => {
  const integrity = `sha512-${hash("sha512", "original", "base64")}`;

  it.each([GIT_URL, "git+ssh://git@git.example/agent.git#0123abc", "https://files.example/agent.tgz"])(
    "is the URL %s that it was installed from",
    (resolved) => expect(provideLibrary(createInstallation({ resolved }), createTemporaryDirectory())).toBe(resolved),
  );

  it("is a copy of the tarball that it was installed from", () => {
    const project = createTemporaryDirectory();
    const library = createInstallation({ resolved: "file:my agent.tgz", integrity }, { "my agent.tgz": "original" });
    expect(provideLibrary(library, project)).toBe(`file:${VENDORED_TARBALL}`);
    expect(readFileSync(join(project, VENDORED_TARBALL), "utf8")).toBe("original");
  });

  it.each([
    ["its tarball was overwritten", { resolved: "file:agent.tgz", integrity }],
    ["its URL contains a token", { resolved: "git+https://token@git.example/agent.git#0123abc" }],
    ["npm recorded no origin", undefined],
  ])("is a new tarball if %s", (_, lockEntry) => {
    const project = createTemporaryDirectory();
    const library = createInstallation(lockEntry, { "agent.tgz": "overwritten" });
    expect(provideLibrary(library, project)).toBe(`file:${VENDORED_TARBALL}`);
    expect(readFileSync(join(project, VENDORED_TARBALL)).toString("hex", 0, 2)).toBe("1f8b");
  });
});

describe("init", () => {
  async function runInit(directory, libraryDirectory = ".") {
    const child = spawnNode([resolve(libraryDirectory, "dist/cli/main.js"), "init", directory]);
    return { exitCode: await child.exitCode, stderr: child.stderr };
  }

  function installFromGit(omittedPath) {
    const library = createInstallation({ resolved: GIT_URL });
    const paths = manifest.files.filter((path) => path !== omittedPath && !/^dist\/(?!cli)/.test(path));
    for (const path of paths) cpSync(path, join(library, path), { recursive: true });
    symlinkSync(resolve("node_modules"), join(library, "node_modules"), "junction");
    return library;
  }

  it("writes a project whose template forwards every parameter and output of the library's", async () => {
    const project = join(createTemporaryDirectory(), "new", "Zoë's Agent");
    expect(await runInit(project, installFromGit())).toEqual({ exitCode: 0, stderr: "" });
    expect(readJsonFile(join(project, "package.json"))).toMatchObject({
      name: "zoe-s-agent",
      dependencies: { [manifest.name]: GIT_URL },
    });
    expect(parseYaml(readFileSync(join(project, "azure.yaml"), "utf8")).name).toBe("zoe-s-agent");
    expect(readFileSync(join(project, ".gitignore"), "utf8")).toContain("local.settings.json");
    expect(existsSync(join(project, "vendor"))).toBe(false);

    const [wrapper, original] = [project, "."].map((root) => readFileSync(join(root, "infra/main.bicep"), "utf8"));
    const listDeclarations = (template) => template.match(/^(param .*|output \w+ \w+)/gm);
    expect(listDeclarations(wrapper)).toEqual(listDeclarations(original));
    for (const [, name] of original.matchAll(/^param (\w+)/gm)) expect(wrapper).toContain(`    ${name}: ${name}\n`);
  });

  it.each([
    ["a directory that is not empty", ".", "is not empty: it contains notes.txt"],
    ["a file", "notes.txt", "is not a directory"],
  ])("refuses %s, and changes nothing", async (_, path, cause) => {
    const directory = createTemporaryDirectory();
    writeFiles(directory, { "notes.txt": "mine" });
    expect(await runInit(join(directory, path))).toEqual({ exitCode: 1, stderr: expect.stringContaining(cause) });
    expect(readdirSync(directory)).toEqual(["notes.txt"]);
  });

  it("accepts a new git repository, and leaves it empty after a failure", async () => {
    const directory = createTemporaryDirectory();
    writeFiles(directory, { ".git/HEAD": "" });
    const result = await runInit(directory, installFromGit("azure.yaml"));
    expect(result).toEqual({ exitCode: 1, stderr: expect.stringContaining("azure.yaml") });
    expect(readdirSync(directory)).toEqual([".git"]);
  });
});
