// One attempt at a claimed turn: execute it, store its result, deliver the result, and settle the turn.

import type { Conversation } from "../../conversation/conversation.ts";
import type { Lease } from "../../conversation/lease.ts";
import { eraseLegacyDeletions, mayHaveLegacyDeletions } from "../../conversation/legacy-deletions.ts";
import { indexParticipant } from "../../conversation/participants.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import type { FileStore, Queues, UserStore } from "../../conversation/store.ts";
import { hasErasedAnswer } from "../../domain/erased-content.ts";
import { getBlobIndex } from "../../domain/file.ts";
import { createHandoff, withClaim, withoutLease } from "../../domain/transitions.ts";
import type { Turn, TurnResult } from "../../domain/turn.ts";
import { log } from "../../lib/log.ts";
import { MINUTE } from "../../lib/time.ts";
import { incrementCounter, withSpan } from "../../lib/tracing.ts";
import { wording } from "../../wording.ts";
import { deliverResult, openReply } from "../delivery/deliver.ts";
import { describeWrites } from "../delivery/outcomes.ts";
import type { ReplyService, ReplyWriter } from "../delivery/reply.ts";
import { closeWithdrawnCard } from "../delivery/withdraw-card.ts";
import type { ExecuteTurn, Prefetch } from "../execution/context.ts";
import type { UsageRecorder } from "./usage.ts";

export interface AttemptOptions {
  prefetch: Prefetch | undefined;
  /** Whether the settling commit may also claim the next turn. */
  canClaimNext(): boolean;
  /** Registers a task that the invocation awaits but the next turn does not. The task must not reject. */
  addBackgroundTask(task: Promise<void>): void;
}

/** Rejects if the turn is left unsettled. A recovery message then resumes it once the lease has expired. */
export type RunTurnAttempt = (lease: Lease, options: AttemptOptions) => Promise<void>;

interface Dependencies {
  agentName: string;
  executeTurn: ExecuteTurn;
  replyService: ReplyService;
  queues: Pick<Queues, "enqueueThreatReport">;
  userStore: UserStore;
  fileStore: Pick<FileStore, "remove">;
  usageRecorder: UsageRecorder;
}

function withResult({ editedFiles, ...turn }: Turn, result: TurnResult): Turn {
  const { trigger, revision } = turn;
  if (trigger.kind !== "message") return { ...turn, result };
  // A file's URL can grant access by itself, so it is stored only while the turn may still download it.
  const files = trigger.files.map(({ name, via }) => ({ name, via }));
  // An edit may have replaced the files since `result` was computed.
  const storedFiles = revision?.isDeleted ? [] : (turn.result?.files ?? editedFiles ?? result.files);
  return { ...turn, trigger: { ...trigger, files }, result: { ...result, files: storedFiles } };
}

/** An erased answer is not stored, so a notice takes its place. */
function getDeliverableResult(turn: Turn, result: TurnResult): TurnResult {
  if (!hasErasedAnswer(turn)) return result;
  const notice = turn.revision?.isDeleted ? wording.refused.gone : wording.refused.quoteGone;
  return { ...result, outcome: { kind: "notice", text: [notice, ...describeWrites(result.writes)].join("\n\n") } };
}

export function createAttemptRunner(dependencies: Dependencies): RunTurnAttempt {
  const { agentName, executeTurn, replyService, queues, userStore, fileStore, usageRecorder } = dependencies;

  /** Stores the turn's result, or hands the turn off to a queue invocation. */
  async function decideTurn(lease: Lease, reply: ReplyWriter, prefetch: Prefetch | undefined): Promise<void> {
    if (mayHaveLegacyDeletions(lease.conversation)) await eraseLegacyDeletions(lease.conversation);
    const decision = await executeTurn({ lease, reply, prefetch });
    if ("keepsText" in decision) {
      await reply.pause(decision.keepsText);
      return lease.release((turn) => createHandoff(lease.conversation.head, turn));
    }
    const decided = { state: "decided", attemptCount: 1, requiresQueue: false } as const;
    await lease.write((turn) => ({ put: [{ ...withResult(turn, decision.result), ...decided }, ...decision.records] }));
  }

  async function settleTurn(lease: Lease, result: TurnResult, options: AttemptOptions): Promise<void> {
    const { conversation, worker } = lease;
    const { attemptCount } = lease.turn;
    try {
      await lease.release((turn) => {
        const head = withoutLease({ ...conversation.head, settledSeq: turn.seq });
        const change = { head, put: [{ ...withResult(turn, result), state: "settled" as const }] };
        return options.canClaimNext() ? withClaim(change, conversation.turns, worker, Date.now()) : change;
      });
    } finally {
      // `release` also rejects when its commit succeeded and the response was lost.
      const isSettledHere = lease.turn.state === "settled" && lease.turn.attemptCount === attemptCount;
      if (isSettledHere) options.addBackgroundTask(usageRecorder.recordTurn(lease.turn));
    }
  }

  /** Removes the files that were stored after their message had been edited, deleted or erased during the download. */
  async function removeOrphanedFiles(conversation: Conversation, { seq, trigger }: Turn): Promise<void> {
    if (trigger.kind !== "message" || !trigger.files.length) return;
    try {
      const stored = await retryTransient(() => conversation.findTurn(seq));
      if (!stored || stored.revision?.isDeleted) await retryTransient(() => fileStore.remove(conversation.key, seq));
      else if (stored.revision && stored.result) {
        const usedIndexes = stored.result.files.map(getBlobIndex);
        const unusedIndexes = [...trigger.files.keys()].filter((index) => !usedIndexes.includes(index));
        await retryTransient(() => fileStore.remove(conversation.key, seq, unusedIndexes));
      }
    } catch (error) {
      log.error("files.not_removed", { conversation: conversation.key, seq, error });
    }
  }

  async function runTurnAttempt(lease: Lease, options: AttemptOptions): Promise<void> {
    const { conversation, turn } = lease;
    const reply = openReply(replyService, lease);
    try {
      if (!turn.result) await decideTurn(lease, reply, options.prefetch);
      if (!lease.turn.result) return;
      const delivery = deliverResult(getDeliverableResult(lease.turn, lease.turn.result), {
        lease,
        reply,
        replyService,
      });
      const enqueueReport = (): Promise<void> =>
        retryTransient(() => queues.enqueueThreatReport({ key: conversation.key, seq: turn.seq }));
      // Delivery can be retried for hours, and only its last attempt should repeat the report.
      const isLateRetry = Date.now() - lease.turn.result.decidedAt > MINUTE;
      const [deliveredResult] = await Promise.all([
        delivery,
        isLateRetry ? delivery.then(enqueueReport) : enqueueReport(),
        options.prefetch?.isUserIndexed || retryTransient(() => indexParticipant(userStore, conversation, turn.user)),
      ]);
      reply.close();
      await settleTurn(lease, deliveredResult, options);
      if (lease.turn.revision) {
        options.addBackgroundTask(closeWithdrawnCard(replyService, { ...lease.turn, result: deliveredResult }));
      }
    } finally {
      reply.close();
      options.addBackgroundTask(removeOrphanedFiles(conversation, turn));
    }
  }

  return (lease, options) => {
    const { address, attemptCount, traceId, traceparent } = lease.turn;
    if (attemptCount > 1) {
      incrementCounter("agent.recoveries");
      log.warn("turn.recovered", { reference: traceId, attempts: attemptCount });
    }
    const attributes = {
      "gen_ai.operation.name": "invoke_agent",
      "gen_ai.agent.name": agentName,
      "gen_ai.conversation.id": address.conversationId,
      "teams.activity.id": address.activityId,
      "agent.attempt": attemptCount,
    };
    return withSpan("invoke_agent", attributes, () => runTurnAttempt(lease, options), traceparent);
  };
}
