// Finds where the running copy of the library came from. It is on no registry, so its bare name would resolve to
// nothing, or to someone else's package.
import { hash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { spawnSync } from "cross-spawn";
import { AppError } from "../../shared/lib/errors.ts";
import { readJsonFile } from "../json-file.ts";

interface LockEntry {
  resolved?: string;
  integrity?: string;
}

const VENDOR_DIRECTORY = "vendor";

/** Reads the hidden lockfile that npm and npx write beside the packages that they install. */
function readLockEntry(libraryDirectory: string): LockEntry {
  const lockfile = readJsonFile<{ packages?: Record<string, LockEntry> }>(
    join(libraryDirectory, "../.package-lock.json"),
  );
  return lockfile?.packages?.[`node_modules/${basename(libraryDirectory)}`] ?? {};
}

/** A URL that may contain a token must not be written to a file that gets committed. */
function isShareableUrl(specifier: string): boolean {
  const url = URL.parse(specifier);
  if (!url || !/^(git(\+\w+)?|https?):$/.test(url.protocol)) return false;
  return !url.password && !url.search && (!url.username || url.protocol === "git+ssh:");
}

/** Returns undefined if the tarball has been deleted or overwritten since the installation. */
function findOriginalTarball(libraryDirectory: string, { resolved, integrity }: LockEntry): string | undefined {
  if (!resolved?.startsWith("file:")) return undefined;
  const file = resolve(dirname(dirname(libraryDirectory)), resolved.slice("file:".length));
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return undefined;
  return integrity === `sha512-${hash("sha512", readFileSync(file), "base64")}` ? file : undefined;
}

function packLibrary(libraryDirectory: string, outputDirectory: string): void {
  // A checkout is rebuilt by its `prepare` script. An installed copy has no source to build from.
  const isCheckout = existsSync(join(libraryDirectory, "local/scripts"));
  const args = ["pack", "--loglevel=error", `--ignore-scripts=${!isCheckout}`, "--pack-destination", outputDirectory];
  const { status, stderr, error } = spawnSync("npm", args, { cwd: libraryDirectory, encoding: "utf8" });
  if (status !== 0)
    throw new AppError("init", `"npm pack" failed in ${libraryDirectory}:\n${error?.message ?? stderr}`);
}

/**
 * Returns the dependency specifier for the library in `libraryDirectory`: the URL that it was installed from, or else
 * a tarball, which this function writes to `vendor/` so that the project installs on other machines too.
 */
export function provideLibrary(libraryDirectory: string, projectDirectory: string): string {
  const lockEntry = readLockEntry(libraryDirectory);
  if (lockEntry.resolved && isShareableUrl(lockEntry.resolved)) return lockEntry.resolved;

  const { name, version } = readJsonFile<Record<string, string>>(join(libraryDirectory, "package.json")) ?? {};
  const vendoredTarball = `${VENDOR_DIRECTORY}/${name}-${version}.tgz`;
  const originalTarball = findOriginalTarball(libraryDirectory, lockEntry);
  mkdirSync(join(projectDirectory, VENDOR_DIRECTORY), { recursive: true });
  if (originalTarball) copyFileSync(originalTarball, join(projectDirectory, vendoredTarball));
  else packLibrary(libraryDirectory, join(projectDirectory, VENDOR_DIRECTORY));
  return `file:${vendoredTarball}`;
}
