// The Queue Storage calls of a listener, with the app's retries and error mapping.
import type { DequeuedMessageItem } from "@azure/storage-queue";
import { SECOND } from "../../shared/lib/time.ts";
import { normalizeConnectionString } from "../../shared/storage/account.ts";
import { createQueueResource, INFINITE_TTL, toVisibilityTimeout } from "../../shared/storage/queues.ts";

export type QueueMessage = DequeuedMessageItem;

export interface QueueClient {
  receiveMessages(maxCount: number, visibilityTimeoutMs: number): Promise<QueueMessage[]>;
  /** Updates `message.popReceipt`, which the service replaces with each change. */
  setVisibilityTimeout(message: QueueMessage, visibilityTimeoutMs: number): Promise<void>;
  deleteMessage(message: QueueMessage): Promise<void>;
  sendMessage(text: string): Promise<void>;
}

/** Long, because a receive that times out after the service has applied it leaves its messages invisible. */
const REQUEST_TIMEOUT_MS = 30 * SECOND;

/** Creates the queue if it is missing. Updating or deleting a message that no longer exists is not an error. */
export function createQueueClient(connectionString: string, name: string): QueueClient {
  const account = { connectionString: normalizeConnectionString(connectionString) };
  const { execute } = createQueueResource(account, name, REQUEST_TIMEOUT_MS);
  const ignoreError = (): undefined => undefined;
  return {
    async receiveMessages(maxCount, visibilityTimeoutMs) {
      const options = { numberOfMessages: maxCount, visibilityTimeout: toVisibilityTimeout(visibilityTimeoutMs) };
      return (await execute((client) => client.receiveMessages(options))).receivedMessageItems;
    },
    async setVisibilityTimeout(message, visibilityTimeoutMs) {
      const { messageId, popReceipt } = message;
      const seconds = toVisibilityTimeout(visibilityTimeoutMs);
      const response = await execute(
        (client) => client.updateMessage(messageId, popReceipt, undefined, seconds),
        ignoreError,
      );
      message.popReceipt = response?.popReceipt ?? popReceipt;
    },
    async deleteMessage({ messageId, popReceipt }) {
      await execute((client) => client.deleteMessage(messageId, popReceipt), ignoreError);
    },
    async sendMessage(text) {
      await execute((client) => client.sendMessage(text, { messageTimeToLive: INFINITE_TTL }));
    },
  };
}
