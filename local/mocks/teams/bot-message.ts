// A bot's message as a Teams client shows it.
import { ADAPTIVE_CARD, type BotActivity, getMessageEntity, OAUTH_CARD } from "./bot-activity.ts";

export type Card = Record<string, unknown>;

export interface MessageContent {
  text: string;
  /** Whether the message has the "AI generated" label. */
  hasAiLabel: boolean;
  citations: { position: number; name: string; url?: string; abstract?: string }[];
  suggestedActions: string[];
  card: Card | undefined;
  signInCard: Card | undefined;
  feedback: "default" | "custom" | undefined;
  /** The last activity that the bot sent for this message. */
  activity: BotActivity;
}

export interface BotMessage extends MessageContent {
  id: string;
  conversationId: string;
  /** `sent` is a finished stream or any ordinary message. */
  state: "streaming" | "sent" | "stopped" | "expired";
  /** A stream's status line, until its text begins. */
  status: string | undefined;
  /** The id of the only user who sees a targeted message. */
  targetUserId: string | undefined;
  replyToId: string | undefined;
  /** The status lines and texts that the message has shown, oldest first. */
  history: { timestamp: number; kind: "status" | "text"; text: string }[];
  createdAt: number;
  updatedAt: number;
}

export function getMessageContent(activity: BotActivity): MessageContent {
  // Teams ignores the entities, attachments and actions of a stream's intermediate activities.
  const metadata: BotActivity = activity.type === "message" ? activity : { type: activity.type };
  const entity = getMessageEntity(metadata);
  const getAttachment = (type: string): Card | undefined =>
    metadata.attachments?.find(({ contentType }) => contentType === type)?.content;
  return {
    text: activity.text ?? "",
    hasAiLabel: entity?.additionalType?.includes("AIGeneratedContent") ?? false,
    citations: (entity?.citation ?? []).map(({ position, appearance: { name, url, abstract } }) => ({
      position,
      name,
      url,
      abstract,
    })),
    suggestedActions: (metadata.suggestedActions?.actions ?? []).slice(0, 3).map(({ title }) => title),
    card: getAttachment(ADAPTIVE_CARD),
    signInCard: getAttachment(OAUTH_CARD),
    feedback: metadata.channelData?.feedbackLoop?.type,
    activity,
  };
}

/** Returns every element and action of a card, at any depth. */
export function getCardElements(node: unknown): Card[] {
  if (typeof node !== "object" || !node) return [];
  const children = Object.entries(node).flatMap(([key, value]) => (key === "data" ? [] : getCardElements(value)));
  return Array.isArray(node) ? children : [node as Card, ...children];
}

export const getCardButtons = (card: unknown): Card[] =>
  getCardElements(card).filter(({ type }) => String(type).startsWith("Action."));

/** Returns the text of a card, with one line for each title, label or value. */
export const getCardText = (card: unknown): string =>
  getCardElements(card)
    .flatMap(({ title, label, text, value, codeSnippet }) => [title, label, text, value, codeSnippet])
    .filter((field) => typeof field === "string")
    .join("\n");
