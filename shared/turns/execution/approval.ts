// Decides which of a turn's tool calls need an approval card.
import type { AgentContext, Prompt, ResolvedCall } from "../../agent/context.ts";
import { GivenUrls } from "../../agent/given-urls.ts";
import type { Lease } from "../../conversation/lease.ts";
import type { ToolGrant } from "../../domain/outcome.ts";
import type { Turn } from "../../domain/turn.ts";
import { evaluateToolCall } from "../../policy/approval.ts";
import { isRestricted } from "../../policy/data-flow.ts";

interface ApprovalContext extends Pick<AgentContext, "state" | "citations"> {
  lease: Lease;
  grants: readonly ToolGrant[];
  prompt: Prompt;
}

/** Whether a write titled `title` had an unknown outcome in the user's previous turn, or earlier in its request. */
function followsUnconfirmedWrite(title: string, { seq, user }: Turn, turns: readonly Turn[]): boolean {
  const earlierTurns = turns.filter((earlier) => earlier.seq < seq && earlier.user.id === user.id);
  const lastCompletedIndex = earlierTurns.slice(0, -1).findLastIndex(({ result }) => result?.status !== "asked");
  return earlierTurns
    .slice(lastCompletedIndex + 1)
    .some(({ result }) => result?.writes.some((write) => write.status === "unknown" && write.title === title));
}

export function requiresApproval(
  { tool, args }: ResolvedCall,
  { lease, grants, prompt, state, citations }: ApprovalContext,
): boolean {
  const { turn, conversation } = lease;
  if (evaluateToolCall(tool, turn.address, grants, state.dataFlow) === "approve") return true;
  if (tool.access === "read") return false;
  // A clarification or a message starts a new agent loop, which does not have the fingerprints of earlier writes.
  if (followsUnconfirmedWrite(tool.title, turn, conversation.turns)) return true;
  if (!isRestricted(state.dataFlow)) return false;
  // A URL that a write stores comes back in a later result, and is then a link. It could contain private data.
  return new GivenUrls(prompt, state, citations).containsComposedUrl(JSON.stringify(args));
}
