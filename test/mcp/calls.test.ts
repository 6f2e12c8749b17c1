import { once } from "node:events";
import { describe, expect, it, vi } from "vitest";
import { LARGE_RESPONSE_CONCURRENCY } from "../../shared/mcp/connections.ts";
import { startTestServers, useFakeTimers, waitUntil } from "./fixtures.ts";
import {
  createReadTool,
  createTestService,
  createTextResult,
  createToolRequest,
  createWriteTool,
  invokeTool,
} from "./harness.ts";

/** Starts a server with a read tool and a write tool. `onCall(exchange, callCount)` intercepts their calls. */
async function connect(onCall) {
  const intercept = (exchange) =>
    exchange.call === "tools/call" && onCall?.(exchange, mocks.findRequests("tools/call").length);
  const mocks = await startTestServers({ s: { tools: [createReadTool("read"), createWriteTool("write")], intercept } });
  const catalog = await createTestService(mocks.getConfiguredSettings()).addToolServersToAgent(createToolRequest());
  return { mocks, read: catalog.getTool("s__read"), write: catalog.getTool("s__write") };
}

const createSuccessResult = (name) => ({
  status: "ok",
  parts: [{ type: "text", text: `ran ${name}` }],
});
const matchFailureResult = (status, text) => ({
  status,
  parts: [{ type: "text", text: expect.stringContaining(text) }],
});

it("repeats the handshake once for concurrent calls in an expired session", async () => {
  const { mocks, read, write } = await connect();
  mocks.sessions.clear();
  expect(await Promise.all([invokeTool(read), invokeTool(write), invokeTool(read)])).toEqual([
    createSuccessResult("read"),
    createSuccessResult("write"),
    createSuccessResult("read"),
  ]);
  expect(mocks.findRequests("initialize")).toHaveLength(2);
});

describe("status 429", () => {
  it("makes a read wait for Retry-After", async () => {
    const { mocks, read } = await connect(
      ({ sendJson }, count) => count === 1 && sendJson(429, {}, { "retry-after": "5" }),
    );
    const now = Date.now();
    useFakeTimers("Date", "setTimeout", "clearTimeout");
    const result = invokeTool(read);
    await waitUntil(async () => {
      await vi.advanceTimersByTimeAsync(100);
      expect(mocks.findRequests("tools/call")).toHaveLength(2);
    });
    expect(await result).toEqual(createSuccessResult("read"));
    expect(mocks.findRequests("tools/call")[1].receivedAt - now).toBeGreaterThanOrEqual(5000);
  });

  it("with a long Retry-After fails the call, and later calls are not sent", async () => {
    const { mocks, read, write } = await connect(({ sendJson }) => sendJson(429, {}, { "retry-after": "90" }));
    expect([await invokeTool(write), await invokeTool(read)]).toEqual([
      { ...matchFailureResult("error", "in 90 s"), wasRejected: true },
      matchFailureResult("error", "busy"),
    ]);
    expect(mocks.findRequests("tools/call")).toHaveLength(1);
  });
});

describe("a write is sent once", () => {
  it.each([
    ["the socket closes", ({ response }) => response.destroy(), "unknown"],
    ["the stream ends early", ({ sendEvents, response }) => sendEvents() && response.end(), "unknown"],
    ["a proxy responds with 504", ({ sendJson }) => sendJson(504), "unknown"],
    ["the response is not JSON", ({ response }) => response.end("<html>"), "unknown"],
    [
      "the response has another id",
      ({ sendJson }) => sendJson(200, { id: 999, result: createTextResult("x") }),
      "unknown",
    ],
    [
      "an event has an invalid id",
      ({ sendEvents, response }) => sendEvents({ id: { toString: 1 }, result: {} }) && response.end(),
      "unknown",
    ],
    ["access is denied", ({ sendJson }) => sendJson(403), "error"],
    [
      "the server returns a JSON-RPC error",
      ({ sendJson, body }) => sendJson(200, { id: body.id, error: { code: -32602 } }),
      "error",
    ],
  ])("when %s", async (_, onCall, status) => {
    const { mocks, write } = await connect(onCall);
    expect((await invokeTool(write)).status).toBe(status);
    expect(mocks.findRequests("tools/call")).toHaveLength(1);
  });

  it("when its stream cannot be resumed because the session has ended", async () => {
    const { mocks, write } = await connect(({ sendEvents, response }) => {
      mocks.sessions.clear();
      return sendEvents() && response.end("id: 1\nretry: 1\ndata:\n\n");
    });
    expect((await invokeTool(write)).status).toBe("unknown");
    expect([mocks.findRequests("tools/call").length, mocks.findRequests("GET")[0].headers["last-event-id"]]).toEqual([
      1,
      "1",
    ]);
  });

  it("and has status error, not unknown, when the handshake fails", async () => {
    const { mocks, write } = await connect();
    mocks.sessions.clear();
    mocks.servers.s.intercept = ({ call, sendJson }) => call === "initialize" && sendJson(500);
    expect(await invokeTool(write)).toEqual({ ...matchFailureResult("error", "500"), wasRejected: true });
  });
});

it("retries a read after a dropped connection", async () => {
  const { read } = await connect(({ response }, count) => count === 1 && response.destroy());
  expect(await invokeTool(read)).toEqual(createSuccessResult("read"));
});

it.each(["application/json", "text/event-stream"])(
  "closes the connection of an unbounded %s response",
  async (type) => {
    let closed: Promise<unknown> | undefined;
    const { read } = await connect(({ response }) => {
      const fillBuffer = () => {
        while (response.write("x".repeat(65_536)));
      };
      closed = once(response.writeHead(200, { "content-type": type }).on("drain", fillBuffer), "close");
      fillBuffer();
      return true;
    });
    expect(await invokeTool(read)).toEqual(matchFailureResult("error", "too large"));
    await closed;
  },
);

it("times out a call after 60 s without progress", async () => {
  const exchanges = [];
  const { read } = await connect((exchange) => exchanges.push(exchange));
  useFakeTimers("setTimeout", "clearTimeout");
  const result = invokeTool(read);
  await waitUntil(() => expect(exchanges).toHaveLength(1));
  vi.advanceTimersByTime(60_000);
  expect(await result).toEqual(matchFailureResult("error", "in time"));
});

it("reports progress, responds to the server's ping, and cancels on abort", async () => {
  const { mocks, read } = await connect(({ sendEvents, body }) => {
    const createProgress = (overrides) => ({
      method: "notifications/progress",
      params: { ...body.params._meta, ...overrides },
    });
    return sendEvents(
      { id: "p", method: "ping" },
      createProgress({ progress: 1, total: 4 }),
      createProgress({ message: "Page\n2" }),
    );
  });
  const controller = new AbortController();
  const progressLines = [];
  const result = invokeTool(read, {}, { signal: controller.signal, onProgress: (line) => progressLines.push(line) });
  await waitUntil(() => expect(mocks.requests.at(-1).body).toMatchObject({ id: "p", result: {} }));
  expect(progressLines).toEqual(["25%", "Page 2"]);
  controller.abort(new Error("stopped"));
  await expect(result).rejects.toThrow("stopped");
  const requestId = mocks.findRequests("tools/call")[0].body.id;
  await waitUntil(() =>
    expect(mocks.findRequests("notifications/cancelled")).toMatchObject([{ body: { params: { requestId } } }]),
  );
});

it("reads every large result completely when they exceed LARGE_RESPONSE_CONCURRENCY", async () => {
  const text = "Größe 😀 ".repeat(40_000);
  const { read } = await connect(({ sendResult, sendEvents, body }, count) =>
    count % 2 ? sendResult(createTextResult(text)) : sendEvents({ id: body.id, result: createTextResult(text) }),
  );
  const results = await Promise.all(Array.from({ length: 3 * LARGE_RESPONSE_CONCURRENCY }, () => invokeTool(read)));
  expect(results.filter(({ parts }) => parts[0].text === text)).toHaveLength(results.length);
});

it("leaves a large response unread until a limiter slot is released", async () => {
  const { read } = await connect(({ body, sendEvents, sendResult }) => {
    const { size, isComplete } = body.params.arguments;
    const params = { ...body.params._meta, message: "x".repeat(size) };
    return isComplete
      ? sendResult(createTextResult(params.message))
      : sendEvents({ method: "notifications/progress", params });
  });
  const controller = new AbortController();
  const pendingProgress = Array.from(
    { length: LARGE_RESPONSE_CONCURRENCY },
    () =>
      new Promise((onProgress) =>
        invokeTool(read, { size: 500_000 }, { signal: controller.signal, onProgress }).catch(() => {}),
      ),
  );
  await Promise.all(pendingProgress);
  const order = [];
  const large = invokeTool(read, { size: 500_000, isComplete: true }).then(({ status }) =>
    order.push(`large ${status}`),
  );
  for (let index = 0; index < 20; index++)
    expect((await invokeTool(read, { size: 1, isComplete: true })).status).toBe("ok");
  order.push("stopped");
  controller.abort();
  await large;
  expect(order).toEqual(["stopped", "large ok"]);
});

it("follows a redirect within the origin, and no other", async () => {
  const otherOrigin = await startTestServers();
  const createRedirect =
    (location) =>
    ({ url, sendJson }) =>
      !url.endsWith("/") && sendJson(307, {}, { location: location(url) });
  const sameOrigin = await connect(createRedirect((url) => `${url}/`));
  const crossOrigin = await connect(createRedirect(() => otherOrigin.getUrl("s")));
  expect([await invokeTool(sameOrigin.read), await invokeTool(crossOrigin.read)]).toEqual([
    createSuccessResult("read"),
    matchFailureResult("error", "307"),
  ]);
  expect(otherOrigin.requests).toEqual([]);
});

it("uses the stateless revision with a server that supports no other", async () => {
  const region = { type: "string", "x-mcp-header": "Region" };
  const tools = [
    createReadTool("query", { inputSchema: { type: "object", properties: { region } } }),
    createReadTool("bad", { inputSchema: { type: "object", properties: { a: region, b: region } } }),
  ];
  const intercept = ({ call, headers, body, sendJson, sendResult }) => {
    const versions = [headers["mcp-protocol-version"], body.params._meta?.["io.modelcontextprotocol/protocolVersion"]];
    if (versions.some((version) => version !== "2026-07-28")) return sendJson(400, { error: { code: -32022 } });
    if (headers["mcp-method"] !== call) return sendJson(400, { error: { code: -32020 } });
    return sendResult(
      call === "tools/list" ? { tools } : createTextResult(`${headers["mcp-name"]} ${headers["mcp-param-region"]}`),
    );
  };
  const mocks = await startTestServers({ s: { intercept } });
  const catalog = await createTestService(mocks.getConfiguredSettings()).addToolServersToAgent(createToolRequest());
  expect(catalog.size).toBe(1);
  expect((await invokeTool(catalog.getTool("s__query"), { region: "Malmö" })).parts[0].text).toBe(
    "query =?base64?TWFsbcO2?=",
  );
});

it.each([-32022, -32602])(
  "continues with a server that becomes stateless and rejects the handshake with %i",
  async (code) => {
    const { mocks, write } = await connect();
    mocks.servers.s.intercept = ({ call, headers, sendJson, sendResult }) =>
      headers["mcp-protocol-version"] === "2026-07-28"
        ? sendResult(createTextResult("ran write"))
        : sendJson(400, { error: { code: call === "initialize" ? code : -32022 } });
    expect(await invokeTool(write)).toEqual(createSuccessResult("write"));
  },
);

it("continues a call with its requestState for up to 10 rounds, unless it needs user input", async () => {
  const { mocks, write } = await connect(({ body: { params }, sendResult }) => {
    const requestState = `${params.requestState ?? ""}.`;
    const { rounds, inputRequests } = params.arguments;
    return requestState.length !== rounds && sendResult({ resultType: "input_required", requestState, inputRequests });
  });
  const takeRequestStates = () =>
    mocks.requests.splice(0).flatMap(({ call, body }) => (call === "tools/call" ? [body.params.requestState] : []));
  expect([await invokeTool(write, { rounds: 3 }), takeRequestStates()]).toEqual([
    createSuccessResult("write"),
    [undefined, ".", ".."],
  ]);
  expect([(await invokeTool(write)).status, takeRequestStates().length]).toEqual(["error", 10]);
  const inputRequests = { name: { method: "elicitation/create" } };
  expect([await invokeTool(write, { inputRequests }), takeRequestStates()]).toEqual([
    matchFailureResult("error", "ask the user"),
    [undefined],
  ]);
});
