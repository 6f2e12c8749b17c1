// Maps a thread of a personal chat to that chat, so that they share one history and one erasure.
import type { InboundEvent } from "../domain/inbound.ts";
import type { Activity } from "./activity.ts";
import type { Roster } from "./roster.ts";

/** The form of a personal chat's `conversation.id`, under which its history is stored. */
const PERSONAL_CHAT_ID = /^a:/;

/**
 * Returns the `conversation.id` of the main chat. Microsoft documents neither the form of a thread's id, nor that
 * `channelData.chat.id` equals the main chat's id, so each is used only if it has the known form.
 */
async function findChatId(activity: Activity, event: InboundEvent, roster: Roster): Promise<string> {
  const { conversationId, activityId } = event.address;
  const { chat, replyChain } = activity.channelData ?? {};
  if (chat?.id && PERSONAL_CHAT_ID.test(chat.id)) return chat.id;
  const [parentId = conversationId, rootId] = conversationId.split(";messageid=");
  if (rootId) return parentId;
  const messageId = activity.type === "invoke" ? activity.replyToId : activityId;
  if (!chat?.id || !replyChain?.id || replyChain.id === messageId) return conversationId;
  return (await roster.getPersonalChatId(event)) ?? chat.id;
}

/** Sets `address.chatId` if `event` is in a thread of a personal chat. Replies still go to the thread. */
export async function resolveThread(activity: Activity, event: InboundEvent, roster: Roster): Promise<InboundEvent> {
  const { address } = event;
  if (address.scope !== "personal") return event;
  const chatId = await findChatId(activity, event, roster);
  return chatId === address.conversationId ? event : { ...event, address: { ...address, chatId } };
}
