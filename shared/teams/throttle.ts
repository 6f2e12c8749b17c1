// Back-pressure from the connector's rate limits. Requests pass through untouched until Teams responds with 429.
// They are then queued by priority, at a rate that decreases with each 429 and increases with each accepted request.
// Instances share no state: each converges on its part of the limit.
import { createCache } from "../lib/cache.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import { withAbortSignal, withTimeout } from "../lib/timeout.ts";

/** Requests a second. `max` is the documented limit. */
const TENANT_RATES = { min: 1, max: 50 };
const CONVERSATION_RATES = { min: 1, max: 4 };
const RATE_DECREASE_FACTOR = 0.7;
const RATE_INCREMENT = 0.03;
/** Once the last 429 is `FAST_RECOVERY_AFTER_MS` old, each accepted request multiplies the rate by this. */
const FAST_RECOVERY_FACTOR = 1.1;
const FAST_RECOVERY_AFTER_MS = 10 * SECOND;
/** A queue stays active for 1 s after a 429. That time doubles with each further 429, up to this. */
const MAX_ACTIVE_MS = 30 * SECOND;
/** A 429 after this much time without one starts from the initial state. */
const RESET_AFTER_MS = MINUTE;
/** The window of the tenant's limit. A longer `Retry-After` delays only its own conversation. */
const TENANT_WINDOW_MS = SECOND;
/** Two conversations that get a 429 within this time indicate the tenant's limit. */
const TENANT_DETECTION_MS = 2 * SECOND;
/** A conversation with this many responses since its first 429 has reached its own limit, not the tenant's. */
const MIN_BUSY_RESPONSE_COUNT = 3;

export interface WaitOptions {
  /** Evaluated at each dispatch. The lowest rank goes first, and equal ranks go in FIFO order. */
  getRank(): number;
  /** Epoch milliseconds. */
  deadline: number;
  signal: AbortSignal | undefined;
}

/** The queue for one rate limit. */
class ThrottleQueue {
  /** Responses since the first 429. */
  responseCount = 0;
  readonly #rates: typeof TENANT_RATES;
  readonly #waiters = new Set<{ getRank(): number; resolve(isAdmitted: true): void }>();
  #rate = 0;
  #activeMs = 0;
  #lastThrottledAt = Number.NEGATIVE_INFINITY;
  #retryAt = 0;
  #lastDispatchedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(rates: typeof TENANT_RATES) {
    this.#rates = rates;
  }

  get isActive(): boolean {
    return this.#waiters.size > 0 || Date.now() < Math.max(this.#retryAt, this.#lastThrottledAt + this.#activeMs);
  }

  /** Epoch milliseconds at which the latest `Retry-After` expires. */
  get retryAt(): number {
    return this.#retryAt;
  }

  recordAccepted(): void {
    const isRecovering = Date.now() - this.#lastThrottledAt > FAST_RECOVERY_AFTER_MS;
    const rate = isRecovering ? this.#rate * FAST_RECOVERY_FACTOR : this.#rate + RATE_INCREMENT;
    this.#rate = Math.min(this.#rates.max, rate);
    this.responseCount++;
  }

  recordThrottled(retryAfterMs: number): void {
    const now = Date.now();
    if (now - this.#lastThrottledAt > RESET_AFTER_MS && !this.#waiters.size) {
      this.#rate = this.#rates.max;
      this.#activeMs = SECOND;
      this.responseCount = 0;
    } else if (now >= this.#retryAt) {
      // Before `#retryAt`, the 429 is for a request that was already in flight.
      this.#rate = Math.max(this.#rates.min, this.#rate * RATE_DECREASE_FACTOR);
      this.#activeMs = Math.min(MAX_ACTIVE_MS, 2 * this.#activeMs);
    }
    this.responseCount++;
    this.#lastThrottledAt = now;
    this.#retryAt = Math.max(this.#retryAt, now + retryAfterMs);
  }

  /** Resolves to true when the request may be sent, or to false if that is not before `deadline`. */
  async waitForSlot({ getRank, deadline, signal }: WaitOptions): Promise<boolean> {
    if (!this.isActive) return true;
    if (this.#retryAt > deadline) return false;
    signal?.throwIfAborted();
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const waiter = { getRank, resolve };
    this.#waiters.add(waiter);
    this.#dispatchNext();
    try {
      const admission = withTimeout(deadline - Date.now(), promise);
      return Boolean(await (signal ? withAbortSignal(signal, admission) : admission));
    } finally {
      this.#waiters.delete(waiter);
      // Clears the timeout's timer after an abort.
      resolve(false);
    }
  }

  #dispatchNext(): void {
    clearTimeout(this.#timer);
    if (!this.#waiters.size) return;
    const delayMs = Math.max(this.#retryAt, this.#lastDispatchedAt + SECOND / this.#rate) - Date.now();
    if (delayMs > 0) {
      this.#timer = setTimeout(() => this.#dispatchNext(), Math.ceil(delayMs));
      return;
    }
    const next = this.#waiters.values().reduce((best, waiter) => (waiter.getRank() < best.getRank() ? waiter : best));
    this.#waiters.delete(next);
    this.#lastDispatchedAt = Date.now();
    next.resolve(true);
    this.#dispatchNext();
  }
}

/** The limits of the bot's one tenant, and of each of its conversations. A 429 does not say which was reached. */
export class Throttle {
  readonly #tenantQueue = new ThrottleQueue(TENANT_RATES);
  readonly #conversationQueues = createCache<string, ThrottleQueue>({ max: 5000 });
  #lastThrottled = { conversationId: "", at: 0 };

  /** Whether a request must call `waitForSlot` first. */
  isActive(conversationId: string): boolean {
    return this.#tenantQueue.isActive || this.#conversationQueues.get(conversationId)?.isActive === true;
  }

  /** Returns the remainder of the conversation's latest `Retry-After`. */
  getRetryAfterMs(conversationId: string): number {
    return Math.max(0, (this.#conversationQueues.get(conversationId)?.retryAt ?? 0) - Date.now());
  }

  /** Resolves to false at `options.deadline`. Rejects with the reason of `options.signal`. */
  async waitForSlot(conversationId: string, options: WaitOptions): Promise<boolean> {
    do {
      if ((await this.#conversationQueues.get(conversationId)?.waitForSlot(options)) === false) return false;
      if (!(await this.#tenantQueue.waitForSlot(options))) return false;
    } while (this.getRetryAfterMs(conversationId) > 0);
    return true;
  }

  recordAccepted(conversationId: string): void {
    this.#tenantQueue.recordAccepted();
    this.#conversationQueues.get(conversationId)?.recordAccepted();
  }

  /** With `isConversationLimit`, the 429 is known not to come from the tenant's limit. */
  recordThrottled(conversationId: string, retryAfterMs: number, isConversationLimit = false): void {
    const queue = this.#conversationQueues.get(conversationId) ?? new ThrottleQueue(CONVERSATION_RATES);
    this.#conversationQueues.set(conversationId, queue);
    queue.recordThrottled(retryAfterMs);
    if (isConversationLimit || queue.responseCount > MIN_BUSY_RESPONSE_COUNT) return;
    const previous = this.#lastThrottled;
    this.#lastThrottled = { conversationId, at: Date.now() };
    const isWidespread = previous.conversationId !== conversationId && Date.now() - previous.at < TENANT_DETECTION_MS;
    if (isWidespread || this.#tenantQueue.isActive) {
      this.#tenantQueue.recordThrottled(Math.min(retryAfterMs, TENANT_WINDOW_MS));
    }
  }
}
