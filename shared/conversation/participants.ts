import type { User } from "../domain/inbound.ts";
import { getUserKey, getUserKeyById } from "../domain/keys.ts";
import type { Conversation } from "./conversation.ts";
import type { UserStore } from "./store.ts";

/** Lets export and erasure find the turns of `user` in `conversation`. No turn settles before this has succeeded. */
export async function indexParticipant(userStore: UserStore, conversation: Conversation, user: User): Promise<void> {
  const isIndexed = conversation.turns.some((turn) => turn.state === "settled" && turn.user.id === user.id);
  if (!isIndexed) await userStore.addConversation(getUserKey(user), conversation.key, getUserKeyById(user.id));
}
