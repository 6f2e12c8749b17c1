// The messages of one reply, by index. Each is posted as a placeholder, and its id is saved before it gets content.
// Edits are idempotent, so a lost response or a crash leaves at worst an empty placeholder, never a second answer.
import type { Caller } from "../domain/inbound.ts";
import { log } from "../lib/log.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import type { ReplyOwner } from "../turns/delivery/reply.ts";
import { wording } from "../wording.ts";
import { type Connector, type SendOptions, toPrivateRecipient } from "./connector.ts";
import {
  ConnectorError,
  isConnectorError,
  isConnectorTimeout,
  isRejection,
  NotProcessedError,
} from "./connector-errors.ts";
import { createTextMessage, MAX_STATUS_LENGTH, type OutgoingActivity, sendFirstAccepted } from "./outgoing-activity.ts";

/** Saved in place of an id before and after a direct post. Part of the storage format. */
const POST_STARTED = "posting";
export const POST_CONFIRMED = "posted";

/** The state of the first message. `detached`: a stream that expired, ended or belongs to another instance. */
export type DeliveryMode = "unopened" | "stream" | "detached" | "message";

export const createPlaceholder = (status: string): OutgoingActivity =>
  createTextMessage(wording.placeholder(truncateWithEllipsis(status, MAX_STATUS_LENGTH)));

export const isDirectPost = (id: string | undefined): boolean => id === POST_STARTED || id === POST_CONFIRMED;

export class MessageList {
  mode: DeliveryMode;
  /** By index, the draft text that Teams has confirmed. */
  draftTexts: string[] = [];
  /** By index, whether the message is targeted although the reply is not. */
  privateFlags: readonly (boolean | undefined)[] = [];
  readonly #connector: Connector;
  readonly #recipient: Caller;
  readonly #save: ReplyOwner["save"];
  readonly #options: SendOptions;
  #ids: string[];
  #timedOutIds: string[];

  constructor(
    connector: Connector,
    recipient: Caller,
    { savedState, save }: Pick<ReplyOwner, "savedState" | "save">,
    options: SendOptions,
  ) {
    this.#connector = connector;
    this.#recipient = recipient;
    this.#save = save;
    this.#options = options;
    this.#ids = savedState?.messageIds ?? [];
    this.#timedOutIds = savedState?.timedOutIds ?? [];
    const savedMode = savedState?.streamed ? "detached" : "message";
    this.mode = this.#ids.length ? savedMode : "unopened";
  }

  get length(): number {
    return this.#ids.length;
  }

  getId(index: number): string {
    return this.#ids[index] ?? "";
  }

  saveId(index: number, id: string): Promise<void> {
    this.#ids = this.#ids.toSpliced(index, 1, id);
    return this.saveState();
  }

  /** With `sequence`, the next attempt continues the stream from that number. */
  saveState(sequence?: number): Promise<void> {
    const timedOutIds = this.#timedOutIds.filter((id) => this.#ids.includes(id));
    const state = {
      messageIds: this.#ids,
      streamed: this.mode !== "message",
      ...(timedOutIds.length > 0 && { timedOutIds }),
    };
    return this.#save(sequence === undefined ? state : { ...state, sequence });
  }

  async postPlaceholder(index: number, recipient: Caller, status: string = wording.status.continuing): Promise<void> {
    const id = await this.#connector
      .postActivity(recipient, createPlaceholder(status), {
        ...this.#options,
        priority: "placeholder",
        isPlaceholder: true,
      })
      .catch((cause) => {
        const isBlocked = recipient === this.#recipient && isConnectorError(cause, "forbidden");
        throw isBlocked ? new ConnectorError("gone", "the bot may not post in the conversation", { cause }) : cause;
      });
    if (!id) throw new ConnectorError("refused", "the connector's response has no message id");
    if (index === 0) this.mode = "message";
    await this.saveId(index, id);
  }

  /** Makes one attempt, since the next draft supersedes this one. */
  async writeDraft(index: number, activity: OutgoingActivity): Promise<void> {
    const options = { ...this.#options, maxAttempts: 1, priority: "draft" } as const;
    try {
      await this.#connector.updateActivity(this.#recipient, this.getId(index), activity, options);
    } catch (error) {
      if (isConnectorTimeout(error) && !this.#timedOutIds.includes(this.getId(index))) {
        this.#timedOutIds = [...this.#timedOutIds, this.getId(index)];
        await this.saveState();
      }
      throw error;
    }
  }

  /** A draft edit that timed out could overwrite the final text at any time, so its message is replaced first. */
  async writeFinal(index: number, recipient: Caller, variants: OutgoingActivity[]): Promise<void> {
    if (this.#timedOutIds.includes(this.getId(index))) {
      await this.replaceMessage(index, recipient, new ConnectorError("unavailable", "a draft edit timed out"));
    }
    await sendFirstAccepted(variants, (variant) =>
      this.#connector.updateActivity(recipient, this.getId(index), variant, this.#options),
    );
  }

  /** Posts a message with its content, at most once across all attempts. Resolves to whether Teams confirmed it. */
  async postDirect(index: number, recipient: Caller, variants: OutgoingActivity[]): Promise<boolean> {
    if (!isDirectPost(this.#ids[index])) {
      await this.saveId(index, POST_STARTED);
      try {
        const options = { ...this.#options, atMostOnce: true };
        await sendFirstAccepted(variants, (variant) => this.#connector.postActivity(recipient, variant, options));
        await this.saveId(index, POST_CONFIRMED);
      } catch (error) {
        if (error instanceof NotProcessedError) {
          // Nothing was posted, so a later attempt may post it.
          this.#ids = this.#ids.slice(0, index);
          await this.saveState();
        }
        if (error instanceof NotProcessedError || !isConnectorError(error, "unavailable")) throw error;
        log.warn("teams.post_unconfirmed", { error });
      }
    }
    return this.#ids[index] === POST_CONFIRMED;
  }

  /** Replaces a missing or uneditable message with a placeholder. Deletes first, so that a crash leaves no duplicate. */
  async replaceMessage(index: number, recipient: Caller, error: ConnectorError): Promise<void> {
    log.warn("teams.message_replaced", { error });
    // The placeholder appears last in the conversation, so the later messages must be sent again after it.
    await this.truncate(index + 1);
    await this.#deleteMessage(index, recipient);
    await this.postPlaceholder(index, recipient);
  }

  /** Deletes the messages from index `length` on. Keeps the first message, and stops at a direct post. */
  async truncate(length: number): Promise<void> {
    for (let last = this.length - 1; last >= Math.max(length, 1) && !isDirectPost(this.#ids[last]); last--) {
      await this.#deleteMessage(last, this.privateFlags[last] ? toPrivateRecipient(this.#recipient) : this.#recipient);
      this.draftTexts = this.draftTexts.slice(0, last);
      this.#ids = this.#ids.slice(0, last);
      await this.saveState();
    }
  }

  async #deleteMessage(index: number, recipient: Caller): Promise<void> {
    await this.#connector.deleteActivity(recipient, this.getId(index), this.#options).catch((error) => {
      if (!isRejection(error)) throw error;
    });
  }
}
