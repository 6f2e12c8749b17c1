// npm run serve [-- <directory of a deployment package>]
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { waitForStopSignal } from "../signals.ts";
import { startHost } from "./host.ts";

const appDirectory = resolve(process.argv[2] ?? fileURLToPath(new URL("../../dist/app/", import.meta.url)));
const stopSignal = waitForStopSignal();

try {
  const host = await startHost(appDirectory, process.env);
  console.log(`The functions are listening on ${host.origin}`);
  await stopSignal;
  await host.stop();
  process.exit(0);
} catch (error) {
  // `instanceof AppError` would fail, because the app's bundle has its own copy of the class.
  const isSettingsError = error instanceof Error && "code" in error && error.code === "settings";
  console.error(isSettingsError ? error.message : error);
  process.exit(1);
}
