// Processes a conversation's pending turns in order, in an HTTP invocation or in a queue invocation.
import { randomUUID } from "node:crypto";
import type { Conversation } from "../../conversation/conversation.ts";
import { Lease, LeaseLostError } from "../../conversation/lease.ts";
import type { Queues } from "../../conversation/store.ts";
import {
  countPendingTurns,
  createHandoff,
  getLeaseRemainingMs,
  HTTP_INVOCATION_MS,
  RECOVERY_DELAY_MS,
  type Worker,
} from "../../domain/transitions.ts";
import type { Turn } from "../../domain/turn.ts";
import { log } from "../../lib/log.ts";
import type { Shutdown } from "../../lib/shutdown.ts";
import { MINUTE, SECOND } from "../../lib/time.ts";
import { startTimer } from "../../lib/timeout.ts";
import type { Prefetch } from "../execution/context.ts";
import type { RunTurnAttempt } from "./attempt.ts";
import type { UpdateSummary } from "./summary.ts";

/** A queue worker claims no turn after this, so that its last turn ends within the function's timeout. */
const MAX_CLAIM_WINDOW_MS = MINUTE;
const BACKUP_RECOVERY_AFTER_MS = 8 * SECOND;
/** After a shutdown starts, an attempt has this long to end or hand off its turn. Then its lease is released. */
const ATTEMPT_SHUTDOWN_TIMEOUT_MS = 2.5 * SECOND;

/**
 * Runs the turn that `worker` has claimed, if any, and those after it.
 * Never rejects: a recovery message resumes any turn that is left pending.
 */
export type ProcessTurns = (conversation: Conversation, worker: Worker, prefetch?: Prefetch) => Promise<void>;

interface Dependencies {
  queues: Pick<Queues, "enqueueRecovery">;
  runTurnAttempt: RunTurnAttempt;
  updateSummary: UpdateSummary;
  shutdown: Shutdown;
}

export function createWorker({ isQueueInvocation }: Pick<Worker, "isQueueInvocation">): Worker {
  const deadline = Date.now() + (isQueueInvocation ? MAX_CLAIM_WINDOW_MS : HTTP_INVOCATION_MS);
  return { id: randomUUID(), isQueueInvocation, deadline };
}

/** Runs `runAttempt`. During a shutdown, hands off the turn if the attempt has not started or does not end in time. */
async function runUntilShutdown(shutdown: Shutdown, lease: Lease, runAttempt: () => Promise<void>): Promise<void> {
  if (!shutdown.hasStarted) {
    const timeout = Promise.withResolvers<"timeout">();
    let timer: Disposable | undefined;
    using _registration = shutdown.onStart(() => {
      timer = startTimer(() => timeout.resolve("timeout"), ATTEMPT_SHUTDOWN_TIMEOUT_MS);
    });
    const outcome = await Promise.race([runAttempt(), timeout.promise]).finally(() => timer?.[Symbol.dispose]());
    if (outcome !== "timeout") return;
  }
  // An attempt that is still running fails its next lease check.
  await lease.release((turn) => createHandoff(lease.conversation.head, turn));
}

function getClaimedTurn(conversation: Conversation, worker: Worker): Turn | undefined {
  const { lease, settledSeq } = conversation.head;
  return lease?.owner === worker.id ? conversation.getRecentTurn(settledSeq + 1) : undefined;
}

export function createTurnProcessor({ queues, runTurnAttempt, updateSummary, shutdown }: Dependencies): ProcessTurns {
  return async function processTurns(conversation, worker, prefetch) {
    const { key } = conversation;
    const backgroundTasks: Promise<void>[] = [];
    let summarization: Promise<void> = Promise.resolve();

    async function processTurn(turn: Turn): Promise<void> {
      using lease = new Lease(conversation, worker, turn);
      // If this instance dequeues the turn's recovery message and then dies, that message is invisible for 10 minutes.
      using _backupTimer = startTimer(
        () => queues.enqueueRecovery({ key, upTo: turn.seq }, RECOVERY_DELAY_MS).catch(() => {}),
        BACKUP_RECOVERY_AFTER_MS,
      );
      try {
        await runUntilShutdown(shutdown, lease, () =>
          runTurnAttempt(lease, {
            prefetch: prefetch?.traceId === turn.traceId ? prefetch : undefined,
            canClaimNext: () => Date.now() < worker.deadline && !shutdown.hasStarted,
            addBackgroundTask: (task) => backgroundTasks.push(task),
          }),
        );
      } catch (error) {
        // A settling write that was committed, but whose response was lost, also ends in this error.
        if (!(error instanceof LeaseLostError) || error.cause) throw error;
      }
    }

    try {
      for (let turn = getClaimedTurn(conversation, worker); turn; turn = getClaimedTurn(conversation, worker)) {
        const { user } = turn;
        await processTurn(turn);
        if (!shutdown.hasStarted) summarization = summarization.then(() => updateSummary(conversation, user));
      }
      const { head } = conversation;
      if (countPendingTurns(head) && !getLeaseRemainingMs(head, Date.now())) {
        await queues.enqueueRecovery({ key, upTo: head.settledSeq + 1 }, 0);
      }
    } catch (error) {
      log.warn("turn.interrupted", { conversation: key, error });
    }
    await Promise.all([summarization, ...backgroundTasks]);
  };
}
