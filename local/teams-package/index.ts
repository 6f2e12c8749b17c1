import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { zipSync } from "fflate";
import * as z from "zod";
import type { Assistant } from "../../shared/agent/local-tool.ts";
import { AppError } from "../../shared/lib/errors.ts";
import { PRODUCT } from "../../shared/lib/product.ts";
import { type Environment, normalizeSetting, settingSchemas } from "../../shared/settings.ts";
import { createManifest, validateManifest } from "./manifest.ts";

const HELP = `Usage: ${PRODUCT.name} package [options]

Writes the app package that is uploaded to Teams.

  --bot-id <guid>          The bot's app id (default: BOT_APP_ID)
  --website <url>          Where users get help (default: TEAMS_WEBSITE, or else APP_URL)
  --sign-in-app-id <guid>  The app that users sign in to, for single sign-on (default: SIGN_IN_APP_ID)
  --developer <name>       The publisher that Teams shows (default: TEAMS_DEVELOPER, or else the assistant's name)
  --privacy <url>          The privacy statement (default: TEAMS_PRIVACY, or else the website)
  --terms <url>            The terms of use (default: TEAMS_TERMS, or else the website)
  --app-version <x.y.z>    Must rise for Teams to take an update (default: TEAMS_APP_VERSION, or else 1.0.0)
  --out <file>             Where to write it (default: teams-app.zip)`;

/** The settings that supply each omitted option, in order of precedence. */
const FALLBACK_SETTINGS = {
  "bot-id": ["BOT_APP_ID"],
  website: ["TEAMS_WEBSITE", "APP_URL"],
  "sign-in-app-id": ["SIGN_IN_APP_ID"],
  developer: ["TEAMS_DEVELOPER"],
  privacy: ["TEAMS_PRIVACY"],
  terms: ["TEAMS_TERMS"],
  "app-version": ["TEAMS_APP_VERSION"],
  out: [],
};

const httpsUrlSchema = z.url({
  protocol: /^https$/,
  error: ({ input }) => `${input ? "must be" : "is missing. Set it to"} an https URL`,
});
const optionsSchema = z.object({
  "bot-id": settingSchemas.BOT_APP_ID,
  website: httpsUrlSchema,
  "sign-in-app-id": z.guid("must be an app registration's client id, a GUID").toLowerCase().optional(),
  developer: z.string().optional(),
  privacy: httpsUrlSchema.optional(),
  terms: httpsUrlSchema.optional(),
  "app-version": z
    .string()
    .regex(/^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}$/, "must be a version such as 1.0.1")
    .default("1.0.0"),
  out: z.string().default("teams-app.zip"),
});

function reportProblems(problems: readonly string[]): number {
  console.error(`No package was written:${problems.map((problem) => `\n- ${problem}.`).join("")}`);
  return 1;
}

/** Returns the exit code. Throws `parseArgs`'s error for an unknown option. */
export async function runPackage(
  args: string[],
  environment: Environment,
  assistant: Assistant,
  iconDirectory: string,
): Promise<number> {
  const stringOptions = Object.fromEntries(
    Object.keys(FALLBACK_SETTINGS).map((name) => [name, { type: "string" } as const]),
  );
  const { values } = parseArgs({ args, options: { ...stringOptions, help: { type: "boolean", short: "h" } } });
  if (values.help) {
    console.log(HELP);
    return 0;
  }
  const optionValues: Record<string, unknown> = values;
  const parsed = optionsSchema.safeParse(
    Object.fromEntries(
      Object.entries(FALLBACK_SETTINGS).map(([option, settings]) => [
        option,
        optionValues[option] ?? settings.map((name) => normalizeSetting(environment[name])).find(Boolean),
      ]),
    ),
  );
  if (!parsed.success) {
    return reportProblems(
      parsed.error.issues.map(({ path: [option], message }) => {
        const settings = FALLBACK_SETTINGS[option as keyof typeof FALLBACK_SETTINGS];
        return `--${String(option)} (or ${settings.join(", or ")}) ${message}`;
      }),
    );
  }

  const { website, out, ...options } = parsed.data;
  const manifestOptions = {
    botId: options["bot-id"],
    signInAppId: options["sign-in-app-id"],
    version: options["app-version"],
    developer: options.developer ?? assistant.name,
    website,
    privacy: options.privacy ?? website,
    terms: options.terms ?? website,
  };
  const manifest = createManifest(manifestOptions, assistant);
  const problems = validateManifest(manifest);
  if (problems.length) return reportProblems(problems);

  const readIcon = (name: string): Promise<Buffer> =>
    readFile(join(iconDirectory, name)).catch(({ code }: NodeJS.ErrnoException) => {
      throw new AppError("package", `The icon ${join(iconDirectory, name)} cannot be read (${code}).`);
    });
  const zip = zipSync({
    "manifest.json": Buffer.from(JSON.stringify(manifest, undefined, 2)),
    "color.png": await readIcon("color.png"),
    "outline.png": await readIcon("outline.png"),
  });
  const file = resolve(out);
  try {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, zip);
  } catch (error) {
    return reportProblems([
      `--out must name a file that can be written; ${file} gave ${(error as NodeJS.ErrnoException).code}`,
    ]);
  }
  console.log(`Wrote ${file} (version ${manifestOptions.version}). Upload it in Teams under Apps > Manage your apps.`);
  if (!manifestOptions.signInAppId) console.log("It has no single sign-on: that needs --sign-in-app-id.");
  if (!options.privacy || !options.terms) console.log("Before you publish it to everyone, set --privacy and --terms.");
  return 0;
}
