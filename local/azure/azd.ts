// Runs the Azure Developer CLI. In a hook it inherits AZURE_ENV_NAME, so it acts on the environment of its caller.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { AppError } from "../../shared/lib/errors.ts";

export interface AzdResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** With `isVisible`, the output is also printed. */
export type RunAzd = (args: string[], options?: { isVisible: boolean }) => Promise<AzdResult>;

export const runAzd: RunAzd = async (args, options) => {
  const child = spawn("azd", [...args, "--no-prompt"], { stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => {
      output[name] += text;
      if (options?.isVisible) process[name].write(text);
    });
  }
  const [exitCode] = await once(child, "close").catch((cause) => {
    throw new AppError("azure", "azd could not be started. Install the Azure Developer CLI.", { cause });
  });
  return { exitCode: exitCode ?? 1, ...output };
};
