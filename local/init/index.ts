// The `init` command: writes a project that has this package as a dependency.
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import manifest from "../../package.json" with { type: "json" };
import { AppError } from "../../shared/lib/errors.ts";
import { formatJsonFile } from "../json-file.ts";
import { PACKAGE_DIRECTORY, resolvePackagePath } from "../package-path.ts";
import { createWrapperTemplate } from "./bicep.ts";
import { provideLibrary } from "./library-source.ts";

const HELP = `Usage: ${manifest.name} init <directory>

Writes a project with an assistant, a test and an Azure template to <directory>, which must be new or empty.
The project depends on the git URL or the tarball that this command came from.`;

const COPIED_PATHS = ["host.json", "local.settings.sample.json", "infra/main.parameters.json", "infra/teams"];

/** Returns a name that is valid for both npm and azd. */
function createProjectName(directory: string): string {
  const words = basename(directory)
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z\d]+/g);
  const name = words?.join("-").slice(0, 63).replace(/-$/, "") ?? "";
  // npm refuses to install a dependency that has the project's own name.
  return name.length < 2 || name === manifest.name ? "my-agent" : name;
}

function createProjectManifest(name: string, librarySpecifier: string): object {
  const { engines, devDependencies, peerDependencies, allowScripts } = manifest;
  return {
    name,
    version: "1.0.0",
    private: true,
    type: "module",
    engines,
    main: "dist/app/index.js",
    scripts: {
      ...Object.fromEntries(
        ["start", "build", "doctor", "package", "azure"].map((name) => [name, `${manifest.name} ${name}`]),
      ),
      test: 'node --test "test/**/*.test.ts"',
      typecheck: "tsc",
    },
    dependencies: { [manifest.name]: librarySpecifier, ...peerDependencies },
    devDependencies: { "@types/node": devDependencies["@types/node"], typescript: devDependencies.typescript },
    // Azurite's telemetry packages declare an older peer range. npm applies only the root project's overrides.
    overrides: { "@opentelemetry/api": `^${manifest.dependencies["@opentelemetry/api"]}` },
    // The library's `prepare` script builds it from git. A tarball is already built.
    allowScripts: { ...allowScripts, [librarySpecifier.replace(/#.*/, "")]: librarySpecifier.startsWith("git") },
  };
}

function writeProject(directory: string): void {
  const name = createProjectName(directory);
  const librarySpecifier = provideLibrary(PACKAGE_DIRECTORY, directory);
  const readPackageFile = (path: string): string => readFileSync(resolvePackagePath(path), "utf8");

  cpSync(resolvePackagePath("local/template"), directory, { recursive: true });
  // `npm pack` omits files with these names.
  for (const file of ["gitignore", "npmrc"]) renameSync(join(directory, file), join(directory, `.${file}`));
  for (const path of COPIED_PATHS) cpSync(resolvePackagePath(path), join(directory, path), { recursive: true });
  const generatedFiles = {
    "package.json": formatJsonFile(createProjectManifest(name, librarySpecifier)),
    "azure.yaml": readPackageFile("azure.yaml").replace(/^name: .*/m, `name: "${name}"`),
    "infra/main.bicep": createWrapperTemplate(
      readPackageFile("infra/main.bicep"),
      `../node_modules/${manifest.name}/infra/main.bicep`,
    ),
  };
  for (const [path, contents] of Object.entries(generatedFiles)) writeFileSync(join(directory, path), contents);
}

/** A new git repository counts as empty. */
const listEntries = (directory: string): string[] => readdirSync(directory).filter((name) => name !== ".git");

function createEmptyDirectory(directory: string): void {
  try {
    mkdirSync(directory, { recursive: true });
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const problem = code === "EEXIST" ? "is not a directory" : `cannot be created (${code})`;
    throw new AppError("init", `${directory} ${problem}. Name a new or empty directory.`, { cause });
  }
  const [entry] = listEntries(directory);
  if (entry)
    throw new AppError("init", `${directory} is not empty: it contains ${entry}. Name a new or empty directory.`);
}

/** Returns the exit code. Throws AppError `usage` for invalid `args`. */
export function runInit(args: string[]): number {
  const options = { help: { type: "boolean", short: "h" } } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) {
    console.log(HELP);
    return 0;
  }
  const [path] = positionals;
  if (!path || positionals.length > 1) throw new AppError("usage", "init takes one argument: the project's directory.");
  const directory = resolve(path);
  createEmptyDirectory(directory);
  try {
    writeProject(directory);
  } catch (error) {
    // Leaves the directory empty, so that the command can be repeated.
    for (const name of listEntries(directory)) rmSync(join(directory, name), { recursive: true });
    throw error;
  }
  const shellPath = /^[\w./:\\-]+$/.test(directory) ? directory : `"${directory}"`;
  console.log(`Wrote a project to ${directory}. Next:\n\n  cd ${shellPath}\n  npm install\n  npm start`);
  return 0;
}
