// Incremental esbuild builds. Concurrent builds, and processes started from an earlier build, can share `dist/`.
import { mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import type { BuildOptions } from "esbuild";
import { AppError } from "../../shared/lib/errors.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { readJsonFile } from "../json-file.ts";

export interface BuildTarget {
  /** The directory against which all other paths are resolved. */
  projectDirectory: string;
  /** Owned by this target: a build deletes the files in it that it did not write. */
  outputDirectory: string;
  options: BuildOptions;
  /** The contents of additional output files, by file name. */
  extraFiles?: Record<string, string>;
  /** Files that affect the output although no entry point imports them. */
  extraInputs?: string[];
  /** Subdirectories of `outputDirectory` that belong to other targets. */
  nestedDirectories?: string[];
}

interface BuildRecord {
  serializedTarget: string;
  startedAt: number;
  inputs: string[];
  outputs: string[];
  /** When each retained file of an earlier build became obsolete. */
  obsoleteSince?: Record<string, number>;
}

const COMMON_INPUTS = ["package.json", "package-lock.json", "tsconfig.json", "node_modules/.package-lock.json"];
/** A running process may still import a chunk of the build that it started from. */
const OBSOLETE_FILE_RETENTION_MS = 10 * MINUTE;
const LOCK_OPTIONS = { realpath: false, stale: 20 * SECOND, retries: { retries: 2400, factor: 1, minTimeout: 50 } };
const CHUNK_NAME_PATTERN = /-[A-Z\d]{8}\.js/;

const getChangeTime = (file: string): number | undefined => statSync(file, { throwIfNoEntry: false })?.ctimeMs;

function isUpToDate(target: BuildTarget, { serializedTarget, inputs, outputs, startedAt }: BuildRecord): boolean {
  return (
    serializedTarget === JSON.stringify(target) &&
    outputs.every(getChangeTime) &&
    inputs.every((file) => (getChangeTime(resolve(target.projectDirectory, file)) ?? startedAt) < startedAt)
  );
}

function writeFileAtomically(file: string, contents: string | Uint8Array): void {
  const temporaryFile = `${file}.${process.pid}.tmp`;
  const hasShebang = Buffer.from(contents.slice(0, 2)).toString() === "#!";
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(temporaryFile, contents, { mode: hasShebang ? 0o755 : 0o644 });
  renameSync(temporaryFile, file);
}

async function compileTarget(target: BuildTarget): Promise<BuildRecord> {
  const { projectDirectory, options, extraFiles = {}, extraInputs = [] } = target;
  const outputDirectory = resolve(projectDirectory, target.outputDirectory);
  const { build } = await import("esbuild");
  const startedAt = Date.now();
  const { outputFiles, metafile } = await build({
    ...options,
    absWorkingDir: projectDirectory,
    outdir: outputDirectory,
    bundle: true,
    metafile: true,
    write: false,
    logLevel: "warning",
  }).catch((cause: Error) => {
    // esbuild has printed the diagnostics in `errors`.
    if (!("errors" in cause)) throw cause;
    throw new AppError("build", `The build of ${target.outputDirectory} failed with the errors above.`, { cause });
  });

  const outputs = [
    ...Object.entries(extraFiles).map(([name, contents]) => ({ path: join(outputDirectory, name), contents })),
    ...outputFiles.filter(({ path, contents }) => contents.length || !path.endsWith(".LEGAL.txt")),
  ];
  // Chunks are written first, so that an entry point never imports a missing file.
  const { chunks = [], others = [] } = Object.groupBy(outputs, ({ path }) =>
    CHUNK_NAME_PATTERN.test(path) ? "chunks" : "others",
  );
  for (const { path, contents } of [...chunks, ...others]) writeFileAtomically(path, contents);

  const sourceFiles = Object.keys(metafile.inputs)
    .filter((file) => !file.includes("node_modules/"))
    .map((file) => file.replace(/ with \{.*/, ""));
  // A new file changes its directory's ctime, and may match a glob in an entry point or an import.
  const sourceDirectories = new Set(sourceFiles.map(dirname).filter((directory) => directory !== "."));
  return {
    serializedTarget: JSON.stringify(target),
    startedAt,
    inputs: [...sourceFiles, ...sourceDirectories, ...COMMON_INPUTS, ...extraInputs].filter((file) =>
      getChangeTime(resolve(projectDirectory, file)),
    ),
    outputs: outputs.map(({ path }) => path),
  };
}

/** Deletes the files that have been obsolete for `retentionMs`. Returns `obsoleteSince` for the remaining ones. */
function deleteObsoleteFiles(
  { projectDirectory, outputDirectory, nestedDirectories }: BuildTarget,
  { outputs, obsoleteSince }: BuildRecord,
  retentionMs: number,
): Record<string, number> {
  const retained: Record<string, number> = {};
  for (const name of readdirSync(resolve(projectDirectory, outputDirectory))) {
    const file = resolve(projectDirectory, outputDirectory, name);
    if (outputs.includes(file) || nestedDirectories?.includes(name)) continue;
    const timestamp = obsoleteSince?.[file] ?? Date.now();
    if (Date.now() - timestamp < retentionMs) retained[file] = timestamp;
    else rmSync(file, { recursive: true });
  }
  return retained;
}

/**
 * Builds `target` unless it is up to date. With `clean`, obsolete files are deleted at once.
 * Rejects with AppError `build` if the source does not compile.
 */
export async function buildTarget(target: BuildTarget, { clean = false } = {}): Promise<void> {
  const recordName = relative(target.projectDirectory, resolve(target.projectDirectory, target.outputDirectory));
  const recordFile = join(target.projectDirectory, "dist/.build", `${recordName.replace(/[\\/:]/g, "-")}.json`);
  const unlockedRecord = readJsonFile<BuildRecord>(recordFile);
  if (!clean && unlockedRecord && isUpToDate(target, unlockedRecord)) return;

  mkdirSync(dirname(recordFile), { recursive: true });
  const { lock } = await import("proper-lockfile");
  await using _lock = { [Symbol.asyncDispose]: await lock(recordFile, LOCK_OPTIONS) };
  const previous = readJsonFile<BuildRecord>(recordFile);
  const record = previous && isUpToDate(target, previous) ? previous : await compileTarget(target);
  record.obsoleteSince = previous?.obsoleteSince;
  record.obsoleteSince = deleteObsoleteFiles(target, record, clean ? 0 : OBSOLETE_FILE_RETENTION_MS);
  writeFileAtomically(recordFile, JSON.stringify(record));
}
