// One user's use of a server must not exhaust what all users share.
import { expect, it } from "vitest";
import { LARGE_RESPONSE_CONCURRENCY } from "../../shared/mcp/connections.ts";
import { createToolsetCache } from "../../shared/mcp/toolset.ts";
import { startTestServers } from "./fixtures.ts";
import { createReadTool, createTestService, createTextResult, createToolRequest, invokeTool } from "./harness.ts";

it("reads a large result for one user while other users' large responses are stalled", async () => {
  const text = "x".repeat(500_000);
  function intercept({ call, body, sendEvents, sendResult }) {
    if (call !== "tools/call") return false;
    const progress = { method: "notifications/progress", params: { ...body.params._meta, message: text } };
    return body.params.arguments.isStalled ? sendEvents(progress) : sendResult(createTextResult(text));
  }
  const mocks = await startTestServers({ s: { tools: [createReadTool("read")], intercept } });
  const service = createTestService(mocks.getConfiguredSettings());
  const getTool = async (userName) =>
    (await service.addToolServersToAgent(createToolRequest(userName))).getTool("s__read");
  const controller = new AbortController();
  const startStalledCall = (tool) =>
    new Promise((onProgress) =>
      invokeTool(tool, { isStalled: true }, { signal: controller.signal, onProgress }).catch(() => {}),
    );
  for (const tool of [await getTool("ben"), await getTool("cy")]) {
    await Promise.all(Array.from({ length: LARGE_RESPONSE_CONCURRENCY }, () => startStalledCall(tool)));
  }
  const { status, parts } = await invokeTool(await getTool("ada"));
  controller.abort();
  expect([status, parts[0].text.length]).toEqual(["ok", text.length]);
});

it("evicts tool lists by their size in memory, which exceeds that of their JSON", () => {
  const cache = createToolsetCache((_, access) => access);
  const properties = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`p${index}`, {}]));
  const tool = {
    id: "s/find",
    name: "find",
    title: "Find",
    access: "read",
    parameters: { type: "object", properties },
  };
  // The lists are 9 MB of JSON in total.
  const hashes = Array.from(
    { length: 170 },
    (_, index) => cache.getForLocalTools([{ ...tool, description: `List ${index}` }]).hash,
  );
  expect([hashes[0], hashes.at(-1)].map((hash) => cache.getByHash(hash) !== undefined)).toEqual([false, true]);
});
