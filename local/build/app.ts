// The deployment package: one self-contained bundle of a project's functions.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { BuildOptions, Plugin } from "esbuild";
import { AppError } from "../../shared/lib/errors.ts";
import { formatJsonFile, readJsonFile } from "../json-file.ts";
import { type BuildTarget, buildTarget } from "./bundler.ts";

export const ENTRY_POINT = "functions/index.ts";
export const ASSISTANT_FILE = "shared/assistant.ts";
export const APP_DIRECTORY = "dist/app";

/** Relative paths are resolved against `projectDirectory`. */
export interface AppBuildOptions {
  projectDirectory: string;
  entryPoint?: string;
  /** A module to bundle in place of `shared/assistant.ts`. */
  assistantFile?: string;
  outputDirectory?: string;
}

export const NODE_BUILD_OPTIONS: BuildOptions = { platform: "node", target: "node26", format: "esm", splitting: true };

/**
 * An ESM import of a built-in module evaluates all of its lazy getters. For `node:http`, that loads Node's WebSocket
 * client, which costs about 80 ms and 17 MB. `process.getBuiltinModule` leaves the getters unevaluated.
 */
const lazyBuiltinsPlugin: Plugin = {
  name: "lazy-builtins",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(node:(http|process|util)|http)$/ }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "builtin" } : undefined,
    );
    onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};

/** MSAL imports `jsonwebtoken` only to sign certificate assertions. Deferring it saves about 20 ms of a cold start. */
const lazyJsonWebTokenPlugin: Plugin = {
  name: "lazy-jsonwebtoken",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^jsonwebtoken$/ }, ({ path, importer, kind, resolveDir }) =>
      kind === "import-statement" && /@azure[\\/]msal-node[\\/]/.test(importer)
        ? { path, namespace: "lazy", pluginData: resolveDir }
        : undefined,
    );
    onLoad({ filter: /./, namespace: "lazy" }, ({ pluginData }) => ({
      contents: 'export default { sign: (...args) => require("jsonwebtoken").sign(...args) };',
      resolveDir: pluginData,
    }));
  },
};

/** Identifiers are not minified, because logs and stack traces show them. */
export const SELF_CONTAINED_BUILD_OPTIONS: BuildOptions = {
  ...NODE_BUILD_OPTIONS,
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: "external",
  // The Functions worker supplies this module. Bundled CommonJS packages need `require` to load it.
  external: ["@azure/functions-core"],
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  plugins: [lazyBuiltinsPlugin, lazyJsonWebTokenPlugin],
};

function createRedirectPlugin(originalFile: string, replacementFile: string): Plugin {
  return {
    // The build record includes the name, so another `replacementFile` causes a rebuild.
    name: `redirect to ${replacementFile}`,
    setup({ onResolve }) {
      onResolve({ filter: /assistant\.ts$/ }, ({ path, importer }) =>
        importer !== replacementFile && resolve(dirname(importer), path) === originalFile
          ? { path: replacementFile }
          : undefined,
      );
    },
  };
}

export function createAppTarget(buildOptions: AppBuildOptions): BuildTarget {
  const { projectDirectory, entryPoint = ENTRY_POINT, assistantFile, outputDirectory = APP_DIRECTORY } = buildOptions;
  const resolvePath = (path: string): string => resolve(projectDirectory, path);
  const missingFile = [entryPoint, "host.json"].find((file) => !existsSync(resolvePath(file)));
  if (missingFile) throw new AppError("project", `${projectDirectory} has no ${missingFile}, which the build needs.`);

  const { name, version, engines } = readJsonFile<Record<string, unknown>>(resolvePath("package.json")) ?? {};
  const plugins = [...(SELF_CONTAINED_BUILD_OPTIONS.plugins ?? [])];
  if (assistantFile) plugins.push(createRedirectPlugin(resolvePath(ASSISTANT_FILE), resolvePath(assistantFile)));
  return {
    projectDirectory,
    outputDirectory,
    options: { ...SELF_CONTAINED_BUILD_OPTIONS, entryPoints: { index: entryPoint }, plugins },
    extraFiles: {
      "host.json": readFileSync(join(projectDirectory, "host.json"), "utf8"),
      "package.json": formatJsonFile({ name, version, type: "module", engines, private: true, main: "index.js" }),
    },
    extraInputs: [import.meta.filename],
  };
}

/** Builds the deployment package unless it is up to date, and returns its directory. */
export async function buildApp(options: AppBuildOptions, { clean = false } = {}): Promise<string> {
  const target = createAppTarget(options);
  await buildTarget(target, { clean });
  return resolve(target.projectDirectory, target.outputDirectory);
}
