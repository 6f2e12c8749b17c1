// Measures how often the expected tool is in the first selection.
// The tools and the requests are model-written and model-labelled.
// A line of requests.txt is: the expected tools | a direct request | a paraphrase. Odd lines are for tuning; even lines
// are held out, and their misses must not be inspected. later-requests.txt was written after the thesaurus, without
// sight of it; a change made for one of its misses invalidates it.
import { readFileSync } from "node:fs";
import { createReadTool, createTestService, createToolRequest, startMockServers } from "../harness.ts";

const readLines = (file) => readFileSync(`test/mcp/selection/${file}`, "utf8").trim().split(/\r?\n/);

// About 800 bytes a tool, so that the selection's byte budget applies as it does with real schemas.
const property = { type: "string", description: "x".repeat(110) };
const inputSchema = { type: "object", properties: { p1: property, p2: property, p3: property, p4: property } };

export async function measureSelection() {
  const servers = {};
  for (const line of readLines("tools.txt")) {
    const [, server, name, description] = /^(\w+)\/(\w+): (.*)$/.exec(line);
    servers[server] ??= { tools: [] };
    servers[server].tools.push(createReadTool(name, { description, inputSchema }));
  }
  const mocks = await startMockServers(servers);
  const catalog = await createTestService(mocks.gatewaySettings).addToolServersToAgent(createToolRequest());
  mocks.close();
  const lines = [
    ...readLines("requests.txt").map((line, index) => ({ line, split: index % 2 ? "held out" : "tuning" })),
    ...readLines("later-requests.txt").map((line) => ({ line, split: "later" })),
  ];
  return lines.flatMap(({ line, split }) => {
    const [labels, ...requests] = line.split(" | ");
    return requests.map((request, isParaphrase) => {
      const selectedNames = catalog.selectTools(request, []).map(({ id }) => id.split("/")[1]);
      return {
        request,
        split,
        kind: isParaphrase ? "paraphrased" : "direct",
        selectedCount: selectedNames.length,
        isHit: labels.split(" ").some((label) => selectedNames.includes(label)),
      };
    });
  });
}

export function computeHitRate(outcomes, split, kind) {
  const matching = outcomes.filter((outcome) => outcome.split === split && outcome.kind === kind);
  return matching.filter(({ isHit }) => isHit).length / matching.length;
}
