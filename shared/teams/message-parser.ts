// Parses a message activity into its text, quotes and files, or into a command.
import { truncateWithMarker } from "../agent/budget.ts";
import { COMMANDS, type Command, type Quote, type UserMessage } from "../domain/inbound.ts";
import { getUserKeyById } from "../domain/keys.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";
import { type Activity, getEntities } from "./activity.ts";
import { listFiles, listForwardedMessages, listReferencedReplies } from "./attachments.ts";

const MAX_QUOTES = 10;
const MAX_PREVIEW_LENGTH = 2000;
/** Teams cuts the preview of a quoted message at an undocumented length, and does not say whether it has. */
const MIN_CUT_PREVIEW_LENGTH = 100;
const MENTION = /<at(?: [^<>]*)?>([^<]*)<\/at>([,:]?)((?: |\u00a0|&nbsp;)?)/g;
const MAY_BE_HTML = /<\/?[a-z]|&#?\w+;/;
const MENTION_SPAN = /<span [^<>]*schema\.skype\.com\/Mention[^<>]*>([^<]*)<\/span>/g;
/** Markup whose meaning the message's `text` may lack. */
const RICH_MARKUP =
  /<(a|blockquote|br|codeblock|del|emoji|img|li|pre|s|strike|sub|sup|tr)[\s/>]|<\/(p|div)>\s*<(p|div)[\s>]|line-through/;
/** Zero-width padding, and the sanitizer's word joiners in a suggested action or in text copied from an answer. */
const INVISIBLE_CHARACTERS = /^\u200b+|\u200b$|(?<=[<!])\u2060/g;
/**
 * A slash and one word. With more text it may be a path, as in "/tmp is full", and goes to the model, unless the model
 * could falsely confirm an erasure or a sign-out.
 */
const UNKNOWN_COMMAND = /^\/(\p{L}[\p{L}\p{M}\d_-]*[?!.]?$|(forget|signout)\s)/iu;

/** Removes the characters that are HTML-escaped in the text but may be unescaped in the mention entity. */
const normalizeMentionName = (mention: string): string => mention.replace(/<[^<>]*>|&#?\w+;|[&'"\s]/g, "");

const listMentions = (activity: Activity): { name: string; isBot: boolean }[] =>
  getEntities(activity, "mention").map(({ text, mentioned }) => ({
    name: normalizeMentionName(text ?? mentioned?.name ?? ""),
    isBot: mentioned?.id?.toLowerCase() === activity.recipient?.id.toLowerCase(),
  }));

/** A `value` comes from a button on one of the bot's own cards. */
export const isAddressedToBot = (activity: Activity): boolean =>
  listMentions(activity).some(({ isBot }) => isBot) || Boolean(activity.value);

/**
 * Removes the bot's mention with a following comma or colon, and replaces other mentions with their names.
 * An `<at>` tag without a mention entity is kept, since the user may have typed it.
 */
function replaceMentions(activity: Activity, text: string): string {
  const mentions = listMentions(activity);
  const mentionedNames = new Set(mentions.map(({ name }) => name));
  const botNames = new Set(mentions.filter(({ isBot }) => isBot).map(({ name }) => name));
  return text.replace(MENTION, (match, name, comma, space) => {
    if (botNames.has(normalizeMentionName(name))) return "";
    return mentionedNames.has(normalizeMentionName(name)) ? name + comma + space : match;
  });
}

const markPreview = (preview: string): string =>
  preview.length < MIN_CUT_PREVIEW_LENGTH ? preview : `${preview}\n[may be cut: Teams sends only the start of a quote]`;

/** `senderId` is a channel id, or an object id with or without the prefix `8:orgid:`. A bot's id starts with `28:`. */
const getAuthorKey = (senderId: string | undefined): string | undefined =>
  senderId && !senderId.startsWith("28:") ? getUserKeyById(senderId.replace(/^8:orgid:/, "")) : undefined;

function listQuotedReplies(activity: Activity): Quote[] {
  return getEntities(activity, "quotedReply").flatMap(({ quotedReply: quoted }) =>
    quoted && !quoted.isReplyDeleted
      ? [
          {
            messageId: quoted.messageId,
            author: quoted.senderName,
            authorKey: getAuthorKey(quoted.senderId),
            preview: markPreview(quoted.preview ?? ""),
          },
        ]
      : [],
  );
}

/** Appends each forwarded message as a block quote, unless `text` already contains it. */
async function appendForwardedMessages(activity: Activity, text: string): Promise<string> {
  const sections = [text.trim()];
  for (const { html, author } of listForwardedMessages(activity)) {
    const content = (await import("./html.ts")).parseMessageHtml(html, "").text.trim();
    const quoted = content.replace(/^/gm, "> ");
    const heading = author ? `Forwarded message from ${collapseWhitespace(author)}:` : "Forwarded message:";
    if (content && !text.includes(`> ${content}`)) sections.push(`${heading}\n${quoted}`);
  }
  return sections.join("\n\n");
}

export async function parseUserMessage(activity: Activity): Promise<UserMessage> {
  const copy = activity.attachments?.find(({ contentType }) => contentType === "text/html")?.content;
  const htmlCopy =
    typeof copy === "string" ? replaceMentions(activity, copy.toWellFormed().replace(MENTION_SPAN, "<at>$1</at>")) : "";
  // A forwarded message may have its text only in the HTML copy.
  let text = activity.text?.trim() ? replaceMentions(activity, activity.text) : htmlCopy;
  let quotes = listQuotedReplies(activity);
  if (MAY_BE_HTML.test(text) || RICH_MARKUP.test(htmlCopy)) {
    const { parseMessageHtml } = await import("./html.ts");
    const parsed = parseMessageHtml(text, text === htmlCopy ? "" : htmlCopy, RICH_MARKUP.test(htmlCopy));
    text = parsed.text;
    if (!getEntities(activity, "quotedReply").length) quotes = parsed.quotes;
  }
  if (!quotes.length) quotes = listReferencedReplies(activity);
  text = await appendForwardedMessages(activity, text);
  return {
    kind: "message",
    text: text.replace(/\r\n?/g, "\n").replaceAll("\u00a0", " ").trim().replace(INVISIBLE_CHARACTERS, "").trim(),
    quotes: quotes.slice(0, MAX_QUOTES).map(({ messageId, author, authorKey, preview }) => ({
      authorKey,
      messageId: messageId && truncateWithEllipsis(messageId, 100),
      author: author && truncateWithEllipsis(collapseWhitespace(author), 100),
      preview: truncateWithMarker(preview.trim(), MAX_PREVIEW_LENGTH),
    })),
    files: listFiles(activity),
  };
}

/** `/stop` is not a `Command`, since it never becomes a turn. It may quote the answer that it stops. */
export const isStopCommand = ({ text, files }: UserMessage, isTargeted: boolean): boolean =>
  !files.length && (isTargeted ? /^\/?stop[.!]*$/i : /^\/stop[.!]*$/i).test(text);

/** An empty message, such as a bare mention, is the `help` command. A message with a file is never a command. */
export function parseCommand({ text, quotes, files }: UserMessage, isTargeted: boolean): Command | undefined {
  if (files.length || (quotes.length && !text.startsWith("/"))) return undefined;
  if (!text) return { kind: "command", name: "help" };
  const word = text.replace(/^\//, "").toLowerCase();
  // "new" without a slash may answer a question, but a group's slash menu sends a targeted message without one.
  if (!text.startsWith("/") && !isTargeted && word !== "help") return undefined;
  const name = COMMANDS.find((candidate) => candidate === word);
  if (name) return { kind: "command", name };
  if (!UNKNOWN_COMMAND.test(text)) return undefined;
  // The text after the first word is not stored, because deleting a command's message does not erase its turn.
  const unknownName = truncateWithEllipsis(text.slice(1).replace(/\s.*/s, " …"), 60);
  return { kind: "command", name: "help", unknownName };
}
