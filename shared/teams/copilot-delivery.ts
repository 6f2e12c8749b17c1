// Delivers a reply to Microsoft 365 Copilot, whose messages cannot be edited: one stream, then whole messages.
// A whole message is sent at least once. Its id is saved afterwards, so a crash or a lost response can duplicate it.
import type { Address, Caller } from "../domain/inbound.ts";
import type { ReplyState } from "../domain/turn.ts";
import { SECOND } from "../lib/time.ts";
import { wording } from "../wording.ts";
import { toPrivateRecipient } from "./connector.ts";
import { ConnectorError, isConnectorError, isRejection } from "./connector-errors.ts";
import type { Delivery, DeliveryOptions } from "./delivery.ts";
import { type DeliveryMode, POST_CONFIRMED } from "./message-list.ts";
import { createTextMessage, type OutgoingActivity, type ReplyPart, sendFirstAccepted } from "./outgoing-activity.ts";
import { MessageStream } from "./stream.ts";

/** Copilot ends a stream at two minutes. Microsoft's Agents SDK closes it at 105 s. */
const MAX_STREAM_DURATION_MS = 100 * SECOND;

export const isCopilotAddress = ({ channelId }: Address): boolean => channelId.endsWith(":COPILOT");

export class CopilotDelivery implements Delivery {
  readonly usesEdits = false;
  /** `detached`: no stream accepts drafts. */
  mode: DeliveryMode;
  readonly #options: DeliveryOptions;
  readonly #stream: MessageStream;
  /** The ids of the delivered parts. With `streamed`, the first is a stream, which is only known to have ended if others follow. */
  #state: ReplyState;

  constructor(options: DeliveryOptions) {
    const { savedState } = options.owner;
    this.#options = options;
    this.#stream = new MessageStream(options);
    this.#state = savedState ?? { messageIds: [], streamed: false };
    this.mode = savedState ? "detached" : "unopened";
  }

  get #streamId(): string | undefined {
    const { streamed, messageIds } = this.#state;
    return streamed && messageIds.length === 1 ? messageIds[0] : undefined;
  }

  async open(status: string): Promise<void> {
    const streamId = await this.#stream.open(status);
    this.mode = streamId ? "stream" : "detached";
    if (streamId) await this.#saveState({ messageIds: [streamId], streamed: true });
  }

  async suspendStream(keepsText: boolean): Promise<void> {
    const { text, sequence, openedAt } = this.#stream;
    if (this.mode !== "stream" || (text && !keepsText)) return;
    await this.#saveState({ ...this.#state, sequence, streamOpenedAt: openedAt });
  }

  showStatus(status: string): Promise<void> {
    return this.#updateStream((streamId) => this.#stream.sendStatus(streamId, status));
  }

  showText([firstPart = ""]: readonly string[]): Promise<void> {
    return this.#updateStream((streamId) => this.#stream.sendText(streamId, createTextMessage(firstPart)));
  }

  abortStreamUpdate(): void {
    this.#stream.abortUpdate();
  }

  async finish(parts: readonly ReplyPart[]): Promise<void> {
    await this.#resumeStream();
    if (this.#streamId && parts[0]) await this.#endStream(this.#streamId, parts[0].variants);
    this.mode = "detached";
    for (const part of parts.slice(this.#state.messageIds.length)) {
      const id = await this.#postPart(part);
      await this.#saveState({ ...this.#state, messageIds: [...this.#state.messageIds, id ?? POST_CONFIRMED] });
    }
  }

  #saveState(state: ReplyState): Promise<void> {
    this.#state = state;
    return this.#options.owner.save(state);
  }

  /** Clears the saved sequence number before using it, since it would be stale after a crash. */
  async #resumeStream(): Promise<void> {
    const { sequence, streamOpenedAt = Date.now(), ...state } = this.#state;
    if (sequence === undefined) return;
    this.mode = "stream";
    this.#stream.sequence = sequence;
    this.#stream.openedAt = streamOpenedAt;
    await this.#saveState(state);
  }

  async #updateStream(send: (streamId: string) => Promise<void>): Promise<void> {
    await this.#resumeStream();
    const streamId = this.#streamId;
    if (this.mode !== "stream" || !streamId) return;
    const isExpiring = Date.now() - this.#stream.openedAt >= MAX_STREAM_DURATION_MS;
    if (isExpiring) return this.#abandonStream(streamId, wording.answerFollows);
    await send(streamId).catch((error) => {
      if (!isRejection(error)) throw error;
      this.mode = "detached";
    });
  }

  /** Ends the stream with `variants`. If that is impossible, abandons it, so that they are posted instead. */
  async #endStream(streamId: string, variants: OutgoingActivity[]): Promise<void> {
    if (!this.#stream.isExtendedBy(variants)) return this.#abandonStream(streamId, wording.withdrawn);
    if (!(await this.#stream.sendFinal(streamId, variants))) await this.#abandonStream(streamId, wording.answerFollows);
  }

  /** Forgets the stream before closing it with `notice`, so that no attempt takes it for the delivered answer. */
  async #abandonStream(streamId: string, notice: string): Promise<void> {
    this.mode = "detached";
    await this.#saveState({ messageIds: [], streamed: false });
    await this.#stream.closeWithNotice(streamId, notice);
  }

  async #postPart({ variants, isPrivate }: ReplyPart): Promise<string | undefined> {
    const { connector, recipient, sendOptions } = this.#options;
    const target: Caller = isPrivate ? toPrivateRecipient(recipient) : recipient;
    try {
      return await sendFirstAccepted(variants, (variant) => connector.postActivity(target, variant, sendOptions));
    } catch (cause) {
      if (!isConnectorError(cause, "forbidden")) throw cause;
      throw new ConnectorError("gone", "the bot may not post in the conversation", { cause });
    }
  }
}
