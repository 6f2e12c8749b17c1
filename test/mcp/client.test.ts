// The cases in which the SDK's default behavior differs from what a turn needs.
import { once } from "node:events";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { describe, expect, it, vi } from "vitest";
import * as z from "zod";
import { parseJsonLossless } from "../../shared/lib/json.ts";
import { Session } from "../../shared/mcp/session.ts";
import { getToolIds, startTestServers, useFakeTimers, waitUntil } from "./fixtures.ts";
import {
  createReadTool,
  createTestService,
  createTextResult,
  createToolRequest,
  createWriteTool,
  invokeTool,
} from "./harness.ts";

async function connect(server) {
  const mocks = await startTestServers({ s: { tools: [createWriteTool("write")], ...server } });
  const service = createTestService(mocks.getConfiguredSettings());
  const findTools = () => service.addToolServersToAgent(createToolRequest());
  const catalog = await findTools();
  return { mocks, catalog, findTools, write: catalog.getTool("s__write") };
}

const interceptCalls = (onCall) => ({ intercept: (exchange) => exchange.call === "tools/call" && onCall(exchange) });
const OK_RESULT = { status: "ok", parts: createTextResult("ok").content };

it("needs three requests for a cold listing, none for a warm one, and one for a call", async () => {
  const { mocks, findTools } = await connect();
  await invokeTool((await findTools()).getTool("s__write"));
  expect(mocks.requests.map(({ call }) => call)).toEqual([
    "initialize",
    "notifications/initialized",
    "tools/list",
    "tools/call",
  ]);
});

it("gives each request of a session its own id and progress token", async () => {
  const { mocks, write } = await connect();
  await Promise.all([invokeTool(write), invokeTool(write), invokeTool(write)]);
  const bodies = mocks.requests.map(({ body }) => body).filter(({ id }) => id !== undefined);
  expect(new Set(bodies.map(({ id }) => id)).size).toBe(5);
  expect(new Set(bodies.slice(2).map(({ params }) => params._meta.progressToken)).size).toBe(3);
});

it("performs one handshake with a server that issues no session id", async () => {
  const results = {
    initialize: { protocolVersion: "2025-03-26" },
    "tools/list": { tools: [createWriteTool("write")] },
    "tools/call": createTextResult("ok"),
  };
  const { mocks, write } = await connect({ intercept: ({ call, sendResult }) => sendResult(results[call]) });
  expect(await invokeTool(write)).toEqual(OK_RESULT);
  expect(mocks.findRequests("initialize")).toHaveLength(1);
  expect(mocks.requests.at(-1).headers).toMatchObject({ "mcp-protocol-version": "2025-03-26" });
  expect(mocks.requests.at(-1).headers).not.toHaveProperty("mcp-session-id");
});

it("repeats the handshake when the server reports an expired session with status 400", async () => {
  const { mocks, write } = await connect();
  const error = { code: -32000, message: "Bad Request: No valid session ID provided" };
  mocks.servers.s.intercept = ({ sendJson }) => mocks.requests.length === 4 && sendJson(400, { error });
  expect((await invokeTool(write)).status).toBe("ok");
  expect(mocks.findRequests("initialize")).toHaveLength(2);
});

it("terminates a session that is closed", async () => {
  const mocks = await startTestServers({ s: { tools: [] } });
  const endpoint = { url: new URL(mocks.getUrl("s")), headers: {} };
  const session = new Session({ onResponse() {}, onToolListChanged() {} });
  await session.sendRequest(endpoint, { method: "tools/list", params: {}, isIdempotent: true });
  session.close(endpoint);
  const [sessionId] = mocks.sessions.keys();
  await waitUntil(() =>
    expect(mocks.findRequests("DELETE")).toMatchObject([{ headers: { "mcp-session-id": sessionId } }]),
  );
});

describe.each(["2025-06-18", "2026-07-28"])("in revision %s", (protocolVersion) => {
  it("accepts a malformed tool, a broken outputSchema, an unknown block and missing structuredContent", async () => {
    const tools = [{ name: 7 }, createWriteTool("write", { inputSchema: {}, outputSchema: { $ref: "#/missing" } })];
    const results = {
      initialize: { protocolVersion },
      "tools/list": { tools },
      "tools/call": { content: [{ type: "hologram" }, { type: "text", text: "ok" }] },
    };
    const { write } = await connect({
      intercept: ({ call, body, sendEvents, response }) =>
        sendEvents({ id: body.id, result: results[call] }) && response.end(),
    });
    expect(await invokeTool(write)).toMatchObject({ status: "ok", parts: [{}, { text: "ok" }] });
  });
});

describe("a response in an event stream", () => {
  const result = createTextResult("ok");
  const connectToStream = (formatEvent) =>
    connect(
      interceptCalls(({ body, response }) =>
        response.writeHead(200, { "content-type": "text/event-stream" }).end(`${formatEvent(body.id)}\n\n`),
      ),
    );

  it.each([
    ["no jsonrpc member", "", { result }],
    ["null members", "", { jsonrpc: "2.0", error: null, result: { ...result, _meta: null } }],
    ["an additional member", "", { jsonrpc: "2.0", result, server: "a" }],
    ["another event name", "event: response\n", { jsonrpc: "2.0", result }],
  ])("may have %s", async (_, prefix, message) => {
    const { write } = await connectToStream((id) => `${prefix}data: ${JSON.stringify({ id, ...message })}`);
    expect(await invokeTool(write)).toEqual(OK_RESULT);
  });

  it("may be an error with a null id", async () => {
    const { write } = await connectToStream(() => 'data: {"id":null,"error":{"code":-32000,"message":"Quota"}}');
    expect(await invokeTool(write)).toMatchObject({
      status: "error",
      parts: [{ text: expect.stringContaining("Quota") }],
    });
  });

  it("keeps the digits of a 64-bit integer", async () => {
    const { write } = await connectToStream(
      (id) => `data: {"id":${id},"result":{"structuredContent":{"n":9007199254740993}}}`,
    );
    expect((await invokeTool(write)).parts[0].text).toContain("9007199254740993");
  });
});

describe("a JSON response", () => {
  const result = createTextResult("ok");

  it.each([
    ["no jsonrpc member", (id) => JSON.stringify({ id, result })],
    ["null members", (id) => JSON.stringify({ jsonrpc: "2.0", id, error: null, result: { ...result, _meta: null } })],
    ["a string id", (id) => JSON.stringify({ jsonrpc: "2.0", id: String(id), result })],
    ["a byte order mark", (id) => `\uFEFF${JSON.stringify({ jsonrpc: "2.0", id, result })}`],
  ])("may have %s and no content type", async (_, formatBody) => {
    const { write } = await connect(interceptCalls(({ body, response }) => response.end(formatBody(body.id))));
    expect(await invokeTool(write)).toEqual(OK_RESULT);
  });

  it("is required: status 202 fails the call at once", async () => {
    const { write } = await connect(interceptCalls(({ sendJson }) => sendJson(202)));
    expect((await invokeTool(write)).status).toBe("unknown");
  });

  it.each([[[]], [createTextResult('{"id": 7312045598123456789}').content]])(
    "keeps the digits of a 64-bit integer (%#)",
    async (content) => {
      const record = parseJsonLossless('{"id":7312045598123456789}');
      const { write } = await connect(
        interceptCalls(({ sendResult }) => sendResult({ content, structuredContent: record })),
      );
      expect((await invokeTool(write)).parts).toEqual(createTextResult('{"id":7312045598123456789}').content);
    },
  );
});

it("sends the digits of a 64-bit integer argument", async () => {
  const { mocks, write } = await connect();
  await invokeTool(write, parseJsonLossless('{"id":7312045598123456789}'));
  expect(JSON.stringify(mocks.requests.at(-1).body.params.arguments)).toBe('{"id":7312045598123456789}');
});

describe("an event stream", () => {
  const endWithEventId = ({ sendEvents, response }) => sendEvents() && response.end("id: 1\nretry: 1\ndata:\n\n");

  it("is resumed from its last event id", async () => {
    const { mocks, write } = await connect();
    mocks.servers.s.intercept = (exchange) =>
      exchange.call === "GET"
        ? exchange.sendEvents({ id: mocks.findRequests("tools/call")[0].body.id, result: createTextResult("ok") })
        : endWithEventId(exchange);
    expect(await invokeTool(write)).toEqual(OK_RESULT);
    expect(mocks.findRequests("tools/call")).toHaveLength(1);
  });

  it.each([
    ["repeats an event", endWithEventId],
    ["has no event", ({ sendEvents, response }) => sendEvents() && response.end()],
  ])("is not resumed again if the resumed stream %s", async (_, onResume) => {
    const { mocks, write } = await connect();
    mocks.servers.s.intercept = (exchange) => (exchange.call === "GET" ? onResume : endWithEventId)(exchange);
    expect((await invokeTool(write)).status).toBe("unknown");
    expect(mocks.findRequests("GET")).toHaveLength(1);
  });

  it("delivers a response that is followed by a connection reset", async () => {
    const { write } = await connect(
      interceptCalls(({ sendEvents, body, response }) => {
        sendEvents({ id: body.id, result: createTextResult("ok") });
        return response.write(":", () => response.destroy()) || true;
      }),
    );
    expect(await invokeTool(write)).toEqual(OK_RESULT);
  });

  it("is closed if the server keeps it open after the response", async () => {
    let closed: Promise<unknown> | undefined;
    const { write } = await connect(
      interceptCalls(({ sendEvents, body, response }) => {
        closed = once(response, "close");
        return sendEvents({ id: body.id, result: createTextResult("ok") });
      }),
    );
    useFakeTimers("setTimeout", "clearTimeout");
    expect(await invokeTool(write)).toEqual(OK_RESULT);
    vi.advanceTimersByTime(1000);
    await closed;
  });

  it("restarts the timeout with each progress notification, and is closed when it expires", async () => {
    const call = Promise.withResolvers();
    const { mocks, write } = await connect(interceptCalls((exchange) => call.resolve(exchange) ?? true));
    useFakeTimers("setTimeout", "clearTimeout");
    const onProgress = vi.fn();
    const result = invokeTool(write, {}, { onProgress });
    const { sendEvents, response } = await call.promise;
    const closed = once(response, "close");
    for (const progress of [1, 2]) {
      vi.advanceTimersByTime(50_000);
      sendEvents({ method: "notifications/progress", params: { progress, total: 4 } });
      await waitUntil(() => expect(onProgress).toHaveBeenCalledTimes(progress));
    }
    vi.advanceTimersByTime(60_000);
    expect((await result).status).toBe("unknown");
    await closed;
    await waitUntil(() => expect(mocks.findRequests("notifications/cancelled")).toHaveLength(1));
  });

  it("can announce a changed tool list", async () => {
    const { mocks, write, findTools } = await connect(
      interceptCalls(({ sendEvents, body }) =>
        sendEvents({ method: "notifications/tools/list_changed" }, { id: body.id, result: {} }),
      ),
    );
    mocks.servers.s.tools = [createReadTool("added")];
    await invokeTool(write);
    await waitUntil(async () => expect(getToolIds((await findTools()).listTools())).toEqual(["s/added"]));
  });
});

describe("the official server without legacy support", () => {
  function connectToOfficialServer(runTool) {
    const inputSchema = z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) });
    const createServer = () => {
      const server = new McpServer({ name: "stateless", version: "1.0.0" });
      server.registerTool("write", { inputSchema }, runTool);
      return server;
    };
    const handler = createMcpHandler(createServer, { legacy: "reject" });
    return connect({
      async intercept({ url, headers, body, response }) {
        const controller = new AbortController();
        response.once("close", () => controller.abort());
        const init = { method: "POST", headers, body: JSON.stringify(body), signal: controller.signal };
        const output = await handler.fetch(new Request(`http://${headers.host}${url}`, init));
        return response.writeHead(output.status, Object.fromEntries(output.headers)).end(await output.text());
      },
    });
  }

  it("lists and calls tools", async () => {
    const { mocks, write } = await connectToOfficialServer(({ region }) => createTextResult(region));
    expect((await invokeTool(write, { region: "Malmö" })).parts).toEqual(createTextResult("Malmö").content);
    expect(mocks.requests.map(({ call }) => call)).toEqual(["initialize", "tools/list", "tools/call"]);
  });

  it("sees a cancellation as a closed connection", async () => {
    const started = Promise.withResolvers();
    const { mocks, write } = await connectToOfficialServer(
      (_, { mcpReq }) => new Promise(() => started.resolve(mcpReq.signal)),
    );
    const controller = new AbortController();
    const result = invokeTool(write, { region: "west" }, { signal: controller.signal });
    const serverSignal = await started.promise;
    controller.abort(new Error("stopped"));
    await expect(result).rejects.toThrow("stopped");
    await waitUntil(() => expect(serverSignal.aborted).toBe(true));
    expect(mocks.findRequests("notifications/cancelled")).toEqual([]);
  });
});
