// Translates the page's actions into the activities that a Teams client would send.
import { randomUUID } from "node:crypto";
import * as z from "zod";
import { collapseWhitespace, truncateWithEllipsis } from "../../shared/lib/text.ts";
import { type Activity, type Attachment, type BotResponse, ChatClient, type Mocks } from "../mocks/index.ts";
import type { Action, Upload } from "./action-schema.ts";
import type { ChatDatabase, Collection } from "./database.ts";
import { type ActionResult, type ChatMessage, type FileInfo, isVisibleTo } from "./protocol.ts";
import { replaceMockOrigin } from "./restart.ts";
import { type LocalRoom, USERS } from "./rooms.ts";
import { PageError } from "./server.ts";
import type { Transcript } from "./transcript.ts";

const MAX_STORED_IMAGES = 100;
const MAX_TURN_LABEL_LENGTH = 120;
const MAX_QUOTE_PREVIEW_LENGTH = 160;

const dialogResponseSchema = z.object({
  task: z.object({ value: z.object({ title: z.string(), card: z.object({ content: z.unknown() }) }) }),
});
const messageResponseSchema = z.object({
  value: z.union([z.string(), z.object({ message: z.string() }).transform(({ message }) => message)]),
});

/** Teams escapes these three characters in the text of a message activity. */
const escapeMessageText = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Resolves to the body of `response`. Rejects with a 502 `PageError` if the request fails or the status is not 2xx. */
async function requireSuccess(response: Promise<BotResponse>): Promise<unknown> {
  const { status, body } = await response.catch((): never => {
    throw new PageError(502, "The bot is not responding. Its log is in the terminal.");
  });
  if (status >= 300) throw new PageError(502, `The bot returned HTTP ${status}. Its log is in the terminal.`);
  return body;
}

export class ActionHandler {
  /** Pasted images, by URL path. */
  readonly images: Collection<Buffer>;
  readonly #mocks: Mocks;
  readonly #rooms: readonly LocalRoom[];
  readonly #transcript: Transcript;
  /** By conversation id. */
  readonly #installations: Collection<true>;
  /** The message activities to which the bot has not responded, by id. */
  readonly #unacknowledged: Collection<Activity>;

  constructor(mocks: Mocks, rooms: readonly LocalRoom[], transcript: Transcript, database: ChatDatabase) {
    this.images = database.openCollection("images", MAX_STORED_IMAGES);
    this.#installations = database.openCollection("installations");
    this.#unacknowledged = database.openCollection("unacknowledged_activities");
    this.#mocks = mocks;
    this.#rooms = rooms;
    this.#transcript = transcript;
  }

  /** Posts the messages of the previous run that got no response, as Teams does. The bot ignores those it has stored. */
  redeliverMessages(botUrl: string): void {
    for (const activity of this.#unacknowledged.values()) {
      this.#deliverMessage(replaceMockOrigin(activity, String(activity.serviceUrl), this.#mocks.origin), botUrl);
    }
  }

  async handleAction(action: Action, botUrl: string): Promise<ActionResult | undefined> {
    const { memberId, roomId } = action;
    const room = this.#rooms.find(({ id, memberIds }) => id === roomId && memberIds.includes(memberId));
    if (!room) throw new PageError(404, `Member "${memberId}" has no room "${roomId}".`);
    const { conversationId: id, scope } = room;
    const client = new ChatClient(this.#mocks, { botUrl, id, scope, user: USERS.get(memberId) });
    if (action.type === "open") return void (await this.#installAppOnce(client));
    if (action.type === "send") return void this.#sendMessage(action, room, client, botUrl);

    const message = this.#requireVisibleMessage(action.messageId, action);
    const updateMessage = (changes: Partial<ChatMessage>): void =>
      this.#transcript.upsertMessage({ ...message, ...changes });
    const wasDelivered = room.kind === "personal" || message.mentionsBot || message.privateTo;
    const isEditable = message.senderId === memberId && message.state === "done";
    if ((action.type === "edit" || action.type === "delete") && !isEditable) {
      throw new PageError(403, "You can change only your own messages, and not after deleting them.");
    }
    switch (action.type) {
      case "edit":
        if (wasDelivered) await requireSuccess(client.editMessage(message.id, escapeMessageText(action.text)));
        return void updateMessage({ text: action.text, isEdited: true });
      case "delete":
        if (wasDelivered) await requireSuccess(client.deleteMessage(message.id));
        for (const { imageUrl } of message.files ?? []) if (imageUrl) this.images.delete(imageUrl);
        this.#unacknowledged.delete(message.id);
        return void updateMessage({ text: "", state: "deleted", files: [], quote: undefined });
      case "stop":
        return void client.stopStream();
      case "execute": {
        const { title, verb, data } = action;
        this.#beginTurn(`Pressed "${title}"`, message);
        const body = await requireSuccess(
          client.executeAction(message.id, { type: "Action.Execute", title, verb, data }),
        );
        return { notice: messageResponseSchema.safeParse(body).data?.value };
      }
      case "open-feedback": {
        const body = await requireSuccess(client.openFeedback(message.id, action.reaction));
        const dialog = dialogResponseSchema.safeParse(body).data?.task.value;
        if (!dialog) throw new PageError(502, "The bot returned no feedback form.");
        return { dialog: { title: dialog.title, card: dialog.card.content } };
      }
      case "send-feedback":
        await requireSuccess(client.sendFeedback(message.id, action.reaction, action.inputs));
        return void updateMessage({ reactions: { ...message.reactions, [memberId]: action.reaction } });
      case "sign-in": {
        const cardMessage = client.messages.find(({ id, signInCard }) => id === message.id && signInCard);
        if (!cardMessage) throw new PageError(404, `Message ${message.id} has no sign-in card.`);
        this.#beginTurn("Signed in", message);
        await requireSuccess(client.signIn(cardMessage, "button"));
        return void updateMessage({ isSignedIn: true });
      }
    }
  }

  #requireVisibleMessage(messageId: string, { memberId, roomId }: Action): ChatMessage {
    const message = this.#transcript.getMessage(messageId);
    if (message && isVisibleTo(message, memberId, roomId)) return message;
    throw new PageError(404, `Message ${messageId} was not found.`);
  }

  #beginTurn(label: string, { id, replyToId = id, roomId, privateTo }: ChatMessage): void {
    this.#transcript.upsertTurn({
      id: randomUUID(),
      messageId: replyToId,
      roomId,
      privateTo,
      label: truncateWithEllipsis(collapseWhitespace(label), MAX_TURN_LABEL_LENGTH),
      startedAt: Date.now(),
      steps: [],
    });
  }

  async #installAppOnce(client: ChatClient): Promise<void> {
    if (this.#installations.get(client.id)) return;
    await client.installApp();
    this.#installations.set(client.id, true);
  }

  /** Does not wait for the bot, which may keep the request open until its answer is complete. */
  #sendMessage(action: Extract<Action, { type: "send" }>, room: LocalRoom, client: ChatClient, botUrl: string): void {
    const { memberId, text, quotedMessageId } = action;
    const isShared = room.kind !== "personal";
    const [mentionsBot, isPrivate] = [isShared && action.mentionsBot, isShared && action.isPrivate];
    if (isShared && action.files.some(({ isPasted }) => !isPasted)) {
      throw new PageError(400, "Teams gives a bot files in a personal chat only. Pasted images work everywhere.");
    }
    const quoted = quotedMessageId ? this.#requireVisibleMessage(quotedMessageId, action) : undefined;
    const quotedUser = USERS.get(quoted?.senderId ?? "");
    const uploads = action.files.map((file) => this.#storeUpload(file));
    const activity = client.createMessageActivity(escapeMessageText(text), {
      mention: mentionsBot,
      targeted: isPrivate,
      attachments: uploads.map(({ attachment }) => attachment),
      quote: quoted && { id: quoted.id, text: quoted.text, from: quotedUser },
    });
    const message: ChatMessage = {
      id: activity.id,
      roomId: room.id,
      senderId: memberId,
      timestamp: Date.now(),
      text,
      state: "done",
      mentionsBot,
      privateTo: isPrivate ? memberId : undefined,
      quote: quoted && {
        senderId: quoted.senderId,
        preview: truncateWithEllipsis(
          collapseWhitespace(quotedUser ? quoted.text : quoted.text.replace(/[*`\\]/g, "")),
          MAX_QUOTE_PREVIEW_LENGTH,
        ),
      },
      files: uploads.map(({ fileInfo }) => fileInfo),
    };
    this.#transcript.upsertMessage(message);
    // In a shared conversation, Teams delivers only the messages that mention or target the bot.
    if (isShared && !mentionsBot && !isPrivate) return;
    this.#beginTurn(text.trim() || action.files.map(({ name }) => name).join(", "), message);
    this.#deliverMessage(activity, botUrl);
  }

  #deliverMessage(activity: Activity, botUrl: string): void {
    const setDeliveryError = (deliveryError: string | undefined): void => {
      const message = this.#transcript.getMessage(activity.id);
      if (message && message.deliveryError !== deliveryError)
        this.#transcript.upsertMessage({ ...message, deliveryError });
    };
    this.#unacknowledged.set(activity.id, activity);
    setDeliveryError(undefined);
    const response = this.#mocks.channel.postActivity(botUrl, activity);
    requireSuccess(
      response.then((result) => {
        this.#unacknowledged.delete(activity.id);
        return result;
      }),
    ).catch((error: Error) => setDeliveryError(error.message));
  }

  #storeUpload({ name, base64, isPasted }: Upload): { attachment: Attachment; fileInfo: FileInfo } {
    const { connector } = this.#mocks;
    const content = Buffer.from(base64, "base64");
    const fileInfo = { name, byteCount: content.length };
    if (!isPasted) return { attachment: connector.createFileAttachment(name, content), fileInfo };
    const imageUrl = `/images/${randomUUID()}`;
    this.images.set(imageUrl, content);
    return { attachment: connector.createImageAttachment(content), fileInfo: { ...fileInfo, imageUrl } };
  }
}
