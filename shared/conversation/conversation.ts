import type { Change, ConversationSummary, Head } from "../domain/records.ts";
import { EMPTY_SUMMARY } from "../domain/transitions.ts";
import type { Turn } from "../domain/turn.ts";
import { retry } from "../lib/retry.ts";
import { type Snapshot, type Store, StoreError } from "./store.ts";

/** The number of turns in a snapshot. It covers every pending turn and every turn that is not yet summarized. */
export const WINDOW_SIZE = 40;

const INITIAL_HEAD: Head = { kind: "head", nextSeq: 1, settledSeq: 0 };

const CONFLICT_RETRY = {
  maxAttempts: 13,
  initialDelayMs: 10,
  maxDelayMs: 400,
  isRetryable: (error: unknown): boolean =>
    error instanceof StoreError && (error.code === "conflict" || error.code === "exists"),
};

/**
 * Computes a change from the conversation's current snapshot, or undefined to write nothing. It runs again after each
 * conflict, and must be idempotent: a write whose response was lost also appears as a conflict.
 */
export type Transition = () => Change | undefined | Promise<Change | undefined>;

/** One worker's snapshot of a conversation. Every write carries the head's ETag, so a stale snapshot cannot commit. */
export class Conversation {
  readonly key: string;
  readonly store: Store;
  #snapshot: Snapshot;
  #isStale = false;
  #lastUpdate: Promise<unknown> = Promise.resolve();

  private constructor(store: Store, key: string, snapshot: Snapshot) {
    this.store = store;
    this.key = key;
    this.#snapshot = snapshot;
  }

  static async load(store: Store, key: string): Promise<Conversation> {
    return new Conversation(store, key, await store.load(key, WINDOW_SIZE));
  }

  /** Returns a copy for another worker. */
  clone(): Conversation {
    const copy = new Conversation(this.store, this.key, this.#snapshot);
    copy.#isStale = this.#isStale;
    return copy;
  }

  get head(): Head {
    return this.#snapshot.head ?? INITIAL_HEAD;
  }

  get summary(): ConversationSummary {
    return this.#snapshot.summary ?? EMPTY_SUMMARY;
  }

  /** The newest `WINDOW_SIZE` turns, in ascending order. */
  get turns(): readonly Turn[] {
    return this.#snapshot.turns;
  }

  /** Looks only in `turns`. */
  getRecentTurn(seq: number): Turn | undefined {
    return this.turns.findLast((turn) => turn.seq === seq);
  }

  /** Reads storage if the turn is not in `turns`. */
  async findTurn(seq: number): Promise<Turn | undefined> {
    return this.getRecentTurn(seq) ?? this.store.get(this.key, { kind: "turn", seq });
  }

  /** Commits the result of `transition`, reloading the snapshot after each conflict. Calls run sequentially. */
  update(transition: Transition): Promise<void> {
    const update = this.#lastUpdate.then(() => retry(() => this.#commit(transition), CONFLICT_RETRY));
    this.#lastUpdate = update.catch(() => {});
    return update;
  }

  async #commit(transition: Transition): Promise<void> {
    if (this.#isStale) this.#snapshot = await this.store.load(this.key, WINDOW_SIZE);
    this.#isStale = false;
    const change = await transition();
    if (!change) return;
    this.#isStale = true;
    this.#applyChange(change, await this.store.commit(this.key, this.#snapshot.etag, change));
    this.#isStale = false;
  }

  #applyChange({ head, put = [], insert = [] }: Change, etag: string): void {
    const records = [...put, ...insert];
    const writtenTurns = records.filter((record) => record.kind === "turn");
    const turnsBySeq = new Map([...this.turns, ...writtenTurns].map((turn) => [turn.seq, turn]));
    this.#snapshot = {
      head,
      etag,
      summary: records.find((record) => record.kind === "summary") ?? this.#snapshot.summary,
      turns: [...turnsBySeq.values()].sort((a, b) => a.seq - b.seq).slice(-WINDOW_SIZE),
    };
  }
}
