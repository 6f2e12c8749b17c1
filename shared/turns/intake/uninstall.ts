// Handles the removal of the app from a conversation. Nothing is sent, since the bot can no longer write there.
import { Conversation } from "../../conversation/conversation.ts";
import { eraseTurns, getSequenceRange } from "../../conversation/erasure.ts";
import { runOnce } from "../../conversation/idempotency.ts";
import type { Queues, Store, UserStore } from "../../conversation/store.ts";
import { type Caller, WELCOME_EVENT_ID } from "../../domain/inbound.ts";
import { getConversationKey, getEventRecordId, getUserKey, listUserKeys } from "../../domain/keys.ts";
import { EMPTY_SUMMARY } from "../../domain/transitions.ts";
import type { Inbox } from "./inbox.ts";

interface Dependencies {
  store: Store;
  queues: Pick<Queues, "holdThreatReports">;
  userStore: Pick<UserStore, "getState" | "revokeGrant">;
}

const WELCOME_RECORD = { kind: "deduplication", id: getEventRecordId(WELCOME_EVENT_ID) } as const;

export function createUninstaller({ store, queues, userStore }: Dependencies): Inbox["uninstall"] {
  /** Returns the last turn accepted by `removedAt`, or 0, and whether a later installation has added turns. */
  async function findBoundary(key: string, removedAt: number): Promise<{ lastSeq: number; isReinstalled: boolean }> {
    let firstLaterSeq: number | undefined;
    for await (const { seq, acceptedAt } of store.scanTurns(key, { kind: "all" })) {
      if (acceptedAt <= removedAt) {
        if (firstLaterSeq) return { lastSeq: firstLaterSeq - 1, isReinstalled: true };
        break;
      }
      firstLaterSeq = seq;
    }
    if (firstLaterSeq) return { lastSeq: 0, isReinstalled: true };
    const head = await store.get(key, { kind: "head" });
    return { lastSeq: (head?.nextSeq ?? 1) - 1, isReinstalled: false };
  }

  /** Excludes the turns up to `lastSeq` from the history. With `resetsWelcome`, the next installation is welcomed. */
  async function resetConversation(key: string, lastSeq: number, resetsWelcome: boolean): Promise<void> {
    const conversation = await Conversation.load(store, key);
    await conversation.update(async () => {
      const { head, summary } = conversation;
      const resetSeq = Math.max(lastSeq, summary.resetSeq);
      return {
        head,
        put: [{ ...EMPTY_SUMMARY, resetSeq, lastSeq: resetSeq, revision: summary.revision + 1 }],
        remove: resetsWelcome && (await store.get(key, WELCOME_RECORD)) ? [WELCOME_RECORD] : [],
      };
    });
  }

  async function uninstall({ address, user }: Caller, removedAt: number): Promise<void> {
    const key = getConversationKey(address);
    const { lastSeq, isReinstalled } = await findBoundary(key, removedAt);
    if (isReinstalled && !lastSeq) return;
    await resetConversation(key, lastSeq, !isReinstalled);
    // Any member can remove the app from a group, and must not thereby erase the other members' data.
    if (address.scope !== "personal") return;
    const userKeys = listUserKeys(user);
    await queues.holdThreatReports(key, store.scanTurns(key, { kind: "sent-by", userKeys, lastSeq }));
    await eraseTurns(store, key, getSequenceRange(lastSeq));
    const userKey = getUserKey(user);
    for (const { toolId } of (await userStore.getState(userKey)).grants) await userStore.revokeGrant(userKey, toolId);
  }

  return async (event, removedAt) => void (await runOnce(store, event, () => uninstall(event, removedAt)));
}
