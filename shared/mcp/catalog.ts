// One user's view of the shared toolsets, for one turn. A tool is bound to the user's credentials only on access.
import type { Tool, ToolCatalog, UnavailableServer } from "../agent/tools.ts";
import { log } from "../lib/log.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { getTopics, rankTools } from "./search.ts";
import type { ToolDefinition, Toolset } from "./toolset.ts";

interface Budget {
  maxBytes: number;
  maxTools: number;
}

/** A catalog within this budget is selected whole. */
const SMALL_CATALOG_BUDGET: Budget = { maxBytes: 12_000, maxTools: 48 };
const MATCH_BUDGET: Budget = { maxBytes: 8000, maxTools: 16 };
const SELECTION_BUDGET: Budget = { maxBytes: 32_000, maxTools: 96 };
/** A tool that scores below this fraction of the best score usually shares only one word with the query. */
const MIN_SCORE_RATIO = 0.33;
const MAX_OVERVIEW_LENGTH = 900;

export interface ServerTools {
  title: string;
  toolset: Toolset;
  bindTool(definition: ToolDefinition): Tool;
}

/** Returns the longest prefix of `definitions` that fits `budget`, and at least one definition. */
function takeWithinBudget(definitions: Iterable<ToolDefinition>, budget: Budget): ToolDefinition[] {
  const prefix: ToolDefinition[] = [];
  let byteCount = 0;
  for (const definition of definitions) {
    byteCount += definition.byteCount;
    if (prefix.length && (byteCount > budget.maxBytes || prefix.length === budget.maxTools)) break;
    prefix.push(definition);
  }
  return prefix;
}

const countTools = (toolsets: readonly Toolset[]): number =>
  toolsets.reduce((sum, { definitions }) => sum + definitions.size, 0);

const isSmallCatalog = (toolsets: readonly Toolset[]): boolean =>
  countTools(toolsets) <= SMALL_CATALOG_BUDGET.maxTools &&
  toolsets.reduce((sum, { byteCount }) => sum + byteCount, 0) <= SMALL_CATALOG_BUDGET.maxBytes;

export function createCatalog(
  local: ServerTools,
  remoteServers: readonly ServerTools[],
  unavailableServers: readonly UnavailableServer[],
): ToolCatalog {
  const servers = [local, ...remoteServers].filter(({ toolset }) => toolset.definitions.size);
  const toolsets = servers.map(({ toolset }) => toolset);
  const findServer = (name: string): ServerTools | undefined =>
    servers.find(({ toolset }) => toolset.definitions.has(name));
  const findDefinition = (name: string): ToolDefinition | undefined => findServer(name)?.toolset.definitions.get(name);
  const bindTools = (definitions: Iterable<ToolDefinition>): Tool[] =>
    [...definitions].flatMap((definition) => findServer(definition.name)?.bindTool(definition) ?? []);

  function listTools(): Tool[] {
    const definitions = toolsets.flatMap((toolset) => [...toolset.definitions.values()]);
    return bindTools(definitions.filter((definition) => findDefinition(definition.name) === definition));
  }

  function* findMatches(query: string, minScoreRatio: number): Generator<ToolDefinition> {
    let bestScore: number | undefined;
    for (const { name, score } of rankTools(toolsets, query)) {
      const definition = findDefinition(name);
      if (!definition) continue;
      bestScore ??= score;
      if (score < bestScore * minScoreRatio) return;
      yield definition;
    }
  }

  function selectTools(query: string, previousNames: readonly string[]): Tool[] {
    if (isSmallCatalog(toolsets)) return listTools();
    const required = [
      ...takeWithinBudget(local.toolset.definitions.values(), SMALL_CATALOG_BUDGET),
      ...takeWithinBudget(findMatches(query, MIN_SCORE_RATIO), MATCH_BUDGET),
    ];
    const previous = previousNames.flatMap((name) => findDefinition(name) ?? []);
    const combined = new Set([...previous, ...required]);
    if (takeWithinBudget(combined, SELECTION_BUDGET).length === combined.size) return bindTools(combined);
    // Removing any tool invalidates the model's prompt cache, so enough are evicted to last several turns.
    const retained = new Set([...required, ...takeWithinBudget(previous.toReversed(), MATCH_BUDGET)]);
    return bindTools(combined.values().filter((definition) => retained.has(definition)));
  }

  return {
    get size() {
      return countTools(toolsets);
    },
    unavailableServers,
    listTools,
    selectTools,
    getTool(name) {
      const definition = findDefinition(name);
      return definition && findServer(name)?.bindTool(definition);
    },
    searchTools: (query, limit) =>
      bindTools(takeWithinBudget(findMatches(query, 0), { ...SELECTION_BUDGET, maxTools: limit }).slice(0, limit)),
    describeServers() {
      const searchable = servers.filter((server) => server !== local || !isSmallCatalog([local.toolset]));
      const maxLineLength = Math.max(24, Math.floor(MAX_OVERVIEW_LENGTH / searchable.length) - 1);
      return searchable
        .map(({ title, toolset }) => truncateWithEllipsis(`${title}: ${getTopics(toolset)}`, maxLineLength))
        .join("\n");
    },
    removeTool(name) {
      const toolId = findDefinition(name)?.id;
      if (findServer(name)?.toolset.definitions.delete(name)) {
        log.warn("mcp.tool.dropped", { tool: toolId, reason: "the model API rejected its definition" });
      }
    },
  };
}
