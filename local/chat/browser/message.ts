import {
  BOT_ID,
  type ChatMessage,
  type Citation,
  type FileInfo,
  type Reaction,
  type SuggestedAction,
} from "../protocol.ts";
import { renderCard } from "./cards.ts";
import type { Composer } from "./composer.ts";
import {
  type Child,
  createButton,
  createElement,
  createIcon,
  createIconButton,
  createLink,
  openDialog,
  showToast,
} from "./dom.ts";
import { renderMarkdown } from "./markdown.ts";
import { getSenderName, postAction, type Session } from "./session.ts";

const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const formatSize = (byteCount: number): string =>
  byteCount < 1e6 ? `${Math.ceil(byteCount / 1e3)} KB` : `${(byteCount / 1e6).toFixed(1)} MB`;

async function openFeedbackDialog(session: Session, messageId: string, reaction: Reaction): Promise<void> {
  const dialog = (await postAction(session, { type: "open-feedback", messageId, reaction }))?.dialog;
  if (!dialog) return;
  openDialog(dialog.title, (close) => [
    renderCard(dialog.card, async ({ data: inputs }) => {
      if (!(await postAction(session, { type: "send-feedback", messageId, reaction, inputs }))) return;
      close();
      showToast("Feedback sent. It is on the operator's page.");
    }),
  ]);
}

function openSignInDialog(session: Session, messageId: string, serviceName: string): void {
  openDialog(`Sign in to ${serviceName}`, (close) => [
    createElement(
      "p",
      "",
      `The bot will use ${serviceName} on your behalf. This is a mock of Microsoft Entra, so there is no password.`,
    ),
    createButton(
      "primary-button",
      async () => (await postAction(session, { type: "sign-in", messageId })) && close(),
      `Continue as ${session.member.name}`,
    ),
  ]);
}

const renderFile = ({ name, byteCount, imageUrl }: FileInfo): HTMLElement =>
  imageUrl
    ? Object.assign(createElement("img", ""), { src: imageUrl, alt: name })
    : createElement("p", "file", createIcon("file"), name, createElement("small", "", formatSize(byteCount)));

const renderSource = ({ position, name, url, abstract }: Citation): HTMLElement =>
  createLink(
    "source",
    url,
    createElement("span", "citation", String(position)),
    createElement("strong", "", name),
    createElement("small", "", abstract),
  );

function renderBody(session: Session, message: ChatMessage, composer: Composer): Child[] {
  const { id: messageId, state, text, quote, files = [], citations = [], signInCard } = message;
  if (state === "deleted") return [createElement("p", "note", "This message was deleted.")];
  const mention = message.mentionsBot && createElement("span", "mention", `@${session.config.botName} `);
  return [
    quote &&
      createElement(
        "blockquote",
        "",
        createElement("strong", "", getSenderName(session, quote.senderId)),
        createElement("span", "", quote.preview),
      ),
    message.senderId === BOT_ID
      ? text && renderMarkdown(message)
      : Object.assign(createElement("p", "plain-text", mention, text), { dir: "auto" }),
    ...files.map(renderFile),
    state === "streaming" && createElement("p", "status", text ? "Writing…" : message.status),
    message.deliveryError && createElement("p", "note delivery-error", message.deliveryError),
    state === "stopped" && createElement("p", "note", "Stopped."),
    !!message.card &&
      renderCard(message.card, (action) => {
        // For an `imBack` or `messageBack` button, Teams sends the button's text as a user message.
        const teamsData = (action.data.msteams ?? {}) as { text?: string; value?: string };
        const buttonText = teamsData.text ?? teamsData.value;
        return buttonText
          ? composer.sendText(buttonText)
          : postAction(session, { type: "execute", messageId, ...action });
      }),
    signInCard &&
      createElement(
        "div",
        "sign-in-card",
        createElement("p", "", createIcon("lock"), signInCard.text),
        message.isSignedIn
          ? createElement("p", "note", "Signed in.")
          : createButton(
              "primary-button",
              () => openSignInDialog(session, messageId, signInCard.serviceName),
              signInCard.buttonTitle,
            ),
      ),
    citations.length > 0 &&
      createElement("div", "sources", ...citations.toSorted((a, b) => a.position - b.position).map(renderSource)),
  ];
}

function renderMessageActions(session: Session, message: ChatMessage, composer: Composer): HTMLElement {
  const isOwn = message.senderId === session.member.id;
  const renderReactionButton = (reaction: Reaction, label: string): Child =>
    message.isFeedbackEnabled &&
    Object.assign(
      createIconButton(reaction, label, () => openFeedbackDialog(session, message.id, reaction)),
      { ariaPressed: String(message.reactions?.[session.member.id] === reaction) },
    );
  return createElement(
    "span",
    message.isFeedbackEnabled ? "message-actions" : "message-actions show-on-hover",
    renderReactionButton("like", "Like"),
    renderReactionButton("dislike", "Dislike"),
    message.text && !message.privateTo && createIconButton("quote", "Quote", () => composer.quoteMessage(message)),
    isOwn && createIconButton("edit", "Edit", () => composer.editMessage(message)),
    isOwn && createIconButton("delete", "Delete", () => postAction(session, { type: "delete", messageId: message.id })),
  );
}

export const renderSuggestedActions = (actions: readonly SuggestedAction[], composer: Composer): HTMLElement =>
  createElement(
    "div",
    "chips",
    ...actions.map(({ title, value }) => createButton("chip", () => composer.sendText(value), title)),
  );

export function renderMessage(session: Session, message: ChatMessage, composer: Composer): HTMLElement {
  const { senderId, state, suggestedActions = [] } = message;
  const senderName = getSenderName(session, senderId);
  const senderClass = senderId === BOT_ID ? "bot" : senderId === session.member.id ? "own" : "other";
  const header = createElement(
    "header",
    "",
    createElement("strong", "", senderName),
    createElement("time", "", timeFormat.format(message.timestamp)),
    message.hasAiLabel && createElement("span", "badge", "AI generated"),
    message.isEdited && createElement("span", "", "Edited"),
    message.privateTo && createElement("span", "badge private", createIcon("lock"), "Only you can see this"),
    (state === "done" || state === "stopped") && renderMessageActions(session, message, composer),
  );
  const element = createElement(
    "article",
    `message ${senderClass}`,
    createElement("span", "avatar", senderId === BOT_ID ? createIcon("bot") : senderName.replace(/(\S)\S*\s*/g, "$1")),
    createElement(
      "div",
      "",
      header,
      createElement("div", "bubble", ...renderBody(session, message, composer)),
      suggestedActions.length > 0 && renderSuggestedActions(suggestedActions, composer),
    ),
  );
  return Object.assign(element, { id: `message-${message.id}`, ariaBusy: String(state === "streaming") });
}
