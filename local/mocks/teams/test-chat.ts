// A chat client that can also wait for the bot, by polling the visible messages and the stored conversation.
import type { Store } from "../../../shared/conversation/store.ts";
import { getConversationKey } from "../../../shared/domain/keys.ts";
import type { Turn } from "../../../shared/domain/turn.ts";
import { SECOND } from "../../../shared/lib/time.ts";
import { TENANT_ID, type TestUser } from "../tenant.ts";
import { waitUntil } from "../wait.ts";
import type { BotMessage } from "./bot-message.ts";
import { ChatClient, type ChatOptions, type MessageOptions, type TeamsMocks } from "./chat-client.ts";

export interface TestChatDependencies extends TeamsMocks {
  store: Pick<Store, "load">;
  /** Returns text to append to the error of a failed wait, such as the end of the app's log. */
  getDiagnostics(): string;
}

/** A substring or a pattern of a message's text (of its status line, while it has no text), or a predicate. */
export type MessageMatcher = string | RegExp | ((message: BotMessage) => unknown);

/** Long enough for another instance to take over an expired lease. */
const IDLE_TIMEOUT_MS = 50 * SECOND;
/** For a reply that is sent outside a turn, after the HTTP response. */
const LATE_REPLY_TIMEOUT_MS = 10 * SECOND;

function matchesMessage(matcher: MessageMatcher, message: BotMessage): unknown {
  if (typeof matcher === "function") return matcher(message);
  const text = message.text || message.status || "";
  return typeof matcher === "string" ? text.includes(matcher) : matcher.test(text);
}

export class TestChat extends ChatClient {
  readonly conversationKey: string = getConversationKey({ tenantId: TENANT_ID, conversationId: this.id });
  readonly #dependencies: TestChatDependencies;

  constructor(dependencies: TestChatDependencies, options: ChatOptions) {
    super(dependencies, options);
    this.#dependencies = dependencies;
  }

  override asUser(user: TestUser): TestChat {
    return new TestChat(this.#dependencies, { ...this.options, user });
  }

  /** The text of each item of `messages`. */
  get texts(): string[] {
    return this.messages.map(({ text }) => text);
  }

  /** Sends a message, waits until the conversation is idle, and returns the bot's last new message. */
  sendAndWaitForReply(text: string, options?: MessageOptions): Promise<BotMessage> {
    return this.waitForReply(() => this.sendMessage(text, options));
  }

  /** Like `sendAndWaitForReply`, for any action: `chat.waitForReply(() => chat.clickButton(card, title))`. */
  async waitForReply(action: () => Promise<{ status: number }>): Promise<BotMessage> {
    const previousMessages = new Set(this.messages);
    const { status } = await action();
    if (status >= 300) throw new Error(`The bot responded with HTTP ${status}${this.#formatDiagnostics()}`);
    await this.waitUntilIdle();
    return this.waitForMessage((message) => !previousMessages.has(message), LATE_REPLY_TIMEOUT_MS);
  }

  /** Waits for a matching message, and returns the newest one. */
  waitForMessage(matcher: MessageMatcher, timeoutMs?: number): Promise<BotMessage> {
    const findMessage = (): BotMessage | undefined =>
      this.messages.findLast((message) => matchesMessage(matcher, message));
    return this.#waitWithDiagnostics(`a message that matches ${matcher}`, findMessage, timeoutMs);
  }

  /** Waits until the conversation has no pending turn. */
  async waitUntilIdle(timeoutMs: number = IDLE_TIMEOUT_MS): Promise<void> {
    const isIdle = async (): Promise<boolean> => {
      const { head } = await this.#dependencies.store.load(this.conversationKey, 1);
      return !head || head.settledSeq === head.nextSeq - 1;
    };
    await this.#waitWithDiagnostics("the conversation's turns to settle", isIdle, timeoutMs);
  }

  /** Returns the newest `turnCount` stored turns, oldest first. */
  async loadTurns(turnCount = 100): Promise<readonly Turn[]> {
    return (await this.#dependencies.store.load(this.conversationKey, turnCount)).turns;
  }

  #waitWithDiagnostics<T>(
    description: string,
    probe: () => T | Promise<T>,
    timeoutMs: number | undefined,
  ): Promise<NonNullable<T>> {
    return waitUntil(description, probe, timeoutMs).catch((cause) => {
      throw new Error(cause.message + this.#formatDiagnostics(), { cause });
    });
  }

  #formatDiagnostics(): string {
    const lines = this.messages
      .slice(-5)
      .map(({ state, status, text }) => `\n  [${state}] ${status ?? text.slice(0, 200)}`);
    return `\nMessages visible to ${this.user.name}:${lines.join("") || " none"}\n${this.#dependencies.getDiagnostics()}`;
  }
}
