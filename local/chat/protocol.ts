// The data that the server sends to the chat page. `action-schema.ts` has the opposite direction.

/** The `senderId` of the bot's messages. */
export const BOT_ID = "bot";

export interface Member {
  id: string;
  name: string;
}

export interface Room {
  id: string;
  kind: "personal" | "group" | "channel";
  title: string;
  subtitle: string;
  memberIds: string[];
}

export type Reaction = "like" | "dislike";

export interface Citation {
  position: number;
  name: string;
  url?: string;
  abstract?: string;
}

export interface SuggestedAction {
  title: string;
  value: string;
}

export interface FileInfo {
  name: string;
  byteCount: number;
  /** Set for a pasted image, which is displayed inline. */
  imageUrl?: string;
}

/** Determines which members see a message or a turn. */
export interface Visibility {
  roomId: string;
  /** In a shared room, the id of the only member who sees the item. */
  privateTo?: string;
}

/** The current state of one message, as Teams would display it. */
export interface ChatMessage extends Visibility {
  id: string;
  /** A member's id, or `BOT_ID`. */
  senderId: string;
  timestamp: number;
  /** Markdown from the bot, plain text from a member. */
  text: string;
  state: "streaming" | "done" | "stopped" | "deleted";
  replyToId?: string;
  /** The informative update of a stream. */
  status?: string;
  isEdited?: boolean;
  /** Set if the bot did not acknowledge the message. */
  deliveryError?: string;
  mentionsBot?: boolean;
  quote?: { senderId: string; preview: string };
  files?: FileInfo[];
  hasAiLabel?: boolean;
  citations?: Citation[];
  suggestedActions?: SuggestedAction[];
  card?: unknown;
  signInCard?: { text: string; buttonTitle: string; serviceName: string };
  isSignedIn?: boolean;
  isFeedbackEnabled?: boolean;
  /** By member id. */
  reactions?: Record<string, Reaction>;
}

export interface TraceStep {
  kind: "model" | "tool";
  name: string;
  /** Offset from the turn's `startedAt`. */
  startMs: number;
  durationMs: number;
  hasFailed: boolean;
}

/** The timings, calls and threat report of one turn, for the side panel. */
export interface TurnTrace extends Visibility {
  id: string;
  /** The user message that the turn answers. For a card action, the message that caused the card. */
  messageId: string;
  label: string;
  startedAt: number;
  firstTextMs?: number;
  totalMs?: number;
  tokenCount?: number;
  steps: TraceStep[];
  threatReport?: { role: string; content: string }[];
}

export interface PageConfig {
  botName: string;
  /** The configured model deployment. Undefined for the demo model. */
  deployment?: string;
  members: Member[];
  rooms: Room[];
  /** Descriptions by command name. */
  commands: Record<string, string>;
  starterPrompts: readonly string[];
  maxUploadBytes: number;
}

export type PageEvent =
  | { type: "snapshot"; config: PageConfig; messages: ChatMessage[]; turns: TurnTrace[] }
  | { type: "message"; message: ChatMessage }
  | { type: "message-removed"; messageId: string }
  | { type: "turn"; turn: TurnTrace };

export interface ActionResult {
  /** Displayed as a toast. */
  notice?: string;
  dialog?: { title: string; card: unknown };
}

export const isVisibleTo = (item: Visibility, memberId: string, roomId: string): boolean =>
  item.roomId === roomId && (item.privateTo ?? memberId) === memberId;
