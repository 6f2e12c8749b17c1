import type * as z from "zod";
import type { Source } from "../domain/citation.ts";
import { TokenError } from "../domain/credentials.ts";
import { log } from "../lib/log.ts";
import { parseArguments } from "./parse-arguments.ts";
import { createToolSpec } from "./tool-spec.ts";
import { type Asker, SignInRequiredError, type Tool, type ToolContext, type ToolResult } from "./tools.ts";

export type { Asker, ToolContext };

/** Text for the model, or passages. A passage with a `source` can be cited. */
export type ToolOutput = string | readonly { text: string; source?: Source }[];

export interface ToolDefinition<Schema extends z.ZodObject> {
  /** 1 to 64 letters, digits, `_` or `-`. */
  name: string;
  description: string;
  input: Schema;
  /** Unless this is true, the tool counts as a write and requires the user's approval. */
  readOnly?: boolean;
  /** Set it if the result is the asker's own data. In a group, the tool then requires approval even to read. */
  personal?: boolean;
  /** Set it if a write cannot be undone. "Always allow" is then neither offered nor honored. */
  destructive?: boolean;
  /**
   * What the results contain. `private`, the default: data that must not reach an external server unasked. `public`:
   * no such data. `trusted`: also no text that a third party wrote.
   */
  results?: "private" | "public" | "trusted";
  /** Returns one plain sentence about the call, which the approval card shows above the arguments. */
  summarize?(args: z.output<Schema>): string;
  run(args: z.output<Schema>, context: ToolContext): ToolOutput | Promise<ToolOutput>;
}

export interface Assistant {
  name: string;
  instructions: string;
  starterPrompts: readonly string[];
  tools: readonly Tool[];
}

export function createTextResult(status: ToolResult["status"], text: string): ToolResult {
  return { status, parts: [{ type: "text", text }] };
}

/** Creates a tool that runs in this process. Throws if `definition.name` is invalid. */
export function defineTool<Schema extends z.ZodObject>(definition: ToolDefinition<Schema>): Tool {
  const { name, description, input, readOnly = false, personal = false, results = "private" } = definition;
  if (!/^[\w-]{1,64}$/.test(name)) throw new Error(`The tool name "${name}" must be 1 to 64 letters, digits, _ or -.`);
  const title = name.replace(/[_-]+/g, " ");
  const spec = createToolSpec(name, description, input);
  return {
    ...spec,
    id: `local/${name}`,
    serverTitle: "Built-in tools",
    title,
    access: readOnly ? "read" : "write",
    personal,
    isPublic: results !== "private",
    isInternal: true,
    isTrusted: results === "trusted",
    alwaysAsks: definition.destructive,
    async preview(args) {
      try {
        const parsed = parseArguments(input, args);
        return "error" in parsed ? parsed : { schema: spec.parameters, summary: definition.summarize?.(parsed.data) };
      } catch (error) {
        log.warn("tool.threw", { tool: name, error });
        return { schema: spec.parameters };
      }
    },
    async call(args, { signal, turn }) {
      const parsed = parseArguments(input, args);
      if ("error" in parsed) return { ...createTextResult("error", parsed.error), wasRejected: true };
      const getToken: ToolContext["getToken"] = async (scope, options) => {
        if (options?.as !== "asker" || personal) return turn.getToken(scope, options);
        throw new TokenError("denied", `getToken with as: "asker" requires personal: true in tool "${name}"`);
      };
      try {
        const output = await definition.run(parsed.data, { ...turn, getToken, signal });
        if (typeof output === "string") return createTextResult("ok", output);
        return { status: "ok", parts: output.map((passage) => ({ type: "text", ...passage })) };
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof SignInRequiredError) throw new SignInRequiredError(error.connection, title);
        log.warn("tool.threw", { tool: name, error });
        return createTextResult(readOnly ? "error" : "unknown", "The tool failed.");
      }
    },
  };
}
