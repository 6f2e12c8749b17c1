// Buffers a turn's output and sends it at the rates that Teams allows, so that the model stream never awaits a request.
import { type Caller, isShared } from "../domain/inbound.ts";
import type { Outcome } from "../domain/outcome.ts";
import type { ReplyState } from "../domain/turn.ts";
import { AppError } from "../lib/errors.ts";
import { log } from "../lib/log.ts";
import { SECOND } from "../lib/time.ts";
import { getStableDraft } from "../markdown/extended.ts";
import { splitMarkdown } from "../markdown/split.ts";
import { ChannelUnavailableError, type ReplyOwner, type ReplyWriter } from "../turns/delivery/reply.ts";
import { wording } from "../wording.ts";
import type { Connector } from "./connector.ts";
import { isConnectorError } from "./connector-errors.ts";
import { CopilotDelivery, isCopilotAddress } from "./copilot-delivery.ts";
import { type Delivery, type DeliveryOptions, TeamsDelivery } from "./delivery.ts";
import { isDirectPost } from "./message-list.ts";
import type { ReplyPart } from "./outgoing-activity.ts";

const STREAM_INTERVAL_MS = SECOND;
/** Edits count toward a conversation's limit of 1,800 requests an hour. */
const EDIT_INTERVAL_MS = 2.5 * SECOND;
/** Stop sends no event and only fails the next write, so an idle stream repeats its last update. Copilot needs it too. */
const KEEP_ALIVE_INTERVAL_MS = 3 * SECOND;
/** Until text is sent, each delta triggers an update. From this length on, the intervals apply regardless. */
const MAX_UNPACED_LENGTH = 200;
/** Spreads a burst over several updates, so that each opens at most one further message. */
const MAX_CHARACTERS_PER_UPDATE = 20_000;
/** Teams requires a stream's requests to be sequential, but the final message waits only this long for an update. */
const PENDING_UPDATE_TIMEOUT_MS = SECOND;
const PROBE_OPTIONS = { maxAttempts: 1, priority: "draft" } as const;
const STOP_REQUESTED = new AppError("stopped", "the user sent /stop");
const REPLY_CLOSED = new AppError("abandoned", "the reply writer was closed");

export interface PacedReplyOptions extends Omit<DeliveryOptions, "owner" | "sendOptions"> {
  owner: ReplyOwner;
  composeParts(outcome: Outcome): Promise<ReplyPart[]>;
}

export class PacedReply implements ReplyWriter {
  readonly #stopController = new AbortController();
  /** Aborts on `close`, or when a method of the owner rejects. Nothing is sent afterwards. */
  readonly #closeController = new AbortController();
  /** Aborts the waits of throttled requests, on `pause` and `close`. */
  readonly #waitController = new AbortController();
  readonly #connector: Connector;
  readonly #recipient: Caller;
  readonly #owner: ReplyOwner;
  readonly #delivery: Delivery;
  readonly #composeParts: PacedReplyOptions["composeParts"];
  #status: string = wording.status.thinking;
  #text = "";
  /** The content of the latest request, confirmed or not. */
  #lastSent = { status: "", text: "" };
  #deliveredText = "";
  /** Whether `#status` or `#text` has changes that no update has processed. */
  #isDirty = false;
  #areUpdatesEnabled = true;
  #isFinalReady = false;
  /** Whether Teams accepts nothing more, after the Stop button or because the bot was blocked or removed. */
  #isStoppedByChannel = false;
  /** The message ids that `#owner` has stored. */
  #savedIds: readonly string[];
  #lastRequestEndedAt = 0;
  /** When an update last processed `#text`, and up to which length. */
  #lastProcessedAt = 0;
  #processedLength = 0;
  #timer: NodeJS.Timeout | undefined;
  #pendingUpdate: Promise<void> | undefined;

  constructor({ owner, composeParts, ...options }: PacedReplyOptions) {
    const { savedState } = owner;
    const isCopilot = isCopilotAddress(options.recipient.address);
    this.#connector = options.connector;
    this.#recipient = options.recipient;
    this.#owner = owner;
    this.#savedIds = savedState?.messageIds ?? [];
    this.#composeParts = composeParts;
    this.#delivery = new (isCopilot ? CopilotDelivery : TeamsDelivery)({
      ...options,
      owner: { savedState, save: (state) => this.#saveState(state, !isCopilot) },
      sendOptions: {
        beforeAttempt: () => this.#runOrClose(() => owner.confirmOwnership()),
        isFinalReady: () => this.#isFinalReady,
        signal: this.#waitController.signal,
      },
    });
  }

  get stopSignal(): AbortSignal {
    return this.#stopController.signal;
  }

  requestStop(): void {
    this.#disableUpdates();
    this.#stopController.abort(STOP_REQUESTED);
  }

  setStatus(text: string): void {
    if (this.#lastSent.text || !text.trim()) return;
    this.#status = text;
    this.#isDirty = true;
    this.#scheduleUpdate();
  }

  append(delta: string): void {
    const isScheduled = this.#isDirty && this.#text;
    this.#text += delta;
    this.#isDirty = true;
    if (!isScheduled) this.#scheduleUpdate();
  }

  getDeliveredText(): string {
    return this.stopSignal.reason === STOP_REQUESTED ? this.#text : this.#deliveredText;
  }

  async finish(outcome: Outcome): Promise<"delivered" | "stopped"> {
    this.#disableUpdates();
    this.#isFinalReady = true;
    if (this.#pendingUpdate) {
      this.#timer = setTimeout(() => this.#delivery.abortStreamUpdate(), PENDING_UPDATE_TIMEOUT_MS);
    }
    const [parts] = await Promise.all([this.#composeParts(outcome), this.#pendingUpdate]);
    clearTimeout(this.#timer);
    if (this.#isStoppedByChannel) return "stopped";
    this.#closeController.signal.throwIfAborted();
    try {
      await this.#delivery.finish(parts);
    } catch (error) {
      if (this.#handleStopError(error)) return "stopped";
      if (!isConnectorError(error, "unavailable")) throw error;
      // A 500 can mean an outage, or a message that Teams will never accept.
      const isPartial = error.status === 500 && (await this.#probeConnector());
      throw new ChannelUnavailableError(this.#connector.getRetryAfterMs(this.#recipient), error, isPartial);
    }
    this.#deliveredText = this.#text;
    return "delivered";
  }

  async pause(keepsText = false): Promise<void> {
    this.#disableUpdates();
    this.#waitController.abort(REPLY_CLOSED);
    await this.#pendingUpdate;
    await this.#delivery.suspendStream(keepsText);
  }

  close(): void {
    this.#disableUpdates();
    this.#closeController.abort(REPLY_CLOSED);
    this.#waitController.abort(REPLY_CLOSED);
    this.#delivery.abortStreamUpdate();
  }

  /** Sends a typing indicator, which leaves no message. Resolves to whether the connector is available. */
  #probeConnector(): Promise<boolean> {
    return this.#connector.postActivity(this.#recipient, { type: "typing" }, PROBE_OPTIONS).then(
      () => true,
      (error) => !isConnectorError(error, "unavailable"),
    );
  }

  async #runOrClose(operation: () => Promise<void>): Promise<void> {
    const { signal } = this.#closeController;
    signal.throwIfAborted();
    await operation().catch((error) => this.#closeController.abort(error));
    signal.throwIfAborted();
  }

  /** With `canDelete`, deletes a new placeholder whose id was not stored, since no later attempt could find it. */
  async #saveState(state: ReplyState, canDelete: boolean): Promise<void> {
    const newId = state.messageIds.find((id) => !this.#savedIds.includes(id) && !isDirectPost(id));
    const wasClosed = this.#closeController.signal.aborted;
    try {
      await this.#runOrClose(() => this.#owner.save(state));
      this.#savedIds = state.messageIds;
    } catch (error) {
      if (canDelete && newId && (wasClosed || (await this.#owner.isUnsaved(newId)))) {
        await this.#connector.discardPlaceholder(this.#recipient, newId);
      }
      throw error;
    }
  }

  /** In a shared conversation Stop does not end the answer, so it need not be detected. */
  get #needsKeepAlive(): boolean {
    return this.#delivery.mode === "stream" && !isShared(this.#recipient.address);
  }

  #disableUpdates(): void {
    this.#areUpdatesEnabled = false;
    clearTimeout(this.#timer);
  }

  /** Aborts `stopSignal` and returns true if `error` means that the user pressed Stop, or blocked or removed the bot. */
  #handleStopError(error: unknown): boolean {
    if (!isConnectorError(error, "cancelled", "gone")) return false;
    log.info("teams.reply_stopped", { error });
    this.#isStoppedByChannel = true;
    this.#stopController.abort(error);
    return true;
  }

  /** Returns epoch milliseconds, or undefined if no update is needed. */
  #getNextUpdateTime(): number | undefined {
    const { mode, usesEdits } = this.#delivery;
    if (!this.#isDirty) return this.#needsKeepAlive ? this.#lastRequestEndedAt + KEEP_ALIVE_INTERVAL_MS : undefined;
    const isFirstText = this.#text && !this.#lastSent.text && this.#processedLength < MAX_UNPACED_LENGTH;
    if (mode === "unopened" || isFirstText) return 0;
    const intervalMs = usesEdits ? EDIT_INTERVAL_MS : STREAM_INTERVAL_MS;
    return Math.max(this.#lastRequestEndedAt, this.#lastProcessedAt) + intervalMs;
  }

  #scheduleUpdate(): void {
    if (this.#pendingUpdate || !this.#areUpdatesEnabled) return;
    clearTimeout(this.#timer);
    const updateTime = this.#getNextUpdateTime();
    if (updateTime === undefined) return;
    const delayMs = updateTime - Date.now();
    if (delayMs > 0) this.#timer = setTimeout(() => this.#startUpdate(), delayMs);
    else this.#startUpdate();
  }

  #startUpdate(): void {
    // Deferred to a microtask, so that deltas appended synchronously share one request.
    this.#pendingUpdate = Promise.resolve()
      .then(() => this.#sendUpdate())
      .catch((error) => this.#handleUpdateError(error))
      .then(() => {
        this.#pendingUpdate = undefined;
        this.#scheduleUpdate();
      });
  }

  /** Schedules the current content again, after a full interval. */
  #postponeUpdate(): void {
    this.#lastRequestEndedAt = Date.now();
    this.#lastSent.status = "";
    this.#processedLength = Math.max(this.#processedLength, MAX_UNPACED_LENGTH);
    this.#isDirty = true;
  }

  #handleUpdateError(error: unknown): void {
    if (isConnectorError(error, "unavailable") && this.#delivery.mode !== "unopened") {
      this.#postponeUpdate();
      return;
    }
    // `finish` still attempts the final message.
    this.#disableUpdates();
    if (!this.#handleStopError(error) && !this.#closeController.signal.aborted && error !== REPLY_CLOSED) {
      log.warn("teams.updates_ended", { error });
    }
  }

  async #sendUpdate(): Promise<void> {
    const delivery = this.#delivery;
    const status = this.#status;
    if (delivery.mode === "unopened") {
      this.#lastSent.status = status;
      await delivery.open(status);
      this.#isDirty = Boolean(this.#text) || this.#status !== status;
    } else {
      if (!this.#areUpdatesEnabled) return;
      if (this.#connector.isThrottled(this.#recipient)) return this.#postponeUpdate();
      const availableText = this.#text.slice(0, this.#processedLength + MAX_CHARACTERS_PER_UPDATE);
      this.#isDirty = availableText.length < this.#text.length;
      this.#lastProcessedAt = Date.now();
      this.#processedLength = availableText.length;
      const text = getStableDraft(availableText);
      const hasChanged = text ? text !== this.#deliveredText : status !== this.#lastSent.status;
      const idleMs = Date.now() - this.#lastRequestEndedAt;
      if (!hasChanged && !(this.#needsKeepAlive && idleMs >= KEEP_ALIVE_INTERVAL_MS)) return;
      this.#lastSent = { status, text };
      await (text ? delivery.showText(splitMarkdown(text)) : delivery.showStatus(status));
      this.#deliveredText = text;
    }
    this.#lastRequestEndedAt = Date.now();
  }
}
