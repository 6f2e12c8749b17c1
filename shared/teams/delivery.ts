// Chooses how each draft and each final part of a reply reaches Teams: by stream, by edit, or in a new message.
import { type Caller, isShared } from "../domain/inbound.ts";
import { log } from "../lib/log.ts";
import type { ReplyOwner } from "../turns/delivery/reply.ts";
import { wording } from "../wording.ts";
import { toPrivateRecipient } from "./connector.ts";
import { isRejection } from "./connector-errors.ts";
import { createPlaceholder, type DeliveryMode, MessageList } from "./message-list.ts";
import { AI_LABEL_ENTITY, createTextMessage, type OutgoingActivity, type ReplyPart } from "./outgoing-activity.ts";
import { MessageStream, type StreamOptions } from "./stream.ts";

export interface DeliveryOptions extends StreamOptions {
  owner: Pick<ReplyOwner, "savedState" | "save">;
}

/** Calls must not overlap. Methods reject with `ConnectorError`, or with an error of `owner` or `sendOptions`. */
export interface Delivery {
  readonly mode: DeliveryMode;
  /** Whether the next draft requires an edit. */
  readonly usesEdits: boolean;
  /** Opens the first message, with `status` as its only content. */
  open(status: string): Promise<void>;
  /** Lets the next attempt resume the stream, if it contains no text or that attempt `keepsText`. */
  suspendStream(keepsText: boolean): Promise<void>;
  showStatus(status: string): Promise<void>;
  /** `parts` must extend those of the previous call. */
  showText(parts: readonly string[]): Promise<void>;
  /** Rejects a `showStatus` or `showText` that awaits a stream update. One that awaits an edit is unaffected. */
  abortStreamUpdate(): void;
  /** Sends the final messages. Idempotent. */
  finish(parts: readonly ReplyPart[]): Promise<void>;
}

/** A draft carries the AI label, since it stays visible if its attempt ends early. */
const createDraftEdit = (message: OutgoingActivity): OutgoingActivity => ({ ...message, entities: [AI_LABEL_ENTITY] });

export class TeamsDelivery implements Delivery {
  readonly #recipient: Caller;
  readonly #messages: MessageList;
  readonly #stream: MessageStream;
  /** Set until the stream that an earlier attempt suspended is resumed. */
  #suspendedSequence: number | undefined;

  constructor(options: DeliveryOptions) {
    const { connector, recipient, owner, sendOptions } = options;
    this.#recipient = recipient;
    this.#messages = new MessageList(connector, recipient, owner, sendOptions);
    this.#stream = new MessageStream(options);
    this.#suspendedSequence = owner.savedState?.sequence;
  }

  get mode(): DeliveryMode {
    return this.#messages.mode;
  }

  get usesEdits(): boolean {
    return this.mode !== "stream" || this.#messages.length > 1;
  }

  /** Opens the first message: a stream if Teams allows one, otherwise a placeholder. */
  async open(status: string): Promise<void> {
    const streamId = await this.#stream.open(status);
    if (!streamId) return this.#messages.postPlaceholder(0, this.#recipient, status);
    this.#messages.mode = "stream";
    await this.#messages.saveId(0, streamId);
  }

  async suspendStream(keepsText: boolean): Promise<void> {
    const isResumable = this.mode === "stream" && (keepsText || !this.#stream.text);
    if (isResumable) await this.#messages.saveState(this.#stream.sequence);
  }

  async showStatus(status: string): Promise<void> {
    await this.#resumeStream();
    // A status must not replace the text of an earlier attempt.
    if (this.mode === "detached") return;
    await this.#updateFirstMessage(createPlaceholder(status), (id) => this.#stream.sendStatus(id, status));
  }

  /** The stream stays open during later parts, so that Stop works. */
  async showText(parts: readonly string[]): Promise<void> {
    const messages = this.#messages;
    await this.#resumeStream();
    await messages.truncate(parts.length);
    for (const [index, markdown] of parts.entries()) {
      const isStreamed = index === 0 && this.mode === "stream";
      if (!isStreamed && markdown === messages.draftTexts[index]) continue;
      const message = createTextMessage(markdown);
      const edit = createDraftEdit(message);
      if (index >= messages.length) await messages.postPlaceholder(index, this.#recipient);
      if (index === 0) await this.#updateFirstMessage(edit, (id) => this.#stream.sendText(id, message));
      else await messages.writeDraft(index, edit);
      messages.draftTexts[index] = markdown;
    }
  }

  abortStreamUpdate(): void {
    this.#stream.abortUpdate();
  }

  /** Also deletes the messages that `parts` do not need. */
  async finish(parts: readonly ReplyPart[]): Promise<void> {
    await this.#resumeStream();
    if (this.mode === "unopened") await this.open(wording.status.thinking);
    await this.#messages.truncate(parts.filter(({ isDirectPost }) => !isDirectPost).length);
    this.#messages.privateFlags = parts.map(({ isPrivate }) => isPrivate);
    for (const [index, part] of parts.entries()) {
      if (index === 0 && this.mode === "stream" && (await this.#endStream(part.variants))) continue;
      if (part.isPrivate && isShared(this.#recipient.address)) await this.#sendPrivatePart(index, part);
      else await this.#sendPart(index, part, this.#recipient);
    }
  }

  /** Clears the saved sequence number before using it, since it would be stale after a crash. */
  async #resumeStream(): Promise<void> {
    if (this.#suspendedSequence === undefined) return;
    this.#messages.mode = "stream";
    this.#stream.sequence = this.#suspendedSequence;
    this.#suspendedSequence = undefined;
    await this.#messages.saveState();
  }

  /** On a rejection, falls back from the stream to an edit, and from that to a new message. */
  async #updateFirstMessage(edit: OutgoingActivity, updateStream: (id: string) => Promise<void>): Promise<void> {
    const messages = this.#messages;
    const { mode } = messages;
    try {
      if (mode === "stream") await updateStream(messages.getId(0));
      else await messages.writeDraft(0, edit);
      if (mode === "detached") messages.mode = "message";
    } catch (error) {
      if (mode === "message" || !isRejection(error)) throw error;
      if (mode === "stream") messages.mode = "detached";
      else await messages.replaceMessage(0, this.#recipient, error);
      await this.#updateFirstMessage(edit, updateStream);
    }
  }

  /** Resolves to whether the stream ended with one of `variants`. */
  async #sendStreamFinal(variants: OutgoingActivity[]): Promise<boolean> {
    try {
      return await this.#stream.sendFinal(this.#messages.getId(0), variants);
    } finally {
      this.#messages.mode = "detached";
    }
  }

  /** Resolves to whether the first message now contains one of `variants`. */
  async #endStream(variants: OutgoingActivity[]): Promise<boolean> {
    const isExtended = this.#stream.isExtendedBy(variants);
    if (isExtended && (await this.#sendStreamFinal(variants))) return true;
    if (isExtended && variants[0]?.text) return false;
    // A stream cannot retract text, and this one has rejected its card. It is closed with text, and then edited.
    this.#messages.mode = "detached";
    await this.#stream.closeWithNotice(
      this.#messages.getId(0),
      isExtended ? wording.cardIntroduction : wording.withdrawn,
    );
    await this.#sendPart(0, { variants }, this.#recipient, false);
    return true;
  }

  async #sendPart(index: number, part: ReplyPart, recipient: Caller, mayEndStream = true): Promise<void> {
    const messages = this.#messages;
    const { variants } = part;
    if (part.isDirectPost) {
      const isConfirmed = await messages.postDirect(index, recipient, variants);
      return isConfirmed ? undefined : this.#replaceNotice(index - 1, wording.signIn.cardInDoubt);
    }
    if (index >= messages.length) await messages.postPlaceholder(index, recipient);
    try {
      await messages.writeFinal(index, recipient, variants);
    } catch (error) {
      if (!isRejection(error)) throw error;
      const isDetachedStream = index === 0 && this.mode === "detached";
      if (!isDetachedStream && error.code !== "refused") throw error;
      if (isDetachedStream && mayEndStream && (await this.#sendStreamFinal(variants))) return;
      await messages.replaceMessage(index, recipient, error);
      await messages.writeFinal(index, recipient, variants);
    }
  }

  /** Some tenants reject targeted messages. A private part becomes public only with `mayBePublic`. */
  async #sendPrivatePart(index: number, part: ReplyPart): Promise<void> {
    try {
      await this.#sendPart(index, part, toPrivateRecipient(this.#recipient));
    } catch (error) {
      if (!isRejection(error)) throw error;
      log.warn("teams.private_message_refused", { error });
      await this.#messages.truncate(index);
      if (part.mayBePublic) await this.#sendPart(index - 1, { variants: part.variants }, this.#recipient, false);
      else await this.#replaceNotice(index - 1, wording.askInPersonalChat);
    }
  }

  /** Rewrites the notice at `index`, which introduces a part that may not have been delivered. */
  #replaceNotice(index: number, notice: string): Promise<void> {
    return this.#sendPart(index, { variants: [createTextMessage(notice)] }, this.#recipient, false);
  }
}
