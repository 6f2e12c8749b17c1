// The `azure` command, which the hooks in azure.yaml run.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import * as z from "zod";
import { AppError } from "../../shared/lib/errors.ts";
import { parseJson } from "../../shared/lib/json.ts";
import { PRODUCT } from "../../shared/lib/product.ts";
import type { Environment } from "../../shared/settings.ts";
import { type RunAzd, runAzd } from "./azd.ts";
import { runPreflight } from "./preflight.ts";
import { ResourceManager } from "./resource-manager.ts";
import { uploadApp } from "./upload.ts";

const PARAMETERS_PATH = "infra/main.parameters.json";
const RESOURCE_MANAGER_ORIGIN = "https://management.azure.com";
const HELP = `Usage: ${PRODUCT.name} azure <preflight | upload>

"azd up" runs both, in a project's directory.

  preflight  Check the region, Node.js version, model and quota, and store the chosen values in the azd environment
  upload     Run "azd deploy", and repeat it for up to 30 minutes while new roles have not applied`;

const parametersSchema = z.object({ parameters: z.record(z.string(), z.object({ value: z.unknown().optional() })) });

export interface PreflightOptions {
  /** The values of the azd environment. */
  environment: Environment;
  origin: string;
  runAzd: RunAzd;
  print(line: string): void;
}

/** Substitutes `${NAME}` and `${NAME=default}` as azd does, and omits the parameters that are then empty. */
function readParameters(environment: Environment): Record<string, string> {
  const file = parametersSchema.safeParse(parseJson(readFileSync(PARAMETERS_PATH, "utf8"))).data;
  if (!file) throw new AppError("azure", `${PARAMETERS_PATH} is not a valid parameter file.`);
  const entries = Object.entries(file.parameters).map(([name, { value = "" }]) => [
    name,
    String(value).replace(/\$\{(\w+)(?::?[=-]([^}]*))?\}/g, (_, key, fallback = "") => environment[key] || fallback),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

export async function prepareEnvironment({ environment, origin, runAzd, print }: PreflightOptions): Promise<void> {
  const { AZURE_SUBSCRIPTION_ID: subscriptionId, AZURE_RESOURCE_GROUP: group, APP_NAME: appName } = environment;
  // azd has not asked for the subscription yet. The hook runs again before provisioning.
  if (!subscriptionId) return;
  const { stdout } = await runAzd(["auth", "token", "--output", "json"]);
  const token = z.object({ token: z.string() }).safeParse(parseJson(stdout)).data?.token;
  if (!token) throw new AppError("azure", 'azd returned no access token. Run "azd auth login".');
  const values = await runPreflight({
    resourceManager: new ResourceManager(origin, token, subscriptionId),
    parameters: readParameters(environment),
    group,
    isProvisioned: Boolean(appName),
  });
  for (const [name, value] of Object.entries(values)) {
    const { exitCode } = await runAzd(["env", "set", name, value]);
    if (exitCode) throw new AppError("azure", `"azd env set ${name} ${value}" exited with code ${exitCode}.`);
    print(`Set ${name} to ${value}.`);
  }
  if (environment.ALERT_EMAIL && !appName) {
    print(`If Azure emails a passcode to ${environment.ALERT_EMAIL}, enter it within 30 minutes to receive alerts.`);
  }
}

/** Returns the exit code. Throws AppError `usage` for invalid `args`. */
export async function runAzure(args: string[]): Promise<number> {
  const options = { help: { type: "boolean", short: "h" } } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const action = positionals.join(" ");
  const print = console.log;
  if (values.help) print(HELP);
  else if (action === "upload") await uploadApp(runAzd, print);
  else if (action !== "preflight") throw new AppError("usage", 'azure takes one argument: "preflight" or "upload".');
  else await prepareEnvironment({ environment: process.env, origin: RESOURCE_MANAGER_ORIGIN, runAzd, print });
  return 0;
}
