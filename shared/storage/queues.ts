import type { QueueClient } from "@azure/storage-queue";
import { DAY, SECOND } from "../lib/time.ts";
import type { Account } from "./account.ts";
import { createResource, type Resource } from "./resource.ts";

export interface Queue {
  preload(): void;
  /** Sends `message` as JSON in base64, which the Functions host expects. It becomes visible after `delayMs`. */
  enqueue(message: object, delayMs: number): Promise<void>;
  /** Returns when the oldest message at the front of the queue was sent, or undefined if no message is visible. */
  peekOldestTime(): Promise<number | undefined>;
}

/** The `messageTimeToLive` of a message that never expires. */
export const INFINITE_TTL = -1;

const REQUEST_TIMEOUT_MS = 6 * SECOND;
const MAX_PEEKED_MESSAGES = 32;
/** The service rejects a visibility timeout of seven days or more. */
const MAX_DELAY_MS = 7 * DAY - SECOND;

/** Converts `delayMs` to whole seconds within the range that the service accepts. */
export const toVisibilityTimeout = (delayMs: number): number =>
  Math.ceil(Math.min(MAX_DELAY_MS, Math.max(0, delayMs)) / SECOND);

export function createQueueResource(account: Account, name: string, timeoutMs: number): Resource<QueueClient> {
  return createResource<QueueClient>({
    service: "queue",
    name,
    loadClient: async () => (await import("./sdk-queue.ts")).createQueueClient(account, name, timeoutMs),
    create: (client) => client.createIfNotExists(),
  });
}

export function createQueue(account: Account, name: string): Queue {
  const { preload, execute } = createQueueResource(account, name, REQUEST_TIMEOUT_MS);
  return {
    preload,
    async enqueue(message, delayMs) {
      const text = Buffer.from(JSON.stringify(message)).toString("base64");
      const options = { visibilityTimeout: toVisibilityTimeout(delayMs), messageTimeToLive: INFINITE_TTL };
      await execute((client) => client.sendMessage(text, options));
    },
    async peekOldestTime() {
      const response = await execute((client) => client.peekMessages({ numberOfMessages: MAX_PEEKED_MESSAGES }));
      const times = response.peekedMessageItems.map(({ insertedOn }) => insertedOn.getTime());
      return times.length ? Math.min(...times) : undefined;
    },
  };
}
