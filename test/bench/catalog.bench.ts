// The duration of tool discovery and selection with 20 and 2,000 tools, and the accuracy of the selection.
import assert from "node:assert/strict";
import { createReadTool, createTestService, createToolRequest, startMockServers } from "../mcp/harness.ts";
import { computeHitRate, measureSelection } from "../mcp/selection/accuracy.ts";
import { formatCount, type Measurements, measureDuration, measureMedians, selectSizes } from "./measure.ts";

const SERVER_COUNT = 10;
const NARROW_QUERY = "Number 1, please";
/** The worst case: every term matches every tool. */
const BROAD_QUERY = "List the entries of each register and archive by owner, status and region";
const WARM_REPETITIONS = { runCount: 41, warmUpCount: 10 };
const FILTERS = ["owner", "status", "since", "until", "region", "label"];
const properties = Object.fromEntries(
  FILTERS.map((key) => [key, { type: "string", description: `Keep only the entries with this ${key}.` }]),
);

async function measureCatalog(toolCount: number): Promise<Measurements> {
  const createTools = (serverIndex: number) =>
    Array.from({ length: toolCount / SERVER_COUNT }, (_, index) =>
      createReadTool(`list_entries_${index}`, {
        description: `List the entries of register ${index} in archive ${serverIndex}.`,
        inputSchema: { type: "object", properties },
      }),
    );
  const servers = await startMockServers(
    Object.fromEntries(
      Array.from({ length: SERVER_COUNT }, (_, index) => [
        `archive${index}`,
        { tools: createTools(index), pageSize: 100 },
      ]),
    ),
  );
  const service = createTestService(servers.gatewaySettings);
  async function measureCase(label: string, userName: string, query: string): Promise<Measurements> {
    const { durationMs, value: tools } = await measureDuration(async () =>
      (await service.addToolServersToAgent(createToolRequest(userName))).selectTools(query, []),
    );
    assert(tools.length, `No tool was selected for "${query}"`);
    return { [`${formatCount(toolCount)} tools, ${label}, ms`]: durationMs };
  }
  const measurements = {
    ...(await measureCase("first discovery and selection", "first", NARROW_QUERY)),
    ...(await measureMedians(() => measureCase("warm, few match", "first", NARROW_QUERY), WARM_REPETITIONS)),
    ...(await measureMedians(() => measureCase("warm, all match", "first", BROAD_QUERY), WARM_REPETITIONS)),
    ...(await measureMedians((runIndex) => measureCase("a new user", `user${runIndex}`, NARROW_QUERY))),
  };
  await servers.close();
  return measurements;
}

export async function runBenchmark(): Promise<Measurements> {
  const measurements: Measurements = {};
  for (const toolCount of selectSizes(20, 2000)) Object.assign(measurements, await measureCatalog(toolCount));
  const outcomes = await measureSelection();
  for (const split of ["tuning", "held out", "later"]) {
    for (const kind of ["direct", "paraphrased"]) {
      measurements[`expected tool in the first selection, ${split}, ${kind}, %`] =
        100 * computeHitRate(outcomes, split, kind);
    }
  }
  measurements["tools selected for a request, mean"] =
    outcomes.reduce((sum, { selectedCount }) => sum + selectedCount, 0) / outcomes.length;
  return measurements;
}
