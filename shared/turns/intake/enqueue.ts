// Stores a new turn, and starts processing it if no earlier turn is pending.
import { randomBytes } from "node:crypto";
import type { ToolCatalog } from "../../agent/tools.ts";
import type { Conversation } from "../../conversation/conversation.ts";
import { indexParticipant } from "../../conversation/participants.ts";
import type { Queues, Store, UserState, UserStore } from "../../conversation/store.ts";
import type { Caller } from "../../domain/inbound.ts";
import { getConversationKey, getUserKey } from "../../domain/keys.ts";
import type { Change } from "../../domain/records.ts";
import { RECOVERY_DELAY_MS, withClaim } from "../../domain/transitions.ts";
import type { Turn } from "../../domain/turn.ts";
import { sleep } from "../../lib/timeout.ts";
import { getTraceparent, withSpan } from "../../lib/tracing.ts";
import { createWorker, type ProcessTurns } from "../worker/worker.ts";
import { createAdmissionQueue } from "./admission-queue.ts";
import type { AcceptedTurn } from "./inbox.ts";

export interface AdmissionContext {
  conversation: Conversation;
  userState: UserState;
  /** Unique to this delivery of the event. */
  writerId: string;
}

/** A turn to store, with the records that prevent it from being stored twice. */
export type NewTurn = Pick<Turn, "trigger"> &
  Partial<Pick<Turn, "address" | "requiresQueue">> &
  Pick<Change, "put" | "insert">;

/**
 * `admit` runs before each attempt at the commit, and returns undefined to store nothing.
 * `prefetchCatalog` runs concurrently with the storage requests.
 */
export type EnqueueTurn = (
  caller: Caller,
  admit: (context: AdmissionContext) => Promise<NewTurn | NewTurn[] | undefined>,
  prefetchCatalog?: () => Promise<ToolCatalog>,
) => Promise<AcceptedTurn>;

interface Dependencies {
  store: Store;
  userStore: UserStore;
  queues: Pick<Queues, "enqueueRecovery">;
  processTurns: ProcessTurns;
}

const createTraceId = (): string => randomBytes(16).toString("hex");

export function createTurnEnqueuer({ store, userStore, queues, processTurns }: Dependencies): EnqueueTurn {
  const startAdmission = createAdmissionQueue(store);
  const enqueueTurn: EnqueueTurn = async ({ address, user }, admit, prefetchCatalog) => {
    const acceptedAt = Date.now();
    const key = getConversationKey(address);
    const worker = createWorker({ isQueueInvocation: false });
    const traceparent = getTraceparent();
    const traceId = traceparent?.split("-")[1] ?? createTraceId();
    const catalog = prefetchCatalog?.();

    // The recovery message precedes the commit: a redundant one is harmless, but a missing one can lose the turn.
    // If storage is slow, it may be consumed before the turn exists, so it is sent again.
    let recoveryEnqueuedAt = Number.NEGATIVE_INFINITY;
    const ensureRecoveryMessage = (): Promise<void> | undefined => {
      if (Date.now() - recoveryEnqueuedAt <= RECOVERY_DELAY_MS / 2) return undefined;
      recoveryEnqueuedAt = Date.now();
      return queues.enqueueRecovery({ key }, RECOVERY_DELAY_MS);
    };
    using admission = startAdmission(key);
    // Tool discovery is the slower path, so its requests are sent before the storage SDK builds its own.
    if (catalog) await sleep(1);
    const [conversation, userState] = await Promise.all([
      admission.loadConversation(),
      userStore.getState(getUserKey(user)),
      ensureRecoveryMessage(),
    ]);

    const commit = conversation.update(async () => {
      const newTurns = [(await admit({ conversation, userState, writerId: worker.id })) ?? []].flat();
      if (!newTurns.length) return undefined;
      await ensureRecoveryMessage();
      const { head, turns } = conversation;
      const put = newTurns.flatMap(({ put: records = [], insert: _, ...fields }, index) => {
        const initial = { kind: "turn", seq: head.nextSeq + index, state: "queued", attemptCount: 0 } as const;
        // A trace id is the reference of one turn.
        const trace = index ? { traceId: createTraceId() } : { traceId, traceparent };
        const turn: Turn = { ...initial, ...trace, acceptedAt, address, user, ...fields };
        return [turn, ...records];
      });
      const insert = newTurns.flatMap((newTurn) => newTurn.insert ?? []);
      const change = {
        head: {
          ...head,
          nextSeq: head.nextSeq + newTurns.length,
          firstFilterableSeq: head.firstFilterableSeq ?? head.nextSeq,
        },
        put,
        insert,
      };
      return withClaim(change, turns, worker, Date.now());
    });
    const indexing = indexParticipant(userStore, conversation, user).then(
      () => true,
      () => false,
    );
    const [isUserIndexed] = await Promise.all([indexing, commit]);
    await ensureRecoveryMessage();

    // A turn that waits behind others looks up its tools and grants again, since they may change meanwhile.
    const isNext = conversation.getRecentTurn(conversation.head.settledSeq + 1)?.traceId === traceId;
    return {
      done: processTurns(conversation, worker, isNext ? { traceId, userState, catalog, isUserIndexed } : undefined),
    };
  };
  return (caller, ...rest) =>
    withSpan("accept", { "gen_ai.conversation.id": caller.address.conversationId }, () => enqueueTurn(caller, ...rest));
}
