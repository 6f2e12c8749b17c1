import {
  BOT_ID,
  type ChatMessage,
  isVisibleTo,
  type PageConfig,
  type PageEvent,
  type Room,
  type TurnTrace,
  type Visibility,
} from "../protocol.ts";
import { createComposer } from "./composer.ts";
import { createButton, createElement, createIcon, getElement, ignoreRepeatedClicks } from "./dom.ts";
import { renderMessage, renderSuggestedActions } from "./message.ts";
import { renderTurn } from "./panel.ts";
import { postAction, type Session } from "./session.ts";
import { createUnreadIndicator, scrollToBottom } from "./unread.ts";

const messages = new Map<string, ChatMessage>();
const turns = new Map<string, TurnTrace>();
let session: Session;
const composer = createComposer(() => session);
const unreadIndicator = createUnreadIndicator(() => session, messages);

const isVisible = (item: Visibility): boolean => isVisibleTo(item, session.member.id, session.room.id);

/** Replaces the element that has the same id, or else calls `insert`. Its siblings keep their focus and scroll position. */
function upsertElement(element: HTMLElement, insert: (element: HTMLElement) => void): void {
  const previous = document.getElementById(element.id);
  const hadFocus = previous?.contains(document.activeElement);
  if (previous) previous.replaceWith(element);
  else insert(element);
  if (previous?.querySelector("details[open]")) element.querySelector("details")?.setAttribute("open", "");
  if (hadFocus) getElement("text-input").focus();
}

function updateStopButton(): void {
  const streamingMessage = [...messages.values()].find(
    (message) => message.state === "streaming" && isVisible(message),
  );
  getElement("stop").hidden = !streamingMessage;
  getElement("stop").onclick = () => {
    getElement("text-input").focus();
    return streamingMessage && postAction(session, { type: "stop", messageId: streamingMessage.id });
  };
}

function showMessage(message: ChatMessage): void {
  if (!isVisible(message)) return;
  upsertElement(renderMessage(session, message, composer), (element) => {
    getElement("messages").append(element);
    if (message.senderId === session.member.id) scrollToBottom();
  });
}

function showTurn(turn: TurnTrace): void {
  const hasTimings = (turn.firstTextMs ?? turn.totalMs) !== undefined;
  if (hasTimings && isVisible(turn)) upsertElement(renderTurn(turn), (element) => getElement("turns").prepend(element));
}

function renderRoomButton({ id, kind, title, subtitle }: Room): HTMLElement {
  const button = createButton(
    "nav-item",
    () => location.assign(`#${session.member.id}/${id}`),
    createElement("span", `avatar ${kind}`, createIcon(kind === "personal" ? "bot" : kind)),
    createElement("span", "", createElement("strong", "", title), createElement("small", "", subtitle)),
  );
  button.dataset.roomId = id;
  return Object.assign(button, { ariaCurrent: String(id === session.room.id), ariaLabel: title });
}

/** Opens the room that the URL fragment `#<memberId>/<roomId>` selects, so that each tab can be a different member. */
function openRoom(config: PageConfig): void {
  const [memberId, roomId] = location.hash.slice(1).split("/");
  const member = config.members.find(({ id }) => id === memberId) ?? config.members[0];
  const rooms = config.rooms.filter(({ memberIds }) => member && memberIds.includes(member.id));
  const room = rooms.find(({ id }) => id === roomId) ?? rooms[0];
  if (!member || !room) return;
  session = { config, member, room };

  document.title = `${room.title} · local chat`;
  document.body.dataset.room = room.kind;
  getElement("title").textContent = room.title;
  getElement("subtitle").textContent = room.subtitle;
  getElement("mention-label").textContent = `Mention @${config.botName}`;
  getElement("model").textContent = config.deployment
    ? `Model: ${config.deployment}`
    : "Demo model: fixed rules, not AI";
  getElement("model").classList.toggle("demo", !config.deployment);
  getElement("member").replaceChildren(
    ...config.members.map(({ id, name }) => new Option(name, id, false, id === member.id)),
  );
  getElement("rooms").replaceChildren(...rooms.map(renderRoomButton));

  const starterPrompts = config.starterPrompts.map((title) => ({ title, value: title }));
  const hint = "Ask a question, or type / for commands.";
  getElement("messages").replaceChildren(
    createElement("div", "empty-state", createElement("p", "", hint), renderSuggestedActions(starterPrompts, composer)),
  );
  getElement("turns").replaceChildren();
  messages.forEach(showMessage);
  turns.forEach(showTurn);
  scrollToBottom();
  unreadIndicator.update();
  updateStopButton();
  composer.restoreDraft();
  void postAction(session, { type: "open" });
}

function handleEvent(event: PageEvent): void {
  switch (event.type) {
    case "snapshot":
      messages.clear();
      turns.clear();
      for (const message of event.messages) messages.set(message.id, message);
      for (const turn of event.turns) turns.set(turn.id, turn);
      openRoom(event.config);
      break;
    case "message": {
      const { message } = event;
      const previous = messages.get(message.id);
      messages.set(message.id, message);
      showMessage(message);
      // An answer arrives as updates of its placeholder.
      if (!previous || (message.senderId === BOT_ID && message.text !== previous.text))
        unreadIndicator.addMessage(message);
      break;
    }
    case "message-removed":
      messages.delete(event.messageId);
      document.getElementById(`message-${event.messageId}`)?.remove();
      unreadIndicator.update();
      break;
    case "turn":
      turns.set(event.turn.id, event.turn);
      showTurn(event.turn);
  }
  updateStopButton();
}

function setPanelOpen(isOpen: boolean): void {
  getElement("panel").hidden = !isOpen;
  getElement("toggle-panel").ariaExpanded = String(isOpen);
}

ignoreRepeatedClicks();

const { style } = document.documentElement;
style.colorScheme = localStorage.getItem("theme") ?? "";
getElement("theme").onclick = () => {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem("theme", style.colorScheme);
};

const wideViewport = matchMedia("(min-width: 1100px)");
wideViewport.onchange = () => setPanelOpen(wideViewport.matches);
setPanelOpen(wideViewport.matches);
getElement("toggle-panel").onclick = () => setPanelOpen(Boolean(getElement("panel").hidden));
getElement("member").onchange = () =>
  location.assign(`#${getElement<HTMLSelectElement>("member").value}/${session.room.id}`);
window.onhashchange = () => openRoom(session.config);

const eventSource = new EventSource("/events");
eventSource.onmessage = ({ data }) => handleEvent(JSON.parse(data));
eventSource.onopen = eventSource.onerror = ({ type }) =>
  getElement("offline").toggleAttribute("hidden", type === "open");
