// Runs Azurite's command line in a child process, so that its CPU time and memory do not count as the caller's.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { AppError } from "../shared/lib/errors.ts";

export interface Azurite {
  connectionString: string;
  /** Resolves when Azurite has saved its data and exited. */
  close(): Promise<void>;
}

export interface AzuriteOptions {
  /** Where Azurite persists its data. By default the data is in memory. */
  dataDirectory?: string;
  /** Passed to Node.js before Azurite's script path. */
  nodeArguments?: string[];
}

/** The emulator's fixed, publicly documented account. */
const EMULATOR_ACCOUNT =
  "AccountName=devstoreaccount1;AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

const SERVICES = ["blob", "queue", "table"];

// Azurite saves every five seconds and on SIGTERM. Windows cannot send that signal and a killed parent sends nothing,
// so this emits it when the IPC channel closes. Before Azurite registers its listener, it has nothing to save.
// A killed parent also closes the output pipes, and the EPIPE of Azurite's next log line would end it before it saves.
const EXIT_ON_DISCONNECT_SCRIPT = `for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
process.once("disconnect", () => {
  if (!process.emit("SIGTERM")) process.exit();
  setTimeout(process.exit, 20000).unref();
})`;

// Azurite requires `applicationinsights` even with --disableTelemetry, which is most of its startup time and memory.
const STUB_TELEMETRY_SCRIPT = `const require = process.getBuiltinModule("node:module").createRequire(process.argv[1]);
try {
  require.cache[require.resolve("applicationinsights")] = { exports: {}, loaded: true };
} catch {}`;

/** Starts the table, queue and blob services on free loopback ports. */
export async function startAzurite({ dataDirectory, nodeArguments = [] }: AzuriteOptions = {}): Promise<Azurite> {
  const child = spawn(
    process.execPath,
    [
      ...[EXIT_ON_DISCONNECT_SCRIPT, STUB_TELEMETRY_SCRIPT].map(
        (script) => `--import=data:text/javascript,${encodeURIComponent(script)}`,
      ),
      ...nodeArguments,
      createRequire(import.meta.url).resolve("azurite/dist/src/azurite.js"),
      ...SERVICES.flatMap((service) => [`--${service}Host`, "127.0.0.1", `--${service}Port`, "0"]),
      ...(dataDirectory ? ["--location", resolve(dataDirectory)] : ["--inMemoryPersistence"]),
      ...["--silent", "--disableTelemetry", "--skipApiVersionCheck"],
    ],
    {
      // In its own process group, so that Ctrl-C does not stop storage while the app is still writing to it.
      detached: true,
      windowsHide: true,
      stdio: ["ignore", "pipe", "pipe", "ipc"],
      env: { ...process.env, AZURITE_ACCOUNTS: undefined, AZURITE_DB: undefined },
    },
  );
  const exited = once(child, "exit");
  const errorOutput = text(child.stderr as Readable);
  const endpoints: string[] = [];
  for await (const line of createInterface(child.stdout as Readable)) {
    const [, service, origin] = /^Azurite (\w+) service is successfully listening at (\S+)/.exec(line) ?? [];
    if (service && endpoints.push(`${service}Endpoint=${origin}/devstoreaccount1`) === SERVICES.length) break;
  }
  if (endpoints.length < SERVICES.length) {
    const hint = dataDirectory
      ? `\nIf its data is damaged, move ${resolve(dataDirectory)} elsewhere to start with empty storage.`
      : "";
    throw new AppError("azurite", `Azurite did not start: ${(await errorOutput).trim()}${hint}`);
  }
  child.stdout?.resume();
  return {
    connectionString: `DefaultEndpointsProtocol=http;${EMULATOR_ACCOUNT};${endpoints.join(";")};`,
    async close() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}
