// Short messages outside a turn, such as refusals. One that Teams cannot take at once is retried from the `wake` queue.
import * as z from "zod";
import { addressSchema } from "../conversation/address-schema.ts";
import type { Queues } from "../conversation/store.ts";
import type { Caller } from "../domain/inbound.ts";
import { log } from "../lib/log.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import { withTimeout } from "../lib/timeout.ts";
import { getRetryDelayMs, MAX_DELIVERY_AGE_MS } from "../turns/delivery/deliver.ts";
import type { Connector } from "./connector.ts";
import { isConnectorError } from "./connector-errors.ts";
import { createTextMessage } from "./outgoing-activity.ts";

/** How long the caller, which may hold an HTTP request open, waits. */
const MAX_WAIT_MS = 5 * SECOND;
/** How long a throttled notice waits in memory: at first, in a queue invocation, and if the queue is unavailable. */
const MAX_THROTTLED_MS = { initial: 3 * SECOND, dequeued: 10 * SECOND, unqueued: 10 * MINUTE };

const queueMessageSchema = z.object({
  notice: z.object({
    address: addressSchema,
    userId: z.string(),
    text: z.string(),
    createdAt: z.number(),
  }),
});

type Notice = z.infer<typeof queueMessageSchema>["notice"];

export interface Notices {
  /** Never rejects. */
  sendNotice(recipient: Caller, text: string): Promise<void>;
  /** Retries the notice in a `wake` queue message. Resolves to false if `message` is of another kind. */
  resumeNotice(message: unknown): Promise<boolean>;
}

/** Without `enqueueNotice`, a notice is retried only in memory. */
export function createNotices(connector: Connector, enqueueNotice: Queues["enqueueNotice"] | undefined): Notices {
  const logLoss = (error: unknown): void => log.warn("teams.notice_lost", { error });

  async function postNotice({ address, userId, text }: Notice, maxThrottledMs: number): Promise<void> {
    const recipient = { address, user: { id: userId, name: "" } };
    await connector.postActivity(recipient, createTextMessage(text), { maxAttempts: 3, maxThrottledMs });
  }

  /** Rejects only if `enqueueNotice` does. */
  async function postOrEnqueue(notice: Notice, maxThrottledMs: number): Promise<void> {
    try {
      await postNotice(notice, maxThrottledMs);
    } catch (error) {
      const ageMs = Date.now() - notice.createdAt;
      if (!enqueueNotice || !isConnectorError(error, "unavailable") || ageMs > MAX_DELIVERY_AGE_MS)
        return logLoss(error);
      await enqueueNotice({ notice }, getRetryDelayMs(ageMs, connector.getRetryAfterMs(notice)));
    }
  }

  return {
    async sendNotice({ address, user }, text) {
      const notice = { address, userId: user.id, text, createdAt: Date.now() };
      const retryInMemory = (): Promise<void> => postNotice(notice, MAX_THROTTLED_MS.unqueued).catch(logLoss);
      await withTimeout(
        MAX_WAIT_MS,
        enqueueNotice ? postOrEnqueue(notice, MAX_THROTTLED_MS.initial).catch(retryInMemory) : retryInMemory(),
      );
    },
    async resumeNotice(message) {
      const parsed = queueMessageSchema.safeParse(message);
      if (parsed.success) await postOrEnqueue(parsed.data.notice, MAX_THROTTLED_MS.dequeued);
      return parsed.success;
    },
  };
}
