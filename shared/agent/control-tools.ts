// Built-in tools that control the loop: they ask the user a question, or change the offered tools.
import * as z from "zod";
import type { AgentState } from "../domain/agent-state.ts";
import type { JsonObject } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";
import type { UserQuestion } from "./context.ts";
import { GATEWAY_DESCRIPTION, SIGN_IN_TOOL_NAME } from "./sign-in.ts";
import { createToolSpec, formatArgumentError } from "./tool-spec.ts";
import type { ToolCatalog, ToolSpec } from "./tools.ts";

export interface ControlTool {
  spec: ToolSpec;
  /** Returns a result for the model, or a question that ends the turn. */
  execute(args: JsonObject): string | UserQuestion;
}

const MAX_SEARCH_RESULTS = 8;
/** The model API accepts 128 tools, including the control tools. */
const MAX_OFFERED_TOOLS = 120;

function createControlTool<Schema extends z.ZodObject>(
  spec: ToolSpec,
  input: Schema,
  execute: (args: z.output<Schema>) => string | UserQuestion,
): ControlTool {
  return {
    spec,
    execute(args) {
      const parsed = input.safeParse(args);
      return parsed.success ? execute(parsed.data) : formatArgumentError(parsed.error);
    },
  };
}

// A refinement, unlike `min`, adds nothing to the schema that each model request carries.
const nonEmptyText = z.string().trim().refine(Boolean, "must not be empty");
const clarificationInput = z.object({ question: nonEmptyText, options: z.array(nonEmptyText).min(2).max(4) });
const clarificationTool = createControlTool(
  createToolSpec(
    "request_clarification",
    "When the request is ambiguous, ask with a card of options. Write no text with this call.",
    clarificationInput,
  ),
  clarificationInput,
  ({ question, options }) => ({
    kind: "clarification",
    text: truncateWithEllipsis(question, 1000),
    options: options.map((option) => truncateWithEllipsis(collapseWhitespace(option), 200)),
  }),
);

const searchInput = z.object({ query: nonEmptyText.describe("What the tool should do, in English keywords") });
const searchSpec = createToolSpec(
  "find_tools",
  "Find more tools, when none of yours fits. They exist for:",
  searchInput,
);

function createSearchTool(catalog: ToolCatalog, state: AgentState): ControlTool {
  const description = truncateWithEllipsis(`${searchSpec.description}\n${catalog.describeServers()}`, 1024);
  return createControlTool({ ...searchSpec, description }, searchInput, ({ query }) => {
    const tools = catalog.searchTools(query, MAX_SEARCH_RESULTS);
    const names = new Set([...state.offeredToolNames, ...tools.map(({ name }) => name)]);
    state.offeredToolNames = [...names].slice(-MAX_OFFERED_TOOLS);
    log.info("tools.searched", { found: tools.length });
    if (!tools.length) return "No tool matches. Try other words.";
    const lines = tools.map(
      (tool) => `- ${tool.name}: ${truncateWithEllipsis(collapseWhitespace(tool.description), 160)}`,
    );
    return `You can now call:\n${lines.join("\n")}`;
  });
}

/** Returns no tool if no server requires a sign-in. */
function createSignInTools(catalog: ToolCatalog): ControlTool[] {
  const servers = catalog.unavailableServers.filter((server) => server.reason === "sign-in");
  const [firstServer] = servers;
  if (!firstServer) return [];
  const input = z.object({ server: z.enum(servers.map(({ serverTitle }) => serverTitle)) });
  const gateway = servers.find(({ required }) => required);
  const gatewayHint = gateway ? ` ${gateway.serverTitle} has ${GATEWAY_DESCRIPTION}.` : "";
  const description = `Ask the user to sign in to a server whose tools the request needs.${gatewayHint}`;
  return [
    createControlTool(createToolSpec(SIGN_IN_TOOL_NAME, description, input), input, ({ server }) => {
      const { connection } = servers.find(({ serverTitle }) => serverTitle === server) ?? firstServer;
      return { kind: "sign-in", connection, server };
    }),
  ];
}

export function createControlTools(catalog: ToolCatalog, state: AgentState): ControlTool[] {
  const hasHiddenTools = state.offeredToolNames.length < catalog.size;
  return [
    clarificationTool,
    ...(hasHiddenTools ? [createSearchTool(catalog, state)] : []),
    ...createSignInTools(catalog),
  ];
}
