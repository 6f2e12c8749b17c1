// Installs and bundles the peer bots. Their dependencies are separate from the project's.
import { execSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { SELF_CONTAINED_BUILD_OPTIONS } from "../../local/build/app.ts";
import type { Bot } from "./workload.ts";

const PEERS_DIRECTORY = join(import.meta.dirname, "peers");
const OUTPUT_DIRECTORY = join(PEERS_DIRECTORY, "dist");

export const getPeerBundlePath = (bot: Bot): string => join(OUTPUT_DIRECTORY, `${bot}.js`);

const getModifiedTime = (file: string): number =>
  statSync(join(PEERS_DIRECTORY, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function installDependencies(): void {
  if (getModifiedTime("node_modules/.package-lock.json") > getModifiedTime("package.json")) return;
  console.error("Installing the peers' dependencies…");
  execSync("npm install --ignore-scripts --no-audit --no-fund --loglevel=error", {
    cwd: PEERS_DIRECTORY,
    stdio: ["ignore", 2, 2],
  });
}

/** Bundles each peer in `bots` with the project's build options, so that a cold start compares designs, not packaging. */
export async function buildPeers(bots: readonly Bot[]): Promise<void> {
  const peers = bots.filter((bot) => bot !== "project");
  if (!peers.length) return;
  installDependencies();
  // One build for each peer: a common build would move their shared modules into additional chunks.
  for (const peer of peers) {
    await build({
      ...SELF_CONTAINED_BUILD_OPTIONS,
      bundle: true,
      entryPoints: [join(PEERS_DIRECTORY, `${peer}.mjs`)],
      outdir: OUTPUT_DIRECTORY,
      logLevel: "error",
      // An optional dependency of the Agents SDK that the peers do not install.
      external: ["@opentelemetry/api-logs"],
    });
  }
}
