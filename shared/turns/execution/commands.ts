// Executes commands, and the confirmation of `/forget`, without the model.
import type { Assistant } from "../../agent/local-tool.ts";
import { eraseParticipant, eraseTurns, getSequenceRange } from "../../conversation/erasure.ts";
import type { Lease } from "../../conversation/lease.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import type { Queues, UserStore } from "../../conversation/store.ts";
import type { UserTokenService } from "../../domain/credentials.ts";
import type { Command } from "../../domain/inbound.ts";
import { getUserKey, listUserKeys } from "../../domain/keys.ts";
import { LIMITS } from "../../domain/limits.ts";
import { isPrivateReset } from "../../domain/request.ts";
import { EMPTY_SUMMARY } from "../../domain/transitions.ts";
import type { Turn } from "../../domain/turn.ts";
import { AppError } from "../../lib/errors.ts";
import { log } from "../../lib/log.ts";
import { wording } from "../../wording.ts";
import type { ExecuteTurn, LoadCatalog } from "./context.ts";
import { createDecision, createQuestionDecision, type Decision } from "./decision.ts";

const MAX_EXAMPLE_TOOLS = 5;

interface Dependencies {
  assistant: Pick<Assistant, "name" | "starterPrompts">;
  userStore: Pick<UserStore, "getState" | "recordSignOut">;
  userTokens: Pick<UserTokenService, "signOut">;
  loadCatalog: LoadCatalog;
  queues: Pick<Queues, "holdThreatReports">;
}

const createNotice = (text: string, prompts?: readonly string[]): Decision =>
  createDecision("answered", { kind: "notice", text, ...(prompts && { prompts: [...prompts] }) });

/** Excludes every turn up to the current one from the history. */
function resetHistory(lease: Lease): Promise<void> {
  return lease.write(({ seq }) => ({
    put: [{ ...EMPTY_SUMMARY, resetSeq: seq, lastSeq: seq, revision: lease.conversation.summary.revision + 1 }],
  }));
}

/** A private reset stores nothing but its own turn, which `selectRecallableTurns` interprets. */
async function startFreshContext(lease: Lease): Promise<Decision> {
  const { turn } = lease;
  if (isPrivateReset(turn)) return createNotice(wording.freshPrivateContext);
  await resetHistory(lease);
  const isPersonal = turn.address.scope === "personal";
  return createNotice(isPersonal ? wording.freshContext : wording.freshSharedContext(turn.user.name));
}

/** Erases a personal chat, or the sender's own data in any other conversation. */
async function eraseSenderData(lease: Lease, queues: Dependencies["queues"]): Promise<Decision> {
  const { store, key } = lease.conversation;
  const { seq, address, user } = lease.turn;
  const userKeys = listUserKeys(user);
  async function* scanEarlierTurns(): AsyncIterable<Turn> {
    for await (const turn of store.scanTurns(key, { kind: "sent-by", userKeys })) if (turn.seq < seq) yield turn;
  }
  await retryTransient(() => queues.holdThreatReports(key, scanEarlierTurns()));
  if (address.scope !== "personal") {
    await retryTransient(() => eraseParticipant(store, key, userKeys, seq - 1));
    return createNotice(wording.forgottenInGroup);
  }
  await resetHistory(lease);
  await retryTransient(() => eraseTurns(store, key, getSequenceRange(seq - 1)));
  return createNotice(wording.forgotten);
}

export function createCommandExecutor({
  assistant,
  userStore,
  userTokens,
  loadCatalog,
  queues,
}: Dependencies): ExecuteTurn {
  async function listTools({ turn }: Lease): Promise<Decision> {
    const [catalog, { grants }] = await Promise.all([
      loadCatalog(turn, ""),
      retryTransient(() => userStore.getState(getUserKey(turn.user))),
    ]);
    const toolsByServer = Map.groupBy(catalog.listTools(), ({ serverTitle }) => serverTitle);
    const servers = [...toolsByServer].map(([title, tools]) => ({
      title,
      count: tools.length,
      examples: tools.slice(0, MAX_EXAMPLE_TOOLS).map((tool) => tool.title),
    }));
    const notes = catalog.unavailableServers.map(({ reason, serverTitle }) => wording.unavailable[reason](serverTitle));
    return createDecision("answered", { kind: "tools", servers, notes, grants: [...grants] });
  }

  async function signOut({ turn }: Lease): Promise<Decision> {
    await userTokens.signOut(turn);
    await retryTransient(() => userStore.recordSignOut(getUserKey(turn.user)));
    return createNotice(wording.signedOut);
  }

  const handlers: Record<Command["name"], (lease: Lease) => Decision | Promise<Decision>> = {
    welcome: () => createNotice(wording.welcome(assistant.name), assistant.starterPrompts),
    help: ({ turn: { trigger } }) =>
      trigger.kind === "command" && trigger.unknownName
        ? createNotice(wording.unknownCommand(trigger.unknownName))
        : createNotice(wording.help, assistant.starterPrompts),
    new: startFreshContext,
    forget: ({ turn }) =>
      createQuestionDecision(turn, { kind: "forget", ...(turn.address.scope !== "personal" && { isGroup: true }) }),
    tools: listTools,
    signout: signOut,
  };

  return async ({ lease }) => {
    const { trigger, attemptCount, traceId } = lease.turn;
    try {
      if (attemptCount > LIMITS.attempts) throw new AppError("gave-up", "the turn has exhausted its attempts");
      if (trigger.kind === "command") return await handlers[trigger.name](lease);
      const isConfirmed = trigger.kind === "card-action" && trigger.choice === "approve";
      return isConfirmed ? await eraseSenderData(lease, queues) : createNotice(wording.keptAfterAll);
    } catch (error) {
      lease.lost.throwIfAborted();
      log.error("turn.failed", { reference: traceId, attempts: attemptCount, error });
      return createDecision("failed", { kind: "notice", text: wording.failed.apology(traceId) });
    }
  };
}
