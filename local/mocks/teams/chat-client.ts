// One user's Teams client in one conversation: creates activities and posts them to the bot.
import { randomUUID } from "node:crypto";
import { AGENT, APP_ID, BOT, createTestUser, TENANT_ID, type TestUser } from "../tenant.ts";
import { ADAPTIVE_CARD } from "./bot-activity.ts";
import { type BotMessage, type Card, getCardButtons } from "./bot-message.ts";
import type { Activity, BotResponse, MockChannel } from "./channel.ts";
import type { Attachment, MockConnector } from "./connector.ts";
import type { MockTokenService } from "./user-tokens.ts";

export type ChatScope = "personal" | "groupChat" | "channel";
type Fields = Record<string, unknown>;

export interface ChatOptions {
  /** The bot's messages URL. */
  botUrl: string | (() => string);
  scope?: ChatScope;
  /** Defaults to a new conversation. Personal ids start with `a:`, the others with `19:`. */
  id?: string;
  user?: TestUser;
  /** Addressed to an Agent 365 agent user, with a token from Entra. */
  agentic?: boolean;
}

export interface MessageOptions {
  /** Whether the text begins with a mention of the bot. Defaults to true except in a personal chat. */
  mention?: boolean;
  /** Whether the message is visible only to the bot. */
  targeted?: boolean;
  attachments?: Attachment[];
  quote?: { id: string; text: string; from?: { id: string; name: string } };
  /** Overrides properties of the activity. */
  fields?: Fields;
}

export interface TeamsMocks {
  channel: MockChannel;
  connector: MockConnector;
  userTokens: MockTokenService;
}

const CONVERSATION_ID_GENERATORS: Record<ChatScope, () => string> = {
  personal: () => `a:1${randomUUID()}`,
  groupChat: () => `19:${randomUUID()}@thread.v2`,
  channel: () => `19:${randomUUID()}@thread.tacv2;messageid=${Date.now()}`,
};
const CLIENT_INFO = { type: "clientInfo", locale: "en-GB", country: "GB", platform: "Web", timezone: "Europe/London" };
const AGENT_USER = {
  role: "agenticUser",
  agenticAppId: AGENT.appId,
  agenticUserId: AGENT.userId,
  agenticAppBlueprintId: APP_ID,
  tenantId: TENANT_ID,
};

export class ChatClient {
  readonly id: string;
  readonly scope: ChatScope;
  readonly user: TestUser;
  protected readonly teams: TeamsMocks;
  protected readonly options: ChatOptions;

  constructor(teams: TeamsMocks, options: ChatOptions) {
    this.teams = teams;
    this.scope = options.scope ?? "personal";
    this.id = options.id ?? CONVERSATION_ID_GENERATORS[this.scope]();
    this.user = options.user ?? createTestUser("Alex");
    this.options = { ...options, id: this.id };
  }

  /** Returns a client for `user` in the same conversation. */
  asUser(user: TestUser): ChatClient {
    return new ChatClient(this.teams, { ...this.options, user });
  }

  /** The bot's messages that this user sees. Later updates mutate these objects. */
  get messages(): BotMessage[] {
    return this.teams.connector.conversations.getVisibleMessages(this.id, this.user.id);
  }

  createActivity(type: string, { channelData, recipient, ...fields }: Fields = {}): Activity {
    const channel = this.scope === "channel" && { channel: { id: this.id.split(";")[0] }, team: { id: "19:team" } };
    return {
      type,
      id: type === "message" ? this.teams.connector.conversations.createMessageId() : `f:${randomUUID()}`,
      timestamp: new Date().toISOString(),
      channelId: "msteams",
      serviceUrl: this.teams.channel.serviceUrl,
      from: this.user,
      recipient: { ...BOT, ...(this.options.agentic && AGENT_USER), ...(recipient as Fields) },
      conversation: {
        id: this.id,
        conversationType: this.scope,
        tenantId: TENANT_ID,
        isGroup: this.scope !== "personal",
      },
      channelData: { tenant: { id: TENANT_ID }, ...channel, ...(channelData as Fields) },
      locale: CLIENT_INFO.locale,
      localTimezone: CLIENT_INFO.timezone,
      entities: [CLIENT_INFO],
      ...fields,
    };
  }

  /** `text` is not escaped, although Teams encodes `<`, `>` and `&` as character entities. */
  createMessageActivity(text: string, options: MessageOptions = {}): Activity {
    const { mention = this.scope !== "personal", targeted, attachments, quote, fields } = options;
    const mentionTag = `<at>${BOT.name}</at>`;
    const { id: senderId, name: senderName } = quote?.from ?? BOT;
    const quotedReply = quote && { messageId: quote.id, senderId, senderName, preview: quote.text.slice(0, 200) };
    return this.createActivity("message", {
      text: `${quote ? `<quoted messageId="${quote.id}"/>` : ""}${mention ? `${mentionTag} ` : ""}${text}`,
      textFormat: "plain",
      attachments,
      recipient: targeted && { isTargeted: true },
      entities: [
        ...(mention ? [{ type: "mention", text: mentionTag, mentioned: BOT }] : []),
        ...(quotedReply ? [{ type: "quotedReply", quotedReply }] : []),
        CLIENT_INFO,
      ],
      ...fields,
    });
  }

  /** Resolves with the bot's HTTP response. Posting the same activity again simulates a redelivery. */
  async postActivity(activity: Activity, botUrl: ChatOptions["botUrl"] = this.options.botUrl): Promise<BotResponse> {
    const entities = (activity.entities ?? []) as Fields[];
    if (entities.some((entity) => entity?.type === "ProductInfo" && entity.id === "COPILOT")) {
      this.teams.connector.conversations.setCopilot(this.id);
    }
    const token = this.options.agentic ? await this.teams.channel.createAgenticToken() : undefined;
    return this.teams.channel.postActivity(typeof botUrl === "string" ? botUrl : botUrl(), activity, token);
  }

  async sendMessage(text: string, options?: MessageOptions): Promise<BotResponse & { id: string }> {
    const activity = this.createMessageActivity(text, options);
    return { id: activity.id, ...(await this.postActivity(activity)) };
  }

  editMessage(id: string, text: string): Promise<BotResponse> {
    const fields = { type: "messageUpdate", id, channelData: { eventType: "editMessage" } };
    return this.postActivity(this.createMessageActivity(text, { fields }));
  }

  deleteMessage(id: string): Promise<BotResponse> {
    return this.postActivity(
      this.createActivity("messageDelete", { id, channelData: { eventType: "softDeleteMessage" } }),
    );
  }

  /** Posts both activities that Teams sends for one installation. */
  installApp(): Promise<BotResponse[]> {
    return Promise.all([
      this.postActivity(this.createActivity("installationUpdate", { action: "add" })),
      this.postActivity(this.createActivity("conversationUpdate", { membersAdded: [BOT] })),
    ]);
  }

  sendInvoke(name: string, value: unknown, replyToId?: string): Promise<BotResponse> {
    return this.postActivity(this.createActivity("invoke", { name, value, replyToId }));
  }

  /** Sends an `Action.Execute`. A card in the response replaces the card of message `messageId`. */
  async executeAction(messageId: string, action: Card): Promise<BotResponse> {
    const response = await this.sendInvoke("adaptiveCard/action", { action, trigger: "manual" }, messageId);
    const { type, value } = (response.body ?? {}) as { type?: string; value: Card };
    if (type === ADAPTIVE_CARD) this.teams.connector.conversations.replaceCard(this.id, messageId, value);
    return response;
  }

  /** Clicks the button `title`. To click on a card that has been replaced, pass an earlier copy of the message. */
  clickButton({ id, card }: Pick<BotMessage, "id" | "card">, title: string, inputs: Fields = {}): Promise<BotResponse> {
    const buttons = getCardButtons(card);
    const button = buttons.find((candidate) => candidate.title === title);
    if (!button) throw new Error(`No button "${title}" among: ${buttons.map((other) => other.title).join(", ")}`);
    const { msteams, ...data } = (button.data ?? {}) as Fields & { msteams?: Fields };
    if (button.type === "Action.Execute") {
      return this.executeAction(id, { type: button.type, title, verb: button.verb, data: { ...data, ...inputs } });
    }
    return this.sendMessage(String(msteams?.text ?? msteams?.value ?? ""), {
      fields: { value: { ...data, ...inputs } },
    });
  }

  openFeedback(messageId: string, reaction: "like" | "dislike"): Promise<BotResponse> {
    return this.sendInvoke(
      "message/fetchTask",
      { data: { actionName: "feedback", actionValue: { reaction } } },
      messageId,
    );
  }

  sendFeedback(messageId: string, reaction: "like" | "dislike", inputs: Fields = {}): Promise<BotResponse> {
    const actionValue = { reaction, feedback: JSON.stringify(inputs) };
    return this.sendInvoke("message/submitAction", { actionName: "feedback", actionValue }, messageId);
  }

  /** Completes a sign-in card by single sign-on, by its button, or by typing the code from the sign-in page. */
  async signIn(
    { signInCard }: Pick<BotMessage, "signInCard">,
    method: "sso" | "button" | "code" = "sso",
  ): Promise<BotResponse> {
    if (!signInCard) throw new Error("The message has no sign-in card");
    const connectionName = String(signInCard.connectionName);
    if (method !== "sso") {
      const code = this.teams.userTokens.createSignInCode(this.user, connectionName);
      return method === "code" ? this.sendMessage(code) : this.sendInvoke("signin/verifyState", { state: code });
    }
    const id = (signInCard.tokenExchangeResource as Fields | undefined)?.id;
    if (!id) throw new Error("The sign-in card does not offer single sign-on");
    const token = await this.teams.userTokens.createSsoToken(this.user);
    return this.sendInvoke("signin/tokenExchange", { id, connectionName, token });
  }

  /** Clicks Stop. Returns false if no stream is open. */
  stopStream(): boolean {
    return this.teams.connector.conversations.stopStream(this.id);
  }
}
