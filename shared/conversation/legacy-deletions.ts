// Release 0.1.0 removed only the text of a deleted message. This erases its answers and quotes, once per conversation.
import { listMessageIds } from "../domain/erased-content.ts";
import type { ConversationSummary, Head } from "../domain/records.ts";
import { log } from "../lib/log.ts";
import { Conversation } from "./conversation.ts";
import { createRequestErasure, eraseQuotes } from "./erase-content.ts";
import { loadRequest } from "./requests.ts";
import { retryTransient } from "./retry-transient.ts";
import { type Store, StoreError } from "./store.ts";

const getLastLegacySequence = ({ firstFilterableSeq, nextSeq }: Head): number => (firstFilterableSeq ?? nextSeq) - 1;

/** Makes no request. Each deletion under 0.1.0 incremented `summary.revision`. */
export function mayHaveLegacyDeletions({ head, summary }: { head?: Head; summary?: ConversationSummary }): boolean {
  if (!head || !summary?.revision || head.areLegacyDeletionsErased) return false;
  return getLastLegacySequence(head) > 0;
}

async function eraseDeletedRequests(conversation: Conversation): Promise<void> {
  const { store, key, head } = conversation;
  const deletedSeqs: number[] = [];
  for await (const turn of store.scanTurns(key, { kind: "all", lastSeq: getLastLegacySequence(head) })) {
    if (turn.revision?.isDeleted && turn.trigger.kind === "message") deletedSeqs.push(turn.seq);
  }
  const messageIds = new Set<string>();
  for (const seq of deletedSeqs) {
    await conversation.update(async () => {
      const turn = await conversation.findTurn(seq);
      if (!turn?.revision?.isDeleted) return undefined;
      const { turns } = await loadRequest(conversation, turn);
      for (const id of turns.flatMap(listMessageIds)) messageIds.add(id);
      return createRequestErasure(conversation, turns, turn.revision.at);
    });
  }
  if (messageIds.size) {
    await eraseQuotes(conversation, { messageIds, firstSeq: (deletedSeqs.at(-1) ?? 0) + 1, ownerKeys: new Set() });
    await store.deleteReplacedParts(key);
  }
  await conversation.update(() => ({ head: { ...conversation.head, areLegacyDeletionsErased: true } }));
}

/** Idempotent. An unreadable turn is logged, so that one damaged row does not block its conversation. */
export async function eraseLegacyDeletions(conversation: Conversation): Promise<void> {
  try {
    await retryTransient(() => eraseDeletedRequests(conversation));
  } catch (error) {
    if (!(error instanceof StoreError) || error.code !== "unreadable") throw error;
    log.error("deletions.not_erased", { conversation: conversation.key, error });
  }
}

/** For a caller without a snapshot. Reads no turn unless conversation `key` may have such deletions. */
export async function eraseLegacyDeletionsByKey(store: Store, key: string): Promise<void> {
  if (mayHaveLegacyDeletions(await store.load(key, 0))) await eraseLegacyDeletions(await Conversation.load(store, key));
}
