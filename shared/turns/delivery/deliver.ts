// Connects a turn's lease to the channel's reply writer, and delivers the stored result.
import type { Lease } from "../../conversation/lease.ts";
import { formatAssistantText, getCitations } from "../../conversation/transcript.ts";
import { getMessageRecordId } from "../../domain/keys.ts";
import { LIMITS } from "../../domain/limits.ts";
import type { Outcome } from "../../domain/outcome.ts";
import type { DeduplicationRecord } from "../../domain/records.ts";
import { isBlocked } from "../../domain/request.ts";
import { createHandoff } from "../../domain/transitions.ts";
import type { ReplyState, TurnResult } from "../../domain/turn.ts";
import { log } from "../../lib/log.ts";
import { HOUR, MINUTE, SECOND } from "../../lib/time.ts";
import { closeOpenFence } from "../../markdown/scanner.ts";
import { wording } from "../../wording.ts";
import { createPartialAnswer, describeSources, describeWrites } from "./outcomes.ts";
import { ChannelUnavailableError, type ReplyService, type ReplyWriter } from "./reply.ts";

/** Until a result is this old, an attempt that finds the channel unavailable does not count towards `LIMITS.attempts`. */
export const MAX_DELIVERY_AGE_MS = 6 * HOUR;
/** The same for a partial failure. It is shorter, since the conversation's later turns could be delivered meanwhile. */
const MAX_PARTIAL_FAILURE_AGE_MS = 10 * MINUTE;
const MIN_RETRY_DELAY_MS = 5 * SECOND;
const MAX_RETRY_DELAY_MS = 10 * MINUTE;
/** Holds the lease between two attempts at delivery, so that no worker claims the turn early. */
const RETRY_LEASE_OWNER = "delivery-retry";

/** The writer stores its message ids under `lease`, and sends nothing once the lease is lost. */
export function openReply(replyService: ReplyService, lease: Lease): ReplyWriter {
  const save = (reply: ReplyState): Promise<void> =>
    lease.write((turn) => {
      const messageRecords = reply.messageIds
        .filter((id) => !turn.reply?.messageIds.includes(id))
        .map((id): DeduplicationRecord => ({ kind: "deduplication", id: getMessageRecordId(id), seq: turn.seq }));
      return { put: [{ ...turn, reply }, ...messageRecords] };
    });

  /** A failed `save` may have been committed. Once another commit has fenced it out, its record shows whether it was. */
  async function isUnsaved(messageId: string): Promise<boolean> {
    if (!lease.lost.aborted || lease.lost.reason.cause) return false;
    const { store, key } = lease.conversation;
    return store.get(key, { kind: "deduplication", id: getMessageRecordId(messageId) }).then(
      (record) => !record,
      () => false,
    );
  }

  const { turn, stopRequested } = lease;
  const reply = replyService.open(turn, {
    savedState: turn.reply,
    save,
    isUnsaved,
    confirmOwnership: () => lease.confirm(),
  });
  if (stopRequested.aborted) reply.requestStop();
  else stopRequested.addEventListener("abort", () => reply.requestStop());
  return reply;
}

/** Returns the delay before the next attempt at a message that has been undeliverable for `ageMs`. */
export function getRetryDelayMs(ageMs: number, retryAfterMs: number): number {
  const backoffMs = Math.min(MAX_RETRY_DELAY_MS, Math.max(MIN_RETRY_DELAY_MS, ageMs / 4));
  return Math.round(Math.max(backoffMs, Math.min(retryAfterMs, HOUR)));
}

const isDeferrable = (error: unknown, ageMs: number): error is ChannelUnavailableError =>
  error instanceof ChannelUnavailableError &&
  ageMs <= (error.isPartial ? MAX_PARTIAL_FAILURE_AGE_MS : MAX_DELIVERY_AGE_MS);

/** Returns the turn to the queue for `delayMs`. Its recovery message resumes it. */
async function deferDelivery(lease: Lease, delayMs: number): Promise<void> {
  log.warn("turn.delivery_deferred", { reference: lease.turn.traceId, ms: delayMs });
  await lease.release((turn) => {
    const { head, put } = createHandoff(lease.conversation.head, turn);
    return { head: { ...head, lease: { owner: RETRY_LEASE_OWNER, expiresAt: Date.now() + delayMs } }, put };
  });
}

/** The final message after `/stop`: the text so far, then `notes`. */
function createStopOutcome(outcome: Outcome, notes: string[]): Outcome {
  const text = notes.join("\n\n");
  if (outcome.kind !== "answer" || !outcome.text.trim()) return { kind: "notice", text };
  return { ...outcome, text: `${closeOpenFence(outcome.text.trimEnd())}\n\n${text}` };
}

/** Returns `result`, or what replaces it in the history if the user stopped the answer or it was undeliverable. */
export async function deliverResult(
  result: TurnResult,
  { lease, reply, replyService }: { lease: Lease; reply: ReplyWriter; replyService: ReplyService },
): Promise<TurnResult> {
  const { turn } = lease;
  const writeNotes = describeWrites(result.writes);
  async function sendNotice(paragraphs: string[]): Promise<void> {
    await lease.confirm();
    await replyService.sendNotice(turn, paragraphs.join("\n\n"));
  }

  async function sendFinal(outcome: Outcome): Promise<boolean> {
    try {
      return (await reply.finish(outcome)) === "delivered";
    } catch (error) {
      const ageMs = Date.now() - result.decidedAt;
      if (isDeferrable(error, ageMs)) await deferDelivery(lease, getRetryDelayMs(ageMs, error.retryAfterMs));
      else if (turn.attemptCount === LIMITS.attempts) {
        // Messages are filled in order, so only the last can be a placeholder.
        await lease.confirm();
        await replyService.discardMessages(turn, lease.turn.reply?.messageIds.slice(-1) ?? []);
      }
      throw error;
    }
  }

  if (turn.attemptCount > LIMITS.attempts) {
    log.error("turn.failed", { reference: turn.traceId, reason: "undeliverable" });
    // Teams may accept a short new message although it rejects edits. Only one attempt sends it, so it is not repeated.
    if (turn.attemptCount === LIMITS.attempts + 1)
      await sendNotice([wording.failed.undelivered(turn.traceId), ...writeNotes]);
    return isBlocked(result) ? result : { ...result, status: "failed" };
  }
  if (result.status !== "stopped" && (await sendFinal(result.outcome))) return result;
  const isStopConfirmed =
    result.status === "stopped" &&
    turn.isStopRequested &&
    (await sendFinal(createStopOutcome(result.outcome, [wording.stopped, ...writeNotes])));
  // A stopped message accepts no more text. The user and the history must still learn of writes, or they are repeated.
  // It gets no citations either, so its markers need their sources.
  const deliveredText = result.status === "stopped" ? formatAssistantText(result.outcome) : reply.getDeliveredText();
  const notes = [...writeNotes, ...describeSources(deliveredText, getCitations(turn))];
  if (notes.length && !isStopConfirmed) await sendNotice(notes);
  if (isBlocked(result)) return result;
  const text = [deliveredText, ...writeNotes].filter(Boolean).join("\n\n");
  return { ...result, status: "stopped", outcome: createPartialAnswer(text, getCitations(turn)) };
}
