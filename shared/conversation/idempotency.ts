import { randomUUID } from "node:crypto";
import type { InboundEvent } from "../domain/inbound.ts";
import { getConversationKey, getEventRecordId } from "../domain/keys.ts";
import type { DeduplicationRecord } from "../domain/records.ts";
import { DAY, SECOND } from "../lib/time.ts";
import { Conversation } from "./conversation.ts";
import type { Store } from "./store.ts";

/** If the instance crashes during the operation, the event can be processed again after this. */
const LOCK_DURATION_MS = 30 * SECOND;

/** Runs `operation` unless it has succeeded in the last day, or is running, for `event` on any instance. */
export async function runOnce(
  store: Store,
  event: InboundEvent,
  operation: () => Promise<void>,
): Promise<"done" | "duplicate"> {
  const conversation = await Conversation.load(store, getConversationKey(event.address));
  const lock: DeduplicationRecord = {
    kind: "deduplication",
    id: getEventRecordId(event.eventId),
    writerId: randomUUID(),
  };

  /** Returns false if another writer holds the lock. A negative `durationMs` releases it. */
  async function setLock(durationMs: number): Promise<boolean> {
    let isTaken = false;
    await conversation.update(async () => {
      const stored = await store.get(conversation.key, lock);
      isTaken =
        stored !== undefined && stored.writerId !== lock.writerId && (stored.expiresAt ?? Infinity) > Date.now();
      return isTaken ? undefined : { head: conversation.head, put: [{ ...lock, expiresAt: Date.now() + durationMs }] };
    });
    return !isTaken;
  }

  if (!(await setLock(LOCK_DURATION_MS))) return "duplicate";
  try {
    await operation();
  } catch (error) {
    await setLock(-LOCK_DURATION_MS);
    throw error;
  }
  await setLock(DAY);
  return "done";
}
