import * as z from "zod";
import type { JsonObject } from "../lib/json.ts";
import type { ToolSpec } from "./tools.ts";

export function createToolSpec(name: string, description: string, input: z.ZodObject): ToolSpec {
  const { $schema: _, ...parameters }: JsonObject = z.toJSONSchema(input, { io: "input" });
  return { name, description, parameters };
}

/** Formats a validation error as a tool result, so that the model can correct its arguments. */
export const formatArgumentError = (error: z.ZodError): string => `Invalid arguments.\n${z.prettifyError(error)}`;
