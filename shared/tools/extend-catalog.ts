import type { Tool, ToolCatalog } from "../agent/tools.ts";

/** Adds a tool that exists only in this turn. It is always selected, after the others. */
export function extendCatalog(catalog: ToolCatalog, tool: Tool): ToolCatalog {
  return {
    size: catalog.size + 1,
    unavailableServers: catalog.unavailableServers,
    listTools: () => [...catalog.listTools(), tool],
    getTool: (name) => (name === tool.name ? tool : catalog.getTool(name)),
    selectTools: (query, previousNames) => [
      ...catalog.selectTools(query, previousNames).filter(({ name }) => name !== tool.name),
      tool,
    ],
    searchTools: (query, limit) => catalog.searchTools(query, limit),
    describeServers: () => catalog.describeServers(),
    removeTool: (name) => catalog.removeTool(name),
  };
}
