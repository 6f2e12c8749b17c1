// Indicates the messages that arrived outside the viewport: in the open room by a button, in other rooms by a count.
import { type ChatMessage, isVisibleTo } from "../protocol.ts";
import { getElement } from "./dom.ts";
import type { Session } from "./session.ts";

export interface UnreadIndicator {
  /** Call it after `message` has been rendered. A message is unread until its end has been in the viewport. */
  addMessage(message: ChatMessage): void;
  update(): void;
}

/** The container is `column-reverse`, so offset 0 is the bottom, and the view stays there as text is appended. */
export function scrollToBottom(): void {
  getElement("scroll-container").scrollTop = 0;
}

export function createUnreadIndicator(
  getSession: () => Session,
  messages: ReadonlyMap<string, ChatMessage>,
): UnreadIndicator {
  const container = getElement("scroll-container");
  const button = getElement("new-messages");
  const unreadIds = new Set<string>();

  function update(): void {
    const { member, room } = getSession();
    const viewportBottom = container.getBoundingClientRect().bottom;
    for (const id of unreadIds) {
      const bottom = document.getElementById(`message-${id}`)?.getBoundingClientRect().bottom;
      if (!messages.has(id) || (bottom !== undefined && bottom <= viewportBottom + 1)) unreadIds.delete(id);
    }
    const countUnread = (roomId: string): number =>
      [...unreadIds].filter((id) => isVisibleTo(messages.get(id) as ChatMessage, member.id, roomId)).length;

    const count = countUnread(room.id);
    button.hidden = !count;
    button.textContent = count === 1 ? "1 new message" : `${count} new messages`;
    for (const roomButton of getElement("rooms").querySelectorAll<HTMLElement>("[data-room-id]")) {
      const { roomId = "" } = roomButton.dataset;
      const roomCount = roomId === room.id ? 0 : countUnread(roomId);
      roomButton.dataset.unreadCount = roomCount ? String(roomCount) : "";
      roomButton.ariaDescription = roomCount ? `${roomCount} unread` : null;
    }
  }

  container.onscroll = () => unreadIds.size && update();
  button.onclick = () => {
    scrollToBottom();
    getElement("text-input").focus();
  };
  return {
    update,
    addMessage({ id, senderId }) {
      if (senderId !== getSession().member.id) unreadIds.add(id);
      update();
    },
  };
}
