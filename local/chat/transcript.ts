// The page's state. It is kept on the server, so a reload, a second tab or the next run displays the same messages.
import { type Cache, createCache } from "../../shared/lib/cache.ts";
import type { ChatDatabase, Collection } from "./database.ts";
import type { ChatMessage, PageConfig, PageEvent, TurnTrace } from "./protocol.ts";

export const MAX_TRANSCRIPT_ITEMS = 1000;
/** Span timestamps and `Date.now()` are rounded differently. */
const CLOCK_TOLERANCE_MS = 2;

/** Reads use `peek` and updates mutate the cached object, so both caches stay in insertion order. */
export class Transcript {
  readonly #messages = createCache<string, ChatMessage>({ max: MAX_TRANSCRIPT_ITEMS });
  readonly #turns = createCache<string, TurnTrace>({ max: MAX_TRANSCRIPT_ITEMS });
  readonly #listeners = new Set<(event: PageEvent) => void>();
  readonly #config: PageConfig;
  readonly #storedMessages: Collection<ChatMessage>;
  readonly #storedTurns: Collection<TurnTrace>;

  constructor(config: PageConfig, database: ChatDatabase) {
    this.#config = config;
    this.#storedMessages = database.openCollection("messages", MAX_TRANSCRIPT_ITEMS);
    this.#storedTurns = database.openCollection("turns", MAX_TRANSCRIPT_ITEMS);
    for (const message of this.#storedMessages.values()) this.#messages.set(message.id, message);
    for (const turn of this.#storedTurns.values()) this.#turns.set(turn.id, turn);
  }

  /** Calls `listener` with a snapshot, then with each change. Returns the function that unsubscribes it. */
  subscribe(listener: (event: PageEvent) => void): () => void {
    listener({
      type: "snapshot",
      config: this.#config,
      messages: [...this.#messages.values()].reverse(),
      turns: [...this.#turns.values()].reverse(),
    });
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  getMessage(messageId: string): ChatMessage | undefined {
    return this.#messages.peek(messageId);
  }

  /** Returns the latest turn for `messageId` that had started by `timestamp`. */
  findTurn(messageId: string | undefined, timestamp: number): TurnTrace | undefined {
    return this.#turns
      .values()
      .find((turn) => turn.messageId === messageId && turn.startedAt <= timestamp + CLOCK_TOLERANCE_MS);
  }

  upsertMessage(message: ChatMessage): void {
    const merged = upsertItem(this.#messages, message);
    this.#storedMessages.set(merged.id, merged);
    this.#emit({ type: "message", message: merged });
  }

  removeMessage(messageId: string): void {
    this.#messages.delete(messageId);
    this.#storedMessages.delete(messageId);
    this.#emit({ type: "message-removed", messageId });
  }

  upsertTurn(turn: TurnTrace): void {
    const merged = upsertItem(this.#turns, turn);
    this.#storedTurns.set(merged.id, merged);
    this.#emit({ type: "turn", turn: merged });
  }

  #emit(event: PageEvent): void {
    for (const listener of this.#listeners) listener(event);
  }
}

function upsertItem<Item extends { id: string }>(cache: Cache<string, Item>, item: Item): Item {
  const existing = cache.peek(item.id);
  if (existing) return Object.assign(existing, item);
  cache.set(item.id, item);
  return item;
}
