// Restores the agent loop's state for a retried or continued turn.
import { computeFingerprint } from "../../agent/fingerprint.ts";
import { loadJournals } from "../../conversation/journal.ts";
import type { Lease } from "../../conversation/lease.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import type { UserStore } from "../../conversation/store.ts";
import { type AgentState, createAgentState } from "../../domain/agent-state.ts";
import { getUserKey } from "../../domain/keys.ts";
import type { ToolGrant } from "../../domain/outcome.ts";
import type { TurnMetrics } from "../../domain/records.ts";
import { parseJsonLossless } from "../../lib/json.ts";

export interface RestoredState {
  state: AgentState;
  /** The text and metrics of an earlier attempt at the same turn. */
  text: string;
  metrics: TurnMetrics | undefined;
  /** The turns whose journals were loaded. */
  journalSeqs: number[];
  /** Grants stored by this call, which a concurrent read of the user's state may have missed. */
  newGrants: ToolGrant[];
}

/** Records the user's choice under the fingerprints of the calls that the card showed, so that it covers no other. */
async function applyApproval(
  { conversation, turn }: Lease,
  state: AgentState,
  userStore: UserStore,
): Promise<ToolGrant[]> {
  const { trigger, user } = turn;
  if (trigger.kind !== "card-action" || trigger.questionKind !== "approval") return [];
  const outcome = (await retryTransient(() => conversation.findTurn(trigger.questionSeq)))?.result?.outcome;
  if (outcome?.kind !== "question" || outcome.question.kind !== "approval") return [];
  const { calls } = outcome.question;
  for (const call of calls) {
    const fingerprint = computeFingerprint(call.toolId, parseJsonLossless(call.arguments));
    state.decisions[fingerprint] = trigger.choice === "decline" ? "declined" : "approved";
  }
  const grants = trigger.choice === "always" ? calls.map(({ toolId, server, tool }) => ({ toolId, server, tool })) : [];
  for (const grant of grants) await retryTransient(() => userStore.addGrant(getUserKey(user), grant));
  return grants;
}

/** Uses the turn's own journal if it has one, otherwise that of the turn that it continues, otherwise an empty state. */
export async function restoreState(lease: Lease, userStore: UserStore): Promise<RestoredState> {
  const { own, inherited } = await loadJournals(lease.conversation, lease.turn);
  const journalSeqs = [own, inherited].flatMap((journal) => journal?.seq ?? []);
  const state = (own ?? inherited)?.state ?? createAgentState();
  const newGrants = own ? [] : await applyApproval(lease, state, userStore);
  return { state, text: own?.text ?? "", metrics: own?.metrics, journalSeqs, newGrants };
}
