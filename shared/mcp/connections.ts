// Each identity's session and tool list for each server, and how long a turn waits for them.
import { createCache } from "../lib/cache.ts";
import { createLimiter, type Limiter } from "../lib/concurrency.ts";
import { withIdleTimeout } from "../lib/idle-timeout.ts";
import { log } from "../lib/log.ts";
import { DAY, MINUTE, SECOND } from "../lib/time.ts";
import {
  getErrorCode,
  getErrorDetails,
  getUnavailableReason,
  isTransientError,
  type UnavailableReason,
} from "./errors.ts";
import { createInterner, type InternString, listTools } from "./listing.ts";
import type { Endpoint } from "./protocol.ts";
import { MAX_COOLDOWN_MS, Session, type TurnEndpoint } from "./session.ts";
import type { Toolset, ToolsetCache } from "./toolset.ts";

const MAX_CONNECTIONS = 10_000;
const LIST_TTL_MS = 5 * MINUTE;
const LIST_TIMEOUTS = { idleTimeoutMs: 3 * SECOND, totalTimeoutMs: 8 * SECOND };
/** For a server that has timed out recently. It may have failed for one user only, so others still wait briefly. */
const DEGRADED_LIST_TIMEOUTS = { idleTimeoutMs: 500, totalTimeoutMs: 3 * SECOND };
const DEGRADED_TTL_MS = 5 * MINUTE;
const MIN_FAILURE_COOLDOWN_MS = 10 * SECOND;
/** Per server. Each listing in flight holds a socket and the pages that it has received. */
export const LISTING_CONCURRENCY = 24;
/** A slower listing continues without its limiter slot, so that stalled listings cannot block all others. */
const LISTING_SLOT_TIMEOUT_MS = 250;
/** Per server, and per connection. */
export const LARGE_RESPONSE_CONCURRENCY = 8;
/** A slower response keeps only its connection's slot, so that it delays no other user. */
const LARGE_RESPONSE_SLOT_TIMEOUT_MS = 250;

/** A server with the credentials of one identity, for one turn. */
export interface ResolvedServer extends TurnEndpoint {
  name: string;
  title: string;
  personal: boolean;
  isPublic: boolean;
  isInternal: boolean;
  /** Identifies the token's account. It survives token renewal, and changes when the user signs in to another account. */
  accountId: string;
}

/** Shared by all connections to one URL. */
interface ServerState {
  responseCount: number;
  /** Set when a listing times out, and cleared by any successful response. */
  degradedUntil: number;
  listingLimiter: Limiter;
  largeResponseLimiter: Limiter;
}

interface PendingListing {
  promise: Promise<Toolset | UnavailableReason>;
  isQueued(): boolean;
  hasTimedOut: boolean;
}

export class Connection {
  readonly session: Session;
  readonly #toolsets: ToolsetCache;
  readonly #internString: InternString;
  readonly #serverState: ServerState;
  /** The latest credentials, for terminating the session. */
  #endpoint: Endpoint | undefined;
  #toolsetHash: string | undefined;
  #staleAt = 0;
  #largeResponseLimiter: Limiter | undefined;
  #pendingListing: PendingListing | undefined;
  #failure: { reason: UnavailableReason; cooldownUntil: number; authorization?: string } | undefined;

  constructor(toolsets: ToolsetCache, internString: InternString, serverState: ServerState) {
    this.#toolsets = toolsets;
    this.#internString = internString;
    this.#serverState = serverState;
    this.session = new Session({
      acquireLargeResponseSlot: (finished) => this.#acquireLargeResponseSlot(finished),
      onResponse() {
        serverState.responseCount++;
        serverState.degradedUntil = 0;
      },
      onToolListChanged: () => this.markStale(),
    });
  }

  /** Returns a cached toolset immediately, and refreshes it in the background if it is stale. Never rejects. */
  async getToolset(server: ResolvedServer): Promise<Toolset | UnavailableReason> {
    const { url, headers, httpLogging } = server;
    this.#endpoint = { url, headers, httpLogging };
    const serverState = this.#serverState;
    const now = Date.now();
    const cached = this.#toolsetHash === undefined ? undefined : this.#toolsets.getByHash(this.#toolsetHash);
    const failure = this.#failure;
    if (failure && now < failure.cooldownUntil && failure.authorization === headers.authorization) {
      return cached ?? failure.reason;
    }
    const isDegraded = now < serverState.degradedUntil;
    if (cached && now < this.#staleAt && !isDegraded) return cached;

    this.#pendingListing ??= this.#enqueueListing(server);
    const listing = this.#pendingListing;
    if (cached) return cached;
    if (listing.hasTimedOut) return "down";
    const outcome = await withIdleTimeout(listing.promise, {
      ...(isDegraded ? DEGRADED_LIST_TIMEOUTS : LIST_TIMEOUTS),
      getActivityCount: () => serverState.responseCount,
      isQueued: listing.isQueued,
    });
    if (outcome) return outcome;
    log.warn("mcp.server.slow", { server: server.name });
    listing.hasTimedOut = true;
    serverState.degradedUntil = Date.now() + DEGRADED_TTL_MS;
    return "down";
  }

  /** The next turn refreshes the toolset in the background. */
  markStale(): void {
    this.#staleAt = 0;
  }

  /** The next turn waits for a new listing. */
  clearToolset(): void {
    this.#toolsetHash = undefined;
  }

  close(): void {
    if (this.#endpoint) this.session.close(this.#endpoint);
  }

  #acquireLargeResponseSlot(finished: Promise<void>): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#largeResponseLimiter ??= createLimiter(LARGE_RESPONSE_CONCURRENCY);
    void this.#largeResponseLimiter(async () => {
      await this.#serverState.largeResponseLimiter(() => {
        resolve();
        return withIdleTimeout(finished, { idleTimeoutMs: LARGE_RESPONSE_SLOT_TIMEOUT_MS });
      });
      await finished;
    });
    return promise;
  }

  #enqueueListing(server: ResolvedServer): PendingListing {
    let isQueued = true;
    const { promise, resolve } = Promise.withResolvers<Toolset | UnavailableReason>();
    void this.#serverState.listingLimiter(() => {
      isQueued = false;
      resolve(this.#refreshToolset(server));
      return withIdleTimeout(promise, { idleTimeoutMs: LISTING_SLOT_TIMEOUT_MS });
    });
    return { promise, isQueued: () => isQueued, hasTimedOut: false };
  }

  async #refreshToolset(server: ResolvedServer): Promise<Toolset | UnavailableReason> {
    try {
      const listing = await listTools(this.session, server, this.#internString);
      const toolset = this.#toolsets.getForServer(server.name, listing);
      this.#toolsetHash = toolset.hash;
      this.#staleAt = Date.now() + LIST_TTL_MS;
      this.#failure = undefined;
      return toolset;
    } catch (error) {
      log.warn("mcp.list.failed", { server: server.name, error });
      const { retryAfterMs = 0 } = getErrorDetails(error);
      const isTransient = isTransientError(error);
      const isThrottled =
        getErrorCode(error) === "throttled" || (isTransient && retryAfterMs > MIN_FAILURE_COOLDOWN_MS);
      // The cached toolset survives one transient error, and any amount of throttling.
      if (!isThrottled && (this.#failure || !isTransient)) {
        this.clearToolset();
        this.session.reset();
      }
      this.#failure = {
        reason: getUnavailableReason(error),
        cooldownUntil: Date.now() + Math.max(MIN_FAILURE_COOLDOWN_MS, Math.min(retryAfterMs, MAX_COOLDOWN_MS)),
        authorization: server.headers.authorization,
      };
      return this.#failure.reason;
    } finally {
      this.#pendingListing = undefined;
    }
  }
}

export interface ConnectionPool {
  /** A connection is never shared between two values of `identityKey`, or between two accounts. */
  getConnection(identityKey: string, server: ResolvedServer): Connection;
}

export function createConnectionPool(toolsets: ToolsetCache): ConnectionPool {
  const internString = createInterner();
  const serverStates = createCache<string, ServerState>({
    max: 1000,
    memoMethod: () => ({
      responseCount: 0,
      degradedUntil: 0,
      listingLimiter: createLimiter(LISTING_CONCURRENCY),
      largeResponseLimiter: createLimiter(LARGE_RESPONSE_CONCURRENCY),
    }),
  });
  const connections = createCache<string, Connection>({
    max: MAX_CONNECTIONS,
    ttl: DAY,
    updateAgeOnGet: true,
    dispose: (connection) => connection.close(),
  });
  return {
    getConnection(identityKey, { name, url, accountId }) {
      const key = JSON.stringify([identityKey, accountId, name, url.href]);
      let connection = connections.get(key);
      if (!connection) {
        connection = new Connection(toolsets, internString, serverStates.memo(url.href));
        connections.set(key, connection);
      }
      return connection;
    },
  };
}
