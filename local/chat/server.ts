// The page's HTTP server. A client can send messages as any user, so only same-origin requests are accepted.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import * as z from "zod";
import { describeError } from "../../shared/lib/errors.ts";
import { parseJson } from "../../shared/lib/json.ts";
import { readBody } from "../../shared/lib/stream.ts";

export const MAX_UPLOAD_BYTES = 40e6;
/** Uploads are Base64, which is a third larger. */
const MAX_BODY_BYTES = 1.5 * MAX_UPLOAD_BYTES;

const RESPONSE_HEADERS = new Headers({
  "content-security-policy":
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
});

/** An HTTP error response. The page displays `message`. */
export class PageError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export type RequestHandler = (
  request: { method?: string; path: string; json: unknown },
  response: ServerResponse,
) => unknown;

export interface PageServer {
  url: string;
  close(): Promise<void>;
}

export function sendBody(response: ServerResponse, contentType: string, body: string | Buffer, status = 200): void {
  response.writeHead(status, { "content-type": contentType }).end(body);
}

export const sendJson = (response: ServerResponse, json: unknown, status = 200): void =>
  sendBody(response, "application/json", JSON.stringify(json), status);

/** The `Host` check prevents DNS rebinding; the `Origin` check prevents cross-site requests. */
function requireSameOrigin({ headers: { host, origin }, socket }: IncomingMessage): void {
  const isOwnHost = ["127.0.0.1", "localhost"].some(
    (hostname) => host === new URL(`http://${hostname}:${socket.localPort}`).host,
  );
  if (isOwnHost && (origin === undefined || origin === `http://${host}`)) return;
  throw new PageError(403, "The Host and Origin headers must name this server.");
}

async function readJsonBody(request: IncomingMessage): Promise<unknown> {
  if (request.method !== "POST") return undefined;
  // A cross-site form cannot send this content type.
  if (!request.headers["content-type"]?.startsWith("application/json")) {
    throw new PageError(415, "Content-Type must be application/json.");
  }
  if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) {
    throw new PageError(413, `The request body exceeds ${MAX_BODY_BYTES} bytes.`);
  }
  return parseJson((await readBody(request, MAX_BODY_BYTES)).toString());
}

function toPageError(error: unknown): PageError {
  if (error instanceof PageError) return error;
  if (error instanceof z.ZodError) return new PageError(400, z.prettifyError(error));
  return new PageError(500, `The local server failed: ${describeError(error)}`);
}

export async function startPageServer(port: number, handleRequest: RequestHandler): Promise<PageServer> {
  const server = createServer(async (request, response) => {
    response.setHeaders(RESPONSE_HEADERS);
    try {
      requireSameOrigin(request);
      const path = request.url?.split("?")[0] ?? "/";
      await handleRequest({ method: request.method, path, json: await readJsonBody(request) }, response);
    } catch (error) {
      const { status, message } = toPageError(error);
      if (response.headersSent) response.destroy();
      else sendJson(response, { notice: message }, status);
    }
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
