// `/stop` is not a turn, so it does not wait behind one. It sets a flag on the sender's oldest unfinished turn.
// The commit changes the head's ETag, so the turn's worker reads the flag at its next write: at the latest, a heartbeat.
import { Conversation } from "../../conversation/conversation.ts";
import type { Lease } from "../../conversation/lease.ts";
import type { Store } from "../../conversation/store.ts";
import { getConversationKey, getEventRecordId } from "../../domain/keys.ts";
import type { DeduplicationRecord } from "../../domain/records.ts";
import { isAgentTurn } from "../../domain/request.ts";
import type { Turn } from "../../domain/turn.ts";
import { DAY } from "../../lib/time.ts";
import { wording } from "../../wording.ts";
import type { ReplyService } from "../delivery/reply.ts";
import type { Inbox } from "./inbox.ts";

interface Dependencies {
  store: Store;
  replyService: Pick<ReplyService, "sendNotice">;
  /** The leases of the turns that this instance is executing. These turns stop without waiting for a heartbeat. */
  activeLeases: ReadonlySet<Lease>;
}

export function createStopIntake({ store, replyService, activeLeases }: Dependencies): Inbox["stopTurn"] {
  return async (event) => {
    const conversation = await Conversation.load(store, getConversationKey(event.address));
    const id = getEventRecordId(event.eventId);
    const record: DeduplicationRecord = { kind: "deduplication", id, expiresAt: Date.now() + DAY };
    let isDuplicate = false;
    let stoppedTurn: Turn | undefined;
    await conversation.update(async () => {
      // A redelivered `/stop` must not stop the sender's next turn.
      isDuplicate = Boolean(await store.get(conversation.key, record));
      if (isDuplicate) return undefined;
      const { head, turns } = conversation;
      stoppedTurn = turns.find(
        (turn) =>
          turn.seq > head.settledSeq &&
          turn.user.id === event.user.id &&
          isAgentTurn(turn) &&
          !turn.result &&
          !turn.isStopRequested,
      );
      return { head, put: stoppedTurn ? [{ ...stoppedTurn, isStopRequested: true }] : [], insert: [record] };
    });
    for (const lease of activeLeases) {
      const { key } = lease.conversation;
      if (key === conversation.key && conversation.getRecentTurn(lease.turn.seq)?.isStopRequested) lease.requestStop();
    }
    if (!stoppedTurn && !isDuplicate) await replyService.sendNotice(event, wording.nothingToStop);
  };
}
