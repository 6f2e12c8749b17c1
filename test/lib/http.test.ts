import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, describe, expect, it, vi } from "vitest";
import { fetchWithDispatcher, parseRetryAfterMs, sendRequest } from "../../shared/lib/http.ts";
import { readBody } from "../../shared/lib/stream.ts";

const routes = {
  "/echo": async (request, response) =>
    response.end(`${request.headers["content-length"]} ${await readBody(request, 1e7)}`),
  "/no-response": () => {},
  "/stalled-body": (_, response) => response.write("half"),
  "/truncated-body": (request, response) => response.write("half", () => request.socket.destroy()),
  "/reset": (request) => request.socket.destroy(),
  "/large": (_, response) => response.end("x".repeat(2_000_000)),
  "/then-close": (request, response) => response.end("x".repeat(70_000), () => request.socket.end()),
  "/redirect": (_, response) => response.writeHead(307, { location: "/echo" }).end(),
  "/no-content": (_, response) => response.writeHead(204).end(),
};

async function startServer(handleRequest) {
  const server = createServer(handleRequest).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { server, origin: `http://127.0.0.1:${server.address().port}` };
}

const { server, origin } = await startServer((request, response) => routes[request.url](request, response));
afterAll(() => server.close().closeAllConnections());

describe("sendRequest", () => {
  it("sends the body's length in bytes", async () => {
    expect(String((await sendRequest(`${origin}/echo`, { body: "Grüße 語" })).bytes)).toBe("11 Grüße 語");
  });

  it.each([
    ["/no-response", "timeout"],
    ["/stalled-body", "timeout"],
    ["/truncated-body", "broken"],
    ["/reset", "broken"],
    ["/large", "too-large"],
  ])("rejects for %s with code %s", async (path, code) => {
    const timeoutMs = code === "timeout" ? 100 : 10_000;
    await expect(sendRequest(origin + path, { timeoutMs, maxBytes: 1000 })).rejects.toMatchObject({ code });
  });

  it("rejects with code unreachable if no connection was made", async () => {
    const closed = await startServer();
    await once(closed.server.close(), "close");
    await expect(sendRequest(closed.origin)).rejects.toMatchObject({ code: "unreachable" });
  });

  it("rejects with the abort reason", async () => {
    const controller = new AbortController();
    const response = sendRequest(`${origin}/stalled-body`, { signal: controller.signal });
    setTimeout(() => controller.abort("stopped"), 20);
    await expect(response).rejects.toBe("stopped");
  });

  it("rejects plain http beyond loopback before it connects", async () => {
    await expect(sendRequest("http://mcp.invalid")).rejects.toMatchObject({ code: "insecure" });
  });

  it("tunnels remote requests through HTTPS_PROXY, and sends loopback requests directly", async () => {
    const proxy = await startServer();
    const tunnelTargets = [];
    proxy.server.on("connect", (request, socket) => {
      tunnelTargets.push(request.url);
      socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    });
    for (const name of ["https_proxy", "http_proxy"]) vi.stubEnv(name, proxy.origin);
    vi.stubEnv("no_proxy", "");
    vi.resetModules();
    const http = await import("../../shared/lib/http.ts");
    await expect(http.sendRequest("https://service.invalid")).rejects.toMatchObject({ code: "unreachable" });
    expect((await http.sendRequest(`${origin}/no-content`)).status).toBe(204);
    expect(tunnelTargets).toEqual(["service.invalid:443"]);
    vi.unstubAllEnvs();
    proxy.server.close();
  });
});

describe("fetchWithDispatcher", () => {
  it("sends a streamed body with its declared length", async () => {
    const body = ReadableStream.from(["Grü", "ße ", "語"].map((piece) => Buffer.from(piece)));
    const response = await fetchWithDispatcher(`${origin}/echo`, {
      method: "POST",
      body,
      headers: { "Content-Length": "11" },
    });
    expect(await response.text()).toBe("11 Grüße 語");
  });

  it("streams a body that is larger than its buffer", async () => {
    expect(await (await fetchWithDispatcher(`${origin}/large`)).text()).toHaveLength(2_000_000);
  });

  it("returns a redirect and an empty response as they are", async () => {
    const redirect = await fetchWithDispatcher(`${origin}/redirect`);
    expect([redirect.status, redirect.headers.get("location")]).toEqual([307, "/echo"]);
    expect((await fetchWithDispatcher(`${origin}/no-content`)).body).toBeNull();
  });

  it.each([
    ["/then-close", 70_000, undefined],
    ["/truncated-body", 4, "broken"],
  ])("delivers all bytes of %s to a reader that starts after the connection closed", async (path, byteCount, code) => {
    const socketClosed = once(server, "request").then(([{ socket }]) => once(socket, "close"));
    const { body } = await fetchWithDispatcher(origin + path);
    await socketClosed;
    await sendRequest(`${origin}/no-content`);
    const chunks = [];
    const error = await Array.fromAsync(body, (chunk) => chunks.push(chunk)).catch((error) => error);
    expect([Buffer.concat(chunks).length, error.code]).toEqual([byteCount, code]);
  });

  it("closes the connection when the stream is canceled", async () => {
    const requestEvent = once(server, "request");
    const response = await fetchWithDispatcher(`${origin}/stalled-body`);
    const [, serverResponse] = await requestEvent;
    await Promise.all([once(serverResponse, "close"), response.body.cancel()]);
    expect(serverResponse.writableEnded).toBe(false);
  });
});

it("parses each form of Retry-After", () => {
  const headerSets = [
    { "retry-after": "2" },
    { "retry-after": "2", "retry-after-ms": "150" },
    { "retry-after": new Date(0).toUTCString() },
    {},
  ];
  expect(headerSets.map(parseRetryAfterMs)).toEqual([2000, 150, 0, undefined]);
  expect(headerSets.map((headers) => parseRetryAfterMs(new Headers(headers)))).toEqual([2000, 150, 0, undefined]);
});
