// The Bot Connector's rules and message state. It uses no HTTP and no timers, so the simulation can call it directly.
import { EventEmitter } from "node:events";
import { HOUR, MINUTE, SECOND } from "../../../shared/lib/time.ts";
import { MockHttpError, type MockResponse, pushBounded } from "../service.ts";
import {
  type BotActivity,
  createBadArgumentError,
  createStreamNotAllowedError,
  type Entity,
  getStreamInfo,
  parseBotActivity,
} from "./bot-activity.ts";
import { type BotMessage, type Card, getMessageContent } from "./bot-message.ts";

/** Behavior that differs between tenants, or on which Microsoft's sources disagree. */
export interface ConnectorRules {
  streaming: "everywhere" | "personal" | "nowhere";
  streamLimitMs: number;
  editOpenStreams: boolean;
  targetedMessages: boolean;
  /** The documentation forbids a sequence number on a final message, yet Microsoft's Agents SDK sends one. */
  numberedFinals: boolean;
  /** The documentation requires text on a final message, yet the Teams SDK sends a card alone. */
  cardOnlyFinals: boolean;
  /** Responds with 429 above the documented rates. Off by default, since it is unknown which requests count. */
  throttle: boolean;
  /** Applies with `throttle`, across all conversations. */
  tenantRequestsPerSecond: number;
}

export const DEFAULT_RULES: ConnectorRules = {
  streaming: "everywhere",
  streamLimitMs: 2 * MINUTE,
  editOpenStreams: true,
  targetedMessages: true,
  numberedFinals: false,
  cardOnlyFinals: true,
  throttle: false,
  tenantRequestsPerSecond: 50,
};

const RATE_LIMITS = [
  { maxRequests: 7, windowMs: SECOND },
  { maxRequests: 8, windowMs: 2 * SECOND },
  { maxRequests: 60, windowMs: 30 * SECOND },
  { maxRequests: 1800, windowMs: HOUR },
];

interface Conversation {
  id: string;
  messages: Map<string, BotMessage>;
  /** The newest stream, whether open or closed. */
  stream?: { message: BotMessage; sequence: number };
  requestTimes: number[];
  isBlocked: boolean;
  /** Messages in Microsoft 365 Copilot are immutable. */
  isCopilot?: boolean;
}

export interface MessageChange {
  kind: "added" | "changed" | "removed";
  message: BotMessage;
}

interface RouteParameters {
  /** `?isTargetedActivity=true` */
  targeted?: boolean;
  /** The activity id in a reply's path. */
  replyToId?: string;
}

const isPersonal = (conversationId: string): boolean => conversationId.startsWith("a:");
const createCanceledError = (): MockHttpError => createStreamNotAllowedError("Content stream was canceled by user");
const createThrottledError = (): MockHttpError =>
  new MockHttpError(429, "Throttled", "API calls quota exceeded", { headers: { "retry-after": "1" } });

/** `sendActivity`, `updateActivity` and `deleteActivity` throw a `MockHttpError` with the response of Teams. */
export class MockConversations extends EventEmitter<{ change: [MessageChange] }> {
  rules: ConnectorRules = { ...DEFAULT_RULES };
  readonly #conversations = new Map<string, Conversation>();
  readonly #now: () => number;
  readonly #maxRecords: number;
  readonly #tenantRequestTimes: number[] = [];
  #lastMessageId = 0;

  constructor({ now = (): number => performance.now(), maxRecords = Number.POSITIVE_INFINITY } = {}) {
    super();
    this.setMaxListeners(0);
    this.#now = now;
    this.#maxRecords = maxRecords;
  }

  /** Message ids are epoch milliseconds, as in Teams. */
  createMessageId(): string {
    this.#lastMessageId = Math.max(Date.now(), this.#lastMessageId + 1);
    return String(this.#lastMessageId);
  }

  /** Returns the bot's messages, oldest first. With `userId`, excludes those targeted at other users. */
  getVisibleMessages(conversationId: string, userId?: string): BotMessage[] {
    return [...this.#getConversation(conversationId).messages.values()].filter(
      ({ targetUserId, state, text }) =>
        (!userId || !targetUserId || targetUserId === userId) && (state !== "stopped" || text),
    );
  }

  sendActivity(conversationId: string, body: unknown, { targeted, replyToId }: RouteParameters = {}): MockResponse {
    const conversation = this.#authorizeWrite(conversationId);
    const activity = parseBotActivity(body);
    activity.replyToId ??= replyToId;
    const streamInfo = getStreamInfo(activity);
    if (targeted) {
      if (isPersonal(conversationId) || !this.rules.targetedMessages || streamInfo) {
        throw createBadArgumentError("A targeted message is not supported here");
      }
      if (!activity.recipient?.isTargeted)
        throw createBadArgumentError("A targeted message needs a targeted recipient");
    }
    if (streamInfo?.streamId) return this.#continueStream(conversation, activity, streamInfo);
    if (streamInfo) this.#checkStreamStart(conversation, activity, streamInfo);
    else if (activity.type !== "message") return { status: 202, json: {} };

    const message: BotMessage = {
      ...getMessageContent({ type: "typing" }),
      id: this.createMessageId(),
      conversationId,
      state: streamInfo ? "streaming" : "sent",
      status: undefined,
      targetUserId: targeted ? activity.recipient?.id : undefined,
      replyToId: activity.replyToId,
      history: [],
      createdAt: this.#now(),
      updatedAt: this.#now(),
    };
    conversation.messages.set(message.id, message);
    if (streamInfo) conversation.stream = { message, sequence: 1 };
    this.#applyActivity(message, activity, "added");
    return { status: 201, json: { id: message.id } };
  }

  updateActivity(conversationId: string, id: string, body: unknown, { targeted }: RouteParameters = {}): MockResponse {
    const message = this.#getMessage(this.#authorizeChange(conversationId), id, targeted);
    const activity = parseBotActivity(body);
    if (activity.type !== "message" || getStreamInfo(activity))
      throw createBadArgumentError("An edit must be a plain message");
    if (targeted && activity.recipient)
      throw createBadArgumentError("The recipient of a targeted message cannot be changed");
    if (message.state === "stopped") throw createCanceledError();
    if (message.state === "streaming" && !this.rules.editOpenStreams)
      throw createBadArgumentError("The message is streaming");
    message.state = "sent";
    this.#applyActivity(message, activity, "changed");
    return { status: 200, json: { id } };
  }

  deleteActivity(conversationId: string, id: string, { targeted }: RouteParameters = {}): MockResponse {
    const conversation = this.#authorizeChange(conversationId);
    const message = this.#getMessage(conversation, id, targeted);
    conversation.messages.delete(id);
    if (conversation.stream?.message === message) conversation.stream = undefined;
    this.emit("change", { kind: "removed", message });
    return { status: 200 };
  }

  /** Simulates the Stop button, which the bot detects only on its next write. Returns false if no stream is open. */
  stopStream(conversationId: string): boolean {
    const message = this.#getConversation(conversationId).stream?.message;
    if (message?.state !== "streaming") return false;
    message.state = "stopped";
    message.status = undefined;
    this.emit("change", { kind: message.text ? "changed" : "removed", message });
    return true;
  }

  /** Adds a message of an earlier process. An open stream accepts any sequence number, and its time limit restarts. */
  restoreMessage(stored: BotMessage): void {
    const message = { ...stored, createdAt: this.#now(), updatedAt: this.#now() };
    const conversation = this.#getConversation(message.conversationId);
    conversation.messages.set(message.id, message);
    if (message.state === "streaming") conversation.stream = { message, sequence: 0 };
  }

  reset(): void {
    this.rules = { ...DEFAULT_RULES };
    this.#tenantRequestTimes.length = 0;
  }

  setCopilot(conversationId: string): void {
    this.#getConversation(conversationId).isCopilot = true;
  }

  setBlocked(conversationId: string, isBlocked = true): void {
    this.#getConversation(conversationId).isBlocked = isBlocked;
  }

  /** Replaces the card of message `id`, as Teams does with a card in an invoke response. */
  replaceCard(conversationId: string, id: string, card: Card): void {
    const message = this.#getConversation(conversationId).messages.get(id);
    if (!message) return;
    message.card = card;
    this.emit("change", { kind: "changed", message });
  }

  #getConversation(id: string): Conversation {
    if (!/^(a|19):/.test(id)) throw new MockHttpError(404, "ConversationNotFound", "Conversation not found.");
    const conversation: Conversation = this.#conversations.get(id) ?? {
      id,
      messages: new Map(),
      requestTimes: [],
      isBlocked: false,
    };
    this.#conversations.set(id, conversation);
    const message = conversation.stream?.message;
    if (message?.state === "streaming" && this.#now() - message.createdAt > this.rules.streamLimitMs) {
      message.state = "expired";
      this.emit("change", { kind: "changed", message });
    }
    return conversation;
  }

  #authorizeWrite(id: string): Conversation {
    const conversation = this.#getConversation(id);
    if (conversation.isBlocked) {
      const code = isPersonal(id) ? "ConversationBlockedByUser" : "BotNotInConversationRoster";
      throw new MockHttpError(403, code, "The bot may not write to this conversation.");
    }
    if (!this.rules.throttle) return conversation;
    const now = this.#now();
    const isReached = (times: number[], maxRequests: number, windowMs: number): boolean =>
      now - (times.at(-maxRequests) ?? Number.NEGATIVE_INFINITY) < windowMs;
    const { tenantRequestsPerSecond } = this.rules;
    if (
      isReached(this.#tenantRequestTimes, tenantRequestsPerSecond, SECOND) ||
      RATE_LIMITS.some(({ maxRequests, windowMs }) => isReached(conversation.requestTimes, maxRequests, windowMs))
    )
      throw createThrottledError();
    pushBounded(conversation.requestTimes, now, 1800);
    pushBounded(this.#tenantRequestTimes, now, tenantRequestsPerSecond);
    return conversation;
  }

  #authorizeChange(id: string): Conversation {
    const conversation = this.#authorizeWrite(id);
    if (conversation.isCopilot) throw new MockHttpError(405, "NotSupported", "Messages cannot be changed in Copilot.");
    return conversation;
  }

  #getMessage({ messages }: Conversation, id: string, targeted = false): BotMessage {
    const message = messages.get(id);
    if (message && Boolean(message.targetUserId) === targeted) return message;
    throw new MockHttpError(404, "ActivityNotFoundInConversation", "Activity not found in the conversation.");
  }

  #checkStreamStart({ id, stream }: Conversation, activity: BotActivity, streamInfo: Entity): void {
    const isAllowed = { everywhere: true, personal: isPersonal(id), nowhere: false }[this.rules.streaming];
    if (!isAllowed || stream?.message.state === "streaming")
      throw createStreamNotAllowedError("Content stream is not allowed");
    if (!activity.text) throw new MockHttpError(400, "BadRequest", "Start streaming activities should include text");
    if (streamInfo.streamSequence !== 1)
      throw new MockHttpError(400, "BadRequest", "A stream must start at sequence 1");
    checkStreamActivity(id, activity, streamInfo);
  }

  #continueStream(conversation: Conversation, activity: BotActivity, streamInfo: Entity): MockResponse {
    const message = this.#getMessage(conversation, streamInfo.streamId ?? "");
    const { stream } = conversation;
    if (message.state === "stopped") throw createCanceledError();
    if (message.state === "expired")
      throw createStreamNotAllowedError("Content stream finished due to exceeded streaming time.");
    if (message.state === "sent" || !stream) {
      throw createStreamNotAllowedError("Content stream is not allowed on an already completed streamed message");
    }
    if (streamInfo.streamType === "final" && this.rules.numberedFinals) streamInfo.streamSequence = undefined;
    checkStreamActivity(conversation.id, activity, streamInfo);
    if (!activity.text && !this.rules.cardOnlyFinals) throw createBadArgumentError("A stream requires text");
    if (this.rules.throttle && this.#now() - message.updatedAt < SECOND) throw createThrottledError();
    if (streamInfo.streamSequence !== undefined && streamInfo.streamSequence <= stream.sequence) {
      const reason = "PreCondition failed exception when processing streaming activity.";
      throw new MockHttpError(202, "ContentStreamSequenceOrderPreConditionFailed", reason);
    }
    if (streamInfo.streamType !== "informative" && !(activity.text ?? "").startsWith(message.text)) {
      throw createStreamNotAllowedError("Request streamed content should contain the previously streamed content");
    }
    stream.sequence = streamInfo.streamSequence ?? stream.sequence;
    if (streamInfo.streamType === "final") message.state = "sent";
    this.#applyActivity(message, activity, "changed");
    return { status: 202, json: {} };
  }

  #applyActivity(message: BotMessage, activity: BotActivity, kind: MessageChange["kind"]): void {
    const isStatus = getStreamInfo(activity)?.streamType === "informative";
    if (isStatus && message.text) return;
    const [timestamp, text] = [this.#now(), activity.text ?? ""];
    Object.assign(
      message,
      isStatus ? { status: text, activity } : { ...getMessageContent(activity), status: undefined },
    );
    message.updatedAt = timestamp;
    pushBounded(message.history, { timestamp, kind: isStatus ? "status" : "text", text }, this.#maxRecords);
    this.emit("change", { kind, message });
  }
}

function checkStreamActivity(
  conversationId: string,
  { type, text = "", replyToId }: BotActivity,
  streamInfo: Entity,
): void {
  const isFinal = streamInfo.streamType === "final";
  if (type !== (isFinal ? "message" : "typing") || isFinal !== (streamInfo.streamSequence === undefined)) {
    throw new MockHttpError(
      400,
      "BadRequest",
      "Updates are numbered typing activities; the final is an unnumbered message",
    );
  }
  if (streamInfo.streamType === "informative" && text.length > 1000) {
    throw new MockHttpError(400, "BadRequest", "An informative update is limited to 1000 characters");
  }
  if (!isPersonal(conversationId) && !replyToId) throw createStreamNotAllowedError("Content stream is not allowed");
}
