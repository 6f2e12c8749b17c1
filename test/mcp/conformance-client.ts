// The client that the conformance suite runs. Lists the tools of the server whose URL is the last argument, and calls each.
import { createTestService, createToolRequest, invokeTool } from "./harness.ts";

const service = createTestService({ MCP_SERVERS: JSON.stringify([{ name: "suite", url: process.argv.at(-1) }]) });
const catalog = await service.addToolServersToAgent(createToolRequest());
const results = await Promise.all(catalog.listTools().map((tool) => invokeTool(tool, { a: 2, b: 3 })));
process.exit(results.some(({ status }) => status !== "ok") ? 1 : 0);
