// Records the attachments that were refused without a turn, so that later turns do not take an older file for them.
import type { Address } from "../domain/inbound.ts";
import { LIMITS } from "../domain/limits.ts";
import type { Head } from "../domain/records.ts";
import type { Conversation } from "./conversation.ts";

/** One public and one private refusal can precede each pending turn, and the next one. */
const MAX_REFUSALS = 2 * (LIMITS.pendingTurns + 1);

/** Writes at most once between two turns, so that a burst of refused messages causes no burst of writes. */
export function recordFileRefusal(conversation: Conversation, { isPrivate }: Address): Promise<void> {
  return conversation.update(() => {
    const { head, turns } = conversation;
    const { nextSeq, fileRefusals = [] } = head;
    const hasOlderFile = turns.some(({ trigger }) => trigger.kind === "message" && trigger.files.length > 0);
    const isRecorded = fileRefusals.some((refusal) => refusal.nextSeq === nextSeq && refusal.isPrivate === isPrivate);
    if (!hasOlderFile || isRecorded) return undefined;
    return { head: { ...head, fileRefusals: [...fileRefusals, { nextSeq, isPrivate }].slice(-MAX_REFUSALS) } };
  });
}

/** Whether an attachment was refused after turn `afterSeq` and before `turn`. The head stores no user ids. */
export function hasFileRefusal(head: Head, afterSeq: number, turn: { seq: number; address: Address }): boolean {
  return (head.fileRefusals ?? []).some(
    ({ nextSeq, isPrivate }) => nextSeq > afterSeq && nextSeq <= turn.seq && (!isPrivate || turn.address.isPrivate),
  );
}
