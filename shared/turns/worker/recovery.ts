// Handlers of the `wake` queue. Every accepted turn has a recovery message that renews itself until the turn is settled.
import * as z from "zod";
import { Conversation } from "../../conversation/conversation.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import { type Queues, type RecoveryMessage, type Store, StoreError } from "../../conversation/store.ts";
import type { Change } from "../../domain/records.ts";
import { countPendingTurns, getLeaseRemainingMs, RECOVERY_DELAY_MS, withClaim } from "../../domain/transitions.ts";
import { log } from "../../lib/log.ts";
import { MINUTE, SECOND } from "../../lib/time.ts";
import { createWorker, type ProcessTurns } from "./worker.ts";

const messageSchema = z.object({ key: z.string().regex(/^[0-9a-f]+$/), upTo: z.number().optional() });

/** How often a conversation with an unreadable row is tried again. */
const UNREADABLE_RETRY_DELAY_MS = MINUTE;

export interface RecoveryHandlers {
  handleRecoveryMessage(message: unknown): Promise<void>;
  /** Handles the poison queue, where the host moves a message after a long storage outage. */
  requeueRecoveryMessage(message: unknown): Promise<void>;
}

interface Dependencies {
  store: Store;
  queues: Pick<Queues, "enqueueRecovery">;
  processTurns: ProcessTurns;
}

function createQueueHandler(handle: (message: RecoveryMessage) => Promise<void>): (message: unknown) => Promise<void> {
  return async (message) => {
    const parsed = messageSchema.safeParse(message);
    // If the handler throws during a storage outage, the queue message stays invisible for 10 minutes.
    if (parsed.success) await retryTransient(() => handle(parsed.data));
    else log.error("wake.malformed");
  };
}

export function createRecoveryHandlers({ store, queues, processTurns }: Dependencies): RecoveryHandlers {
  async function recoverTurns({ key, upTo }: RecoveryMessage): Promise<void> {
    const head = await store.get(key, { kind: "head" });
    if (!head || !countPendingTurns(head)) return;
    const lastSeq = upTo ?? head.nextSeq - 1;
    if (head.settledSeq >= lastSeq) return;
    const leaseRemainingMs = getLeaseRemainingMs(head, Date.now());
    const conversation = leaseRemainingMs ? undefined : await Conversation.load(store, key);
    // The successor is enqueued before any work, because this message stays invisible for 10 minutes if the instance
    // dies. The jitter keeps one instance from dequeuing all of a turn's messages in one batch.
    const delayMs = leaseRemainingMs ? leaseRemainingMs + (1 + 3 * Math.random()) * SECOND : RECOVERY_DELAY_MS;
    await queues.enqueueRecovery({ key, upTo: lastSeq }, delayMs);
    if (!conversation) return;

    const worker = createWorker({ isQueueInvocation: true });
    const claimTurn = (): Change | undefined => {
      const { head, turns } = conversation;
      const isClaimable = countPendingTurns(head) && !getLeaseRemainingMs(head, Date.now());
      return isClaimable ? withClaim({ head }, turns, worker, Date.now()) : undefined;
    };
    // Retried with the same worker id. A new worker would wait for a claim whose response was lost, and waste an attempt.
    try {
      await retryTransient(() => conversation.update(claimTurn));
    } catch (error) {
      // A rejection would have this message redelivered, and each delivery would enqueue another successor.
      log.warn("turn.interrupted", { conversation: key, error });
      return;
    }
    await processTurns(conversation, worker);
  }

  /** After a rollback, a conversation keeps exactly its messages until a release that can read its rows is deployed. */
  async function recoverOrPostpone(message: RecoveryMessage): Promise<void> {
    try {
      await recoverTurns(message);
    } catch (error) {
      if (!(error instanceof StoreError && error.code === "unreadable")) throw error;
      log.error("turn.interrupted", { conversation: message.key, error });
      await queues.enqueueRecovery(message, UNREADABLE_RETRY_DELAY_MS);
    }
  }

  return {
    handleRecoveryMessage: createQueueHandler(recoverOrPostpone),
    requeueRecoveryMessage: createQueueHandler((message) => queues.enqueueRecovery(message, RECOVERY_DELAY_MS)),
  };
}
