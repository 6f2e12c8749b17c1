// The HTTP server that routes requests to the mocks, on one loopback port.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { parseJson } from "../../shared/lib/json.ts";
import { readBody } from "../../shared/lib/stream.ts";
import { MINUTE } from "../../shared/lib/time.ts";
import {
  createNotFoundError,
  isStream,
  type MockRequest,
  type MockResponse,
  type MockService,
  sleepIfPositive,
} from "./service.ts";

const MAX_BODY_BYTES = 100_000_000;

export interface MockServer {
  origin: string;
  close(): Promise<void>;
}

async function readRequest(incoming: IncomingMessage, signal: AbortSignal): Promise<MockRequest> {
  const body = (await readBody(incoming, MAX_BODY_BYTES)).toString();
  const { headers, method = "GET" } = incoming;
  const { pathname: path, searchParams: query } = new URL(incoming.url ?? "/", "http://localhost");
  const token = /^Bearer (.+)$/i.exec(headers.authorization ?? "")?.[1];
  const json = headers["content-type"]?.includes("json") ? parseJson(body) : undefined;
  return { method, path, query, headers, token, body, json, receivedAt: performance.now(), signal };
}

const flushWrites = (outgoing: ServerResponse): Promise<unknown> =>
  new Promise((resolve) => outgoing.write("", resolve));

async function writeResponse({ status, headers, json, body }: MockResponse, outgoing: ServerResponse): Promise<void> {
  outgoing.writeHead(status, { ...(json !== undefined && { "content-type": "application/json" }), ...headers });
  if (!isStream(body)) return void outgoing.end(body ?? JSON.stringify(json));
  outgoing.flushHeaders();
  for await (const chunk of body) {
    if (outgoing.destroyed) return;
    if (!outgoing.write(chunk)) await flushWrites(outgoing);
  }
  outgoing.end();
}

/** Responds with status 500 or, if the headers have been sent, closes the connection before the end of the body. */
async function writeError(error: unknown, outgoing: ServerResponse): Promise<void> {
  if (!outgoing.headersSent) {
    return writeResponse({ status: 500, json: { error: { code: "MockError", message: String(error) } } }, outgoing);
  }
  // Node.js buffers writes until the next tick, and ending the socket would discard them.
  if (!outgoing.destroyed) await flushWrites(outgoing);
  outgoing.socket?.end();
}

export async function startMockServer(
  findService: (path: string) => MockService | undefined,
  latencyMs: number,
): Promise<MockServer> {
  const server = createServer({ keepAliveTimeout: 2 * MINUTE }, async (incoming, outgoing) => {
    const disconnection = new AbortController();
    outgoing.on("close", () => outgoing.writableEnded || disconnection.abort());
    try {
      const request = await readRequest(incoming, disconnection.signal);
      // No signal: a request that has been sent is handled even if the client exits during the latency.
      await sleepIfPositive(latencyMs);
      const service = findService(request.path);
      const response = service ? await service.serveRequest(request) : createNotFoundError(request).response;
      request.status = response?.status;
      if (response) await writeResponse(response, outgoing);
      else outgoing.destroy();
    } catch (error) {
      await writeError(error, outgoing);
    }
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
