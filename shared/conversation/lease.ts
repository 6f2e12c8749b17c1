import { hasErasedAnswer, withoutErasedOutput } from "../domain/erased-content.ts";
import type { Change } from "../domain/records.ts";
import { getLeaseRemainingMs, type Worker, withLease } from "../domain/transitions.ts";
import type { Turn } from "../domain/turn.ts";
import { AppError } from "../lib/errors.ts";
import { log } from "../lib/log.ts";
import { SECOND } from "../lib/time.ts";
import type { Conversation } from "./conversation.ts";
import { retryTransient } from "./retry-transient.ts";
import { StoreError } from "./store.ts";

const HEARTBEAT_INTERVAL_MS = 5 * SECOND;
const MAX_CLOCK_SKEW_MS = 2 * SECOND;

/** Has a `cause` if storage failed, and none if another worker took the turn or the turn is settled. */
export class LeaseLostError extends AppError<"lease-lost"> {}

/** A worker's ownership of one claimed turn. A heartbeat renews it until `release` or disposal. */
export class Lease implements Disposable {
  readonly conversation: Conversation;
  readonly worker: Worker;
  readonly #lostController = new AbortController();
  readonly #stopController = new AbortController();
  readonly #heartbeat: NodeJS.Timeout;
  #turn: Turn;
  #renewal: Promise<void> | undefined;
  #isDisposed = false;

  constructor(conversation: Conversation, worker: Worker, turn: Turn) {
    this.conversation = conversation;
    this.worker = worker;
    this.#turn = turn;
    this.#heartbeat = setInterval(() => this.#renew().catch(() => {}), HEARTBEAT_INTERVAL_MS);
    if (turn.isStopRequested) this.requestStop();
  }

  /** The turn as of the last write. */
  get turn(): Turn {
    return this.#turn;
  }

  /** Aborts with `LeaseLostError`. */
  get lost(): AbortSignal {
    return this.#lostController.signal;
  }

  /** Aborts once this worker knows of the turn's `isStopRequested`. */
  get stopRequested(): AbortSignal {
    return this.#stopController.signal;
  }

  /** Call only after `isStopRequested` has been stored. */
  requestStop(): void {
    this.#stopController.abort();
  }

  /** Commits the change if this worker still owns the turn. Extends the lease unless the change has its own `head`. */
  async write(createChange: (turn: Turn) => Partial<Change>): Promise<void> {
    const { conversation, worker } = this;
    const transition = (): Change => {
      const turn = conversation.getRecentTurn(this.#turn.seq);
      const { head } = conversation;
      if (!turn || head.lease?.owner !== worker.id || head.settledSeq >= turn.seq) {
        this.#lostController.abort(new LeaseLostError("lease-lost", "this worker no longer owns the turn"));
      }
      this.lost.throwIfAborted();
      const change = { head: withLease(head, worker, Date.now()), ...createChange(turn ?? this.#turn) };
      return turn && hasErasedAnswer(turn) ? withoutErasedOutput(change, turn) : change;
    };
    try {
      await retryTransient(() => conversation.update(transition));
    } catch (cause) {
      if (cause instanceof StoreError && cause.code === "too-large") throw cause;
      this.#lostController.abort(new LeaseLostError("lease-lost", "the lease could not be renewed", { cause }));
      throw this.lost.reason;
    } finally {
      this.#turn = conversation.getRecentTurn(this.#turn.seq) ?? this.#turn;
      if (this.#turn.isStopRequested) this.requestStop();
    }
  }

  /** Resolves when no other worker can own the turn: immediately, unless this process has stalled. */
  async confirm(): Promise<void> {
    this.lost.throwIfAborted();
    // A renewal can be committed before a stall and acknowledged after it, so its result is checked again.
    while (!this.#isValid()) await this.#renew();
  }

  /** Stops the heartbeat and makes the last write, whose `head` gives up the lease. */
  release(createChange: (turn: Turn) => Change): Promise<void> {
    this[Symbol.dispose]();
    return this.write(createChange);
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    clearInterval(this.#heartbeat);
  }

  #isValid(): boolean {
    const { head } = this.conversation;
    return head.lease?.owner === this.worker.id && getLeaseRemainingMs(head, Date.now()) >= MAX_CLOCK_SKEW_MS;
  }

  #renew(): Promise<void> {
    this.#renewal ??= this.write(() => ({})).finally(() => {
      this.#renewal = undefined;
      // A heartbeat that was queued behind `release` fails without anything being lost.
      if (this.lost.aborted && !this.#isDisposed) log.warn("lease.lost", { reference: this.#turn.traceId });
    });
    return this.#renewal;
  }
}
