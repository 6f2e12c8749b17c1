// Applies the deletion of a message. It starts no turn.
import { Conversation } from "../../conversation/conversation.ts";
import { type DeletionPorts, eraseMessage } from "../../conversation/erasure.ts";
import { findMessageSequence, loadRequest } from "../../conversation/requests.ts";
import { getConversationKey } from "../../domain/keys.ts";
import type { Turn } from "../../domain/turn.ts";
import type { ReplyService } from "../delivery/reply.ts";
import { closeWithdrawnCard } from "../delivery/withdraw-card.ts";
import type { Inbox } from "./inbox.ts";

type Dependencies = DeletionPorts & { replyService: Pick<ReplyService, "withdrawCard"> };

export function createMessageDeleter(dependencies: Dependencies): Inbox["editMessage"] {
  const { store, replyService } = dependencies;

  /** Returns the last turn of the request of `messageId`, if it ended in a question. */
  async function findAskingTurn(key: string, messageId: string): Promise<Turn | undefined> {
    const seq = await findMessageSequence(store, key, messageId);
    const turn = seq === undefined ? undefined : await store.get(key, { kind: "turn", seq });
    if (turn?.result?.status !== "asked") return undefined;
    const lastTurn = (await loadRequest(await Conversation.load(store, key), turn)).turns.at(-1);
    return lastTurn?.result?.status === "asked" ? lastTurn : undefined;
  }

  return async (caller, { messageId, editedAt }) => {
    const key = getConversationKey(caller.address);
    // Read first, because the erasure removes the question.
    const askingTurn = await findAskingTurn(key, messageId);
    await eraseMessage(dependencies, caller, { messageId, deletedAt: editedAt });
    const erasedTurn = askingTurn && (await store.get(key, askingTurn));
    if (erasedTurn?.revision?.isDeleted) {
      await closeWithdrawnCard(replyService, { ...erasedTurn, result: askingTurn?.result });
    }
  };
}
