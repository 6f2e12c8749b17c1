// Closes the approval card of a request whose message was edited or deleted.
import type { Turn } from "../../domain/turn.ts";
import type { ReplyService } from "./reply.ts";

/**
 * Does nothing unless `turn` ended in an approval card that `turn.revision` has withdrawn. `turn` must be the last of
 * its request. Until it is settled its card may still be in transit, so the worker that settles it calls this too.
 */
export async function closeWithdrawnCard(replyService: Pick<ReplyService, "withdrawCard">, turn: Turn): Promise<void> {
  const { state, result, revision, reply } = turn;
  if (!revision || state !== "settled" || result?.outcome.kind !== "question") return;
  const { question } = result.outcome;
  const messageId = reply?.messageIds.at(-1);
  if (question.kind !== "approval" || question.revisionAt === revision.at || !messageId) return;
  await replyService.withdrawCard(turn, messageId, revision.isDeleted ? undefined : question);
}
