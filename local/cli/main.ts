#!/usr/bin/env node
// The teams-mcp-agent command. Each subcommand is imported on demand.
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { AppError } from "../../shared/lib/errors.ts";
import { PRODUCT } from "../../shared/lib/product.ts";
import { buildApp } from "../build/app.ts";
import { readLocalSettings } from "./local-settings.ts";
import { findIconDirectory, loadAssistant } from "./project.ts";

const DEFAULT_PORT = "3978";
const MAX_PORT = 65_535;
const HELP_OPTION = { type: "boolean", short: "h" } as const;

const HELP = `Usage: ${PRODUCT.name} <command> [options]

Commands:
  init <directory> Write a new project that has this package as a dependency
  start            Run the agent on this machine, with a chat page. Needs no Azure account.
    --port <n>       The chat page's port: ${DEFAULT_PORT} by default, 0 for any free one
    --func           Run the functions on Azure Functions Core Tools
  build            Write the project's deployment package to dist/app
  doctor           Try each service that the settings name, and say what to fix (see "doctor --help")
  package          Write the Teams app package (see "package --help")
  azure            The steps that "azd up" runs before and after provisioning (see "azure --help")

Options:
  -h, --help       Show this text
  -v, --version    Show the version

The assistant comes from the project in the current directory. Without a project, a sample assistant is used.
Settings come from the environment, then from local.settings.json in the current directory.
Exit codes: 0 success, 1 failure, 2 wrong usage.`;

const readSettingValues = (): Record<string, string> => readLocalSettings(resolve("local.settings.json"), process.env);

function printResult(text: string): number {
  console.log(text);
  return 0;
}

/** Each handler returns the exit code. */
const COMMANDS: Record<string, (args: string[]) => Promise<number>> = {
  async init(args) {
    return (await import("../init/index.ts")).runInit(args);
  },
  async start(args) {
    const { values } = parseArgs({
      args,
      options: {
        help: HELP_OPTION,
        func: { type: "boolean", default: false },
        port: { type: "string", default: DEFAULT_PORT },
      },
    });
    if (values.help) return printResult(HELP);
    const port = Number(values.port);
    if (!/^\d+$/.test(values.port) || port > MAX_PORT) {
      throw new AppError("usage", `--port must be a number from 0 to ${MAX_PORT}.`);
    }
    const settings = readSettingValues();
    return (await import("./start.ts")).runStart({ port, useCoreTools: values.func }, settings);
  },
  async build(args) {
    if (parseArgs({ args, options: { help: HELP_OPTION } }).values.help) return printResult(HELP);
    return printResult(`Built ${await buildApp({ projectDirectory: process.cwd() }, { clean: true })}.`);
  },
  async doctor(args) {
    const settings = readSettingValues();
    const assistant = await loadAssistant(process.cwd(), settings);
    return (await import("../doctor/index.ts")).runDoctor(args, settings, assistant);
  },
  async azure(args) {
    return (await import("../azure/index.ts")).runAzure(args);
  },
  async package(args) {
    const settings = readSettingValues();
    const assistant = await loadAssistant(process.cwd(), settings);
    const { runPackage } = await import("../teams-package/index.ts");
    return runPackage(args, settings, assistant, findIconDirectory(process.cwd()));
  },
};

async function runCommand(args: string[]): Promise<number> {
  const [name, ...commandArgs] = args;
  if (name && !name.startsWith("-")) {
    const handler = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
    if (!handler) throw new AppError("usage", `There is no command "${name}".`);
    return handler(commandArgs);
  }
  const { values } = parseArgs({ args, options: { help: HELP_OPTION, version: { type: "boolean", short: "v" } } });
  if (values.help) return printResult(HELP);
  if (values.version) return printResult(PRODUCT.version);
  throw new AppError("usage", "Name a command.");
}

/** Returns the exit code. */
function reportError(error: NodeJS.ErrnoException): number {
  const isUsageError = /^(usage$|ERR_PARSE_ARGS_)/.test(error.code ?? "");
  console.error(isUsageError ? `${error.message}\n\n${HELP}` : error instanceof AppError ? error.message : error);
  return isUsageError ? 2 : 1;
}

const exitCode = await runCommand(process.argv.slice(2)).catch(reportError);
// Idle connections would keep the process alive. The empty writes flush piped output before the exit.
process.stdout.write("", () => process.stderr.write("", () => process.exit(exitCode)));
