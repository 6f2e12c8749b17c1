import { sanitizeMarkdown } from "../markdown/sanitize.ts";

export interface Attachment {
  contentType: string;
  content: object;
}

export interface OutgoingActivity {
  type: "message" | "typing";
  text?: string;
  textFormat?: "markdown";
  attachments?: Attachment[];
  entities?: object[];
  channelData?: object;
  suggestedActions?: object;
}

/** One message of a final reply. */
export interface ReplyPart {
  /** Ordered from the richest to the simplest. Each is sent only if Teams rejected the content of the previous one. */
  variants: OutgoingActivity[];
  /** In a shared conversation, sent as a targeted message. Never set on the first part. */
  isPrivate?: boolean;
  /** Posted with its content, without a placeholder. Only set on a last part that follows a notice. */
  isDirectPost?: boolean;
}

/** Sanitizes `markdown`. All Markdown that the bot sends passes through here. */
export const createTextMessage = (markdown: string): OutgoingActivity => ({
  type: "message",
  textFormat: "markdown",
  text: sanitizeMarkdown(markdown),
});
