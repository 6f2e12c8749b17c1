// The host's queue trigger: polling with backoff, visibility renewal, retries and the poison queue.
import { log } from "../../shared/lib/log.ts";
import { type RetryOptions, retry } from "../../shared/lib/retry.ts";
import { SECOND } from "../../shared/lib/time.ts";
import type { QueueConfig } from "./host-config.ts";
import { createQueueClient, type QueueMessage } from "./queue-client.ts";
import type { AppFunction } from "./worker.ts";

export interface Listener {
  /** Stops polling, and resolves when the messages in flight have been processed. */
  drain(): Promise<void>;
  /** Makes the unfinished messages visible, so that the next start does not wait for their visibility timeout. */
  release(): Promise<void>;
}

const MIN_POLLING_INTERVAL_MS = 100;
/** A poison queue is nearly always empty and no user waits for it, so it is polled less often. */
const POISON_INTERVAL_FACTOR = 10;

/** Outlasts a short outage, because a message that is not updated stays invisible for minutes. */
const UPDATE_RETRY_OPTIONS: RetryOptions = {
  isRetryable: () => true,
  initialDelayMs: SECOND,
  maxDelayMs: SECOND,
  maxAttempts: 20,
};

export function startQueueListener(appFunction: AppFunction, connectionString: string, config: QueueConfig): Listener {
  const { batchSize, newBatchThreshold, maxDequeueCount, retryDelayMs, visibilityTimeoutMs } = config;
  const name = appFunction.trigger.queueName ?? "";
  const isPoisonQueue = name.endsWith("-poison");
  const queue = createQueueClient(connectionString, name);
  const poisonQueue = createQueueClient(connectionString, `${name}-poison`);
  const maxIntervalMs = config.maxPollingIntervalMs * (isPoisonQueue ? POISON_INTERVAL_FACTOR : 1);
  const inFlight = new Map<QueueMessage, Promise<void>>();
  let isDraining = false;
  let cancelWait = (): void => {};

  const retryUpdate = (operation: () => Promise<void>): Promise<void> =>
    retry(operation, UPDATE_RETRY_OPTIONS).catch((error) => log.warn("queue.unsettled", { queue: name, error }));

  const hideMessage = (message: QueueMessage, durationMs: number): Promise<void> =>
    retryUpdate(() => queue.setVisibilityTimeout(message, durationMs));

  /** Keeps `message` invisible while the function runs. Returns whether the function succeeded. */
  async function invokeFunction(message: QueueMessage): Promise<boolean> {
    const { messageId, messageText, dequeueCount } = message;
    let renewal: Promise<void> | undefined;
    const renewalTimer = setInterval(() => {
      renewal = hideMessage(message, visibilityTimeoutMs);
    }, visibilityTimeoutMs / 2);
    try {
      const metadata = { Id: { string: messageId }, DequeueCount: { int: dequeueCount } };
      await appFunction.invoke({ string: Buffer.from(messageText, "base64").toString() }, metadata);
      return true;
    } catch (error) {
      log.error("function.failed", { function: appFunction.name, dequeueCount, error });
      return false;
    } finally {
      clearInterval(renewalTimer);
      await renewal;
    }
  }

  async function processMessage(message: QueueMessage): Promise<void> {
    const canInvoke = isPoisonQueue || message.dequeueCount <= maxDequeueCount;
    if (canInvoke && (await invokeFunction(message))) return retryUpdate(() => queue.deleteMessage(message));
    if (message.dequeueCount < maxDequeueCount) return hideMessage(message, retryDelayMs);
    // A poison queue has no poison queue: its message is retried after each visibility timeout.
    if (isPoisonQueue) return hideMessage(message, visibilityTimeoutMs);
    log.error("queue.poisoned", { queue: name, id: message.messageId });
    return retryUpdate(() => poisonQueue.sendMessage(message.messageText).then(() => queue.deleteMessage(message)));
  }

  /** Ends at a multiple of `intervalMs`, so that all idle listeners poll in the same wake-up of the process. */
  function waitForNextPoll(intervalMs: number): Promise<void> {
    return new Promise((resolve) => {
      cancelWait = resolve;
      setTimeout(resolve, isDraining ? 0 : intervalMs - (Date.now() % intervalMs) + 1);
    });
  }

  async function pollQueue(): Promise<void> {
    let intervalMs = MIN_POLLING_INTERVAL_MS;
    let isReachable = true;
    while (!isDraining) {
      let batch: QueueMessage[] = [];
      try {
        if (inFlight.size <= newBatchThreshold) batch = await queue.receiveMessages(batchSize, visibilityTimeoutMs);
        isReachable = true;
      } catch (error) {
        if (isReachable) log.warn("queue.unreachable", { queue: name, error });
        isReachable = false;
      }
      for (const message of batch) {
        const processing = processMessage(message).finally(() => inFlight.delete(message));
        inFlight.set(message, processing);
      }
      if (batch.length === batchSize) continue;
      intervalMs = batch.length ? MIN_POLLING_INTERVAL_MS : Math.min(maxIntervalMs, intervalMs * 2);
      await waitForNextPoll(intervalMs);
    }
  }

  const polling = pollQueue();
  return {
    async drain() {
      isDraining = true;
      cancelWait();
      await polling;
      await Promise.all(inFlight.values());
    },
    async release() {
      await Promise.allSettled(inFlight.keys().map((message) => queue.setVisibilityTimeout(message, 0)));
    },
  };
}
