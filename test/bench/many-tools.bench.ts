// A turn that needs one of 20 tools, and one of 2,000.
import { createHandbookSearchTool, createUnusedTools, generateText } from "../support/sample-data.ts";
import {
  createSearchScript,
  formatCount,
  hasCitations,
  type Measurements,
  measureMedians,
  measureReply,
  SEARCH_QUESTION,
  selectSizes,
  withEnvironment,
} from "./measure.ts";

const SERVER_COUNT = 10;

const measureWithTools = (toolCount: number): Promise<Measurements> =>
  withEnvironment({ maxRecords: 1 }, async (environment) => {
    for (let index = 0; index < SERVER_COUNT; index++) {
      const unusedTools = createUnusedTools(index, toolCount / SERVER_COUNT);
      environment.mountGatewayServer(`system${index}`, {
        tools: index ? unusedTools : unusedTools.with(-1, createHandbookSearchTool()),
        pageSize: 100,
      });
    }
    environment.model.script = createSearchScript(generateText(400));
    const label = `${formatCount(toolCount)} tools`;
    async function measureTurn(caseLabel: string): Promise<Measurements> {
      const chat = environment.createChat();
      const { durationMs } = await measureReply(chat, () => chat.sendMessage(SEARCH_QUESTION), hasCitations);
      return { [`${label}, ${caseLabel}, ms`]: durationMs };
    }
    return {
      ...(await measureTurn("first turn")),
      ...(await measureMedians(() => measureTurn("warm turn"), { runCount: 21, warmUpCount: 5 })),
      [`${label}, peak MB`]: (await environment.bot.getResourceUsage()).peakMb,
    };
  });

export async function runBenchmark(): Promise<Measurements> {
  const measurements: Measurements = {};
  for (const toolCount of selectSizes(20, 2000)) Object.assign(measurements, await measureWithTools(toolCount));
  return measurements;
}
