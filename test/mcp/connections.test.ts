import { describe, expect, it, vi } from "vitest";
import { sendRequest } from "../../shared/lib/http.ts";
import { withIdleTimeout } from "../../shared/lib/idle-timeout.ts";
import { LISTING_CONCURRENCY } from "../../shared/mcp/connections.ts";
import { advanceDate, captureLog, getToolIds, startTestServers, useFakeIdleClock, waitUntil } from "./fixtures.ts";
import { createReadTool, createTestService, createToolRequest, invokeTool } from "./harness.ts";

async function connect(servers) {
  const mocks = await startTestServers(servers);
  const service = createTestService(mocks.getConfiguredSettings());
  return { mocks, findTools: (userName) => service.addToolServersToAgent(createToolRequest(userName)) };
}

const createNumberedTools = (count) => Array.from({ length: count }, (_, index) => createReadTool(`t${index}`));

describe("tool lists", () => {
  it("are read to the last page, where an empty cursor is still a cursor", async () => {
    const intercept = ({ call, body, sendResult }) =>
      call === "tools/list" &&
      sendResult(body.params.cursor === "" ? { tools: [createReadTool("b")] } : { tools: [], nextCursor: "" });
    const { findTools } = await connect({
      paged: { tools: createNumberedTools(25), pageSize: 2 },
      empty: { intercept },
    });
    expect((await findTools()).size).toBe(26);
  });

  it("are truncated when their cursors repeat or never end", async () => {
    const readLog = captureLog();
    const createPagingServer = (getPage) => ({
      intercept: ({ call, body, sendResult }) => call === "tools/list" && sendResult(getPage(body.id)),
    });
    const { findTools } = await connect({
      cyclic: createPagingServer(() => ({ tools: [createReadTool("same")], nextCursor: "again" })),
      unbounded: createPagingServer((id) => ({
        tools: createNumberedTools(900).map(({ name }) => ({ name: `${name}-${id}` })),
        nextCursor: `${id}`,
      })),
    });
    expect((await findTools()).size).toBe(5001);
    expect(readLog().match(/mcp\.list\.cut/g)).toHaveLength(2);
  });

  it("are refreshed in the background when stale, and survive one failed refresh", async () => {
    const { mocks, findTools } = await connect({ s: { tools: [createReadTool("old")] } });
    await findTools();
    mocks.servers.s.tools = [createReadTool("new")];
    advanceDate(6 * 60_000);
    expect(getToolIds((await findTools()).listTools())).toEqual(["s/old"]);
    await waitUntil(async () => expect(getToolIds((await findTools()).listTools())).toEqual(["s/new"]));

    const readLog = captureLog();
    mocks.servers.s.intercept = ({ sendJson }) => sendJson(503);
    vi.setSystemTime(Date.now() + 6 * 60_000);
    await findTools();
    await waitUntil(() => expect(readLog()).toContain("mcp.list.failed"));
    expect((await findTools()).size).toBe(1);
    vi.setSystemTime(Date.now() + 60_000);
    await waitUntil(async () =>
      expect((await findTools()).unavailableServers).toEqual([{ serverTitle: "s", reason: "down" }]),
    );
  });

  it("are refreshed after an unknown-tool error", async () => {
    const { mocks, findTools } = await connect({ s: { tools: [createReadTool("old")] } });
    const catalog = await findTools();
    mocks.servers.s.tools = [createReadTool("new")];
    expect(await invokeTool(catalog.getTool("s__old"))).toMatchObject({
      status: "error",
      parts: [{ text: expect.stringContaining("Unknown tool") }],
    });
    await waitUntil(async () => expect(getToolIds((await findTools()).listTools())).toEqual(["s/new"]));
  });
});

describe("a server that fails", () => {
  it("is reported, skipped for 10 s, and then retried", async () => {
    const createFailingServer = (status) => ({
      tools: [createReadTool("t")],
      intercept: ({ sendJson }) => sendJson(status),
    });
    const { mocks, findTools } = await connect({
      broken: createFailingServer(500),
      closed: createFailingServer(401),
      ok: { tools: [createReadTool("t")] },
    });
    const unavailableServers = [
      { serverTitle: "broken", reason: "down" },
      { serverTitle: "closed", reason: "denied" },
    ];
    expect(await findTools()).toMatchObject({ size: 1, unavailableServers });
    mocks.servers.broken.intercept = undefined;
    expect(await findTools()).toMatchObject({ size: 1, unavailableServers });
    advanceDate(11_000);
    expect((await findTools()).size).toBe(2);
  });

  it("after its tools were listed is missing from the next turn", async () => {
    const { mocks, findTools } = await connect({ s: { tools: [createReadTool("t")] } });
    const catalog = await findTools();
    mocks.close();
    expect((await invokeTool(catalog.getTool("s__t"))).status).toBe("error");
    expect((await findTools()).unavailableServers).toEqual([{ serverTitle: "s", reason: "down" }]);
  });
});

describe("concurrent new users", () => {
  const createUserNames = (count) => Array.from({ length: count }, (_, index) => `p${index}`);

  it("list a server within LISTING_CONCURRENCY, and all get its tools", async () => {
    useFakeIdleClock();
    const barrier = Promise.withResolvers();
    const { mocks, findTools } = await connect({
      s: { tools: createNumberedTools(3), intercept: () => barrier.promise },
    });
    const pendingCatalogs = Promise.all(createUserNames(4 * LISTING_CONCURRENCY).map(findTools));
    await waitUntil(() => expect(mocks.requests.length).toBeGreaterThanOrEqual(LISTING_CONCURRENCY));
    // A new connection is accepted after all that were opened before it.
    for (let round = 0; round < 3; round++)
      await sendRequest(mocks.getUrl("none"), { headers: { connection: "close" } });
    expect(mocks.findRequests("initialize")).toHaveLength(LISTING_CONCURRENCY);
    barrier.resolve();
    expect((await pendingCatalogs).filter(({ size }) => size === 3)).toHaveLength(4 * LISTING_CONCURRENCY);
  });

  it("are not blocked by stalled listings", async () => {
    const advanceIdleClock = useFakeIdleClock();
    const intercept = () => mocks.requests.length <= LISTING_CONCURRENCY;
    const { mocks, findTools } = await connect({ s: { tools: [createReadTool("t")], intercept } });
    for (const userName of createUserNames(LISTING_CONCURRENCY)) void findTools(userName);
    const pendingCatalog = findTools("last");
    await waitUntil(() => expect(mocks.requests).toHaveLength(LISTING_CONCURRENCY));
    await advanceIdleClock(250);
    expect((await pendingCatalog).size).toBe(1);
  });

  it("stay queued for as long as the server responds to other requests, and no longer", async () => {
    const advanceIdleClock = useFakeIdleClock();
    let responseCount = 0;
    const onSettled = vi.fn();
    const timeouts = {
      idleTimeoutMs: 3000,
      totalTimeoutMs: 8000,
      getActivityCount: () => responseCount,
      isQueued: () => true,
    };
    void withIdleTimeout(new Promise(() => {}), timeouts).then(onSettled);
    for (; responseCount < 100; responseCount++) await advanceIdleClock(1000);
    expect(onSettled).not.toHaveBeenCalled();
    await advanceIdleClock(4000);
    expect(onSettled).toHaveBeenCalledWith(undefined);
  });
});

describe("the listing timeout", () => {
  it("delays only one turn for an unresponsive server, whose late response is still used", async () => {
    const advanceIdleClock = useFakeIdleClock();
    const barrier = Promise.withResolvers();
    const { mocks, findTools } = await connect({
      s: { tools: [createReadTool("t")], intercept: () => barrier.promise },
    });
    const expected = { size: 0, unavailableServers: [{ serverTitle: "s", reason: "down" }] };
    const pendingCatalog = findTools();
    await waitUntil(() => expect(mocks.requests).toHaveLength(1));
    await advanceIdleClock(3000);
    expect(await pendingCatalog).toMatchObject(expected);
    expect(await findTools()).toMatchObject(expected);
    barrier.resolve();
    await waitUntil(async () => expect((await findTools()).size).toBe(1));
  });

  it("extends beyond 3 s while the server keeps responding", async () => {
    const advanceIdleClock = useFakeIdleClock();
    const { findTools } = await connect({
      s: { tools: [createReadTool("t")], intercept: () => advanceIdleClock(2000) },
    });
    expect((await findTools()).size).toBe(1);
  });

  it("does not expire because the instance is busy", async () => {
    const advanceIdleClock = useFakeIdleClock();
    const intercept = () => advanceIdleClock(5000, { isBusy: true });
    const { findTools } = await connect({ s: { tools: [createReadTool("t")], intercept } });
    expect((await findTools()).size).toBe(1);
  });
});
