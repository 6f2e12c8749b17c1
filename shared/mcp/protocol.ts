// What the modules in client/, which load the SDK, share with the modules that load at startup.
import { log } from "../lib/log.ts";

/** The revision without a handshake or a session. */
export const STATELESS_VERSION = "2026-07-28";
export const MAX_RESPONSE_BYTES = 8_000_000;

/** Names are in lower case. */
export type HeaderMap = Record<string, string>;

export interface Endpoint {
  url: URL;
  headers: HeaderMap;
  httpLogging: boolean;
}

/** The result of a handshake. */
export interface SessionState {
  protocolVersion: string;
  /** Absent if the server issued none. */
  sessionId?: string;
}

export interface SessionHooks {
  /** Resolves when a large response body may be read. `finished` resolves when reading it has ended. */
  acquireLargeResponseSlot(finished: Promise<void>): Promise<void>;
  /** Called for each successful response. */
  onResponse(): void;
  onToolListChanged(): void;
}

export interface RequestContext extends Endpoint {
  /** The JSON-RPC id. It must be unique within the session. */
  requestId: number;
  hooks: SessionHooks;
}

/** Omits the query, which can contain a key, and all headers and bodies. `startedAt` is from `performance.now()`. */
export function logHttpRequest(url: URL, call: string, status: number | undefined, startedAt: number): void {
  log.info("mcp.http", { url: url.origin + url.pathname, call, status, ms: Math.round(performance.now() - startedAt) });
}
