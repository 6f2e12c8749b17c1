import { findMessageSequence, findMessageTurn } from "../../conversation/requests.ts";
import type { Store, UsageStore, UserStore } from "../../conversation/store.ts";
import { hasErasedAnswer } from "../../domain/erased-content.ts";
import type { Caller } from "../../domain/inbound.ts";
import { getConversationKey, getUserKey, listUserKeys } from "../../domain/keys.ts";
import { LIMITS } from "../../domain/limits.ts";
import type { TurnPointer } from "../../domain/turn.ts";
import { truncateText } from "../../lib/text.ts";
import type { Inbox } from "./inbox.ts";

interface Dependencies {
  store: Store;
  userStore: Pick<UserStore, "addConversation">;
  usageStore: Pick<UsageStore, "saveRating" | "getRating">;
}

export function createRatingIntake({
  store,
  userStore,
  usageStore,
}: Dependencies): Pick<Inbox, "rateAnswer" | "getRatingComment"> {
  async function findRatableTurn({ address, user }: Caller, messageId: string): Promise<TurnPointer | undefined> {
    const key = getConversationKey(address);
    const seq = await findMessageSequence(store, key, messageId);
    const turn = seq === undefined ? undefined : await store.get(key, { kind: "turn", seq });
    if (!turn || hasErasedAnswer(turn)) return undefined;
    // Release 0.1.0 did not mark the answer to a clarification when its message was deleted.
    if ((await findMessageTurn(store, key, turn))?.revision?.isDeleted) return undefined;
    // A rating discloses the exchange to the operator, so only its sender may rate a private one.
    return turn.address.isPrivate && turn.user.id !== user.id ? undefined : { key, seq: turn.seq };
  }

  const loadComment = async (turn: TurnPointer, { user }: Caller): Promise<string> =>
    (await usageStore.getRating(turn, getUserKey(user)))?.comment ?? "";

  return {
    async getRatingComment(caller, messageId) {
      const turn = await findRatableTurn(caller, messageId);
      return turn && loadComment(turn, caller);
    },
    async rateAnswer(caller, { messageId, reaction, comment }) {
      const turn = await findRatableTurn(caller, messageId);
      if (!turn) return "gone";
      const [userKey, alias] = listUserKeys(caller.user);
      await userStore.addConversation(userKey, turn.key, alias);
      await usageStore.saveRating({
        ...turn,
        userKey,
        reaction,
        comment: truncateText(comment ?? (await loadComment(turn, caller)), LIMITS.commentCharacters),
        at: Date.now(),
      });
      return "saved";
    },
  };
}
