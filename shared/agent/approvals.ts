// Sorts the calls of one step into those that may run, those that need a card, and those that are not run at all.
import type { AgentState } from "../domain/agent-state.ts";
import { LIMITS } from "../domain/limits.ts";
import type { ApprovalCall } from "../domain/outcome.ts";
import { escapeInvisible } from "../lib/invisible.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { mayDiscloseData } from "../policy/data-flow.ts";
import { listArgumentFields } from "./argument-fields.ts";
import type { ResolvedCall } from "./context.ts";
import type { Tool } from "./tools.ts";

const MAX_SUMMARY_LENGTH = 500;
/** The card's JSON around one field, and around one call. */
const FIELD_OVERHEAD = 150;
const CALL_OVERHEAD = 600;
/** The JSON of all calls on a card. With its frame, it must fit in one Teams message. */
const MAX_CARD_LENGTH = 36_000;

const RESULTS = {
  duplicate: "Not run again: this exact call has already succeeded.",
  adjacent: "Not run: it is identical to the call before it.",
  unconfirmed: "Not run again: this exact call was sent before and may have taken effect. Tell the user to check.",
  tooLong: "Error: too long to show the user for approval. Send less at a time.",
};

export interface Review {
  /** The calls that have no result yet, in order. They may run once `unapproved` is empty. */
  calls: ResolvedCall[];
  unapproved: { tool: Tool; shown: ApprovalCall }[];
  hasApprovedCall: boolean;
}

/** An approval covers only the step that its card showed. A refusal stays, so that the user is not asked again. */
export function expireApprovals(state: AgentState): void {
  state.decisions = Object.fromEntries(Object.entries(state.decisions).filter(([, choice]) => choice === "declined"));
}

/** Returns the result for a call that equals a write with an unknown outcome. No approval repeats such a write. */
export const findUnconfirmedResult = ({ fingerprint }: ResolvedCall, { writes }: AgentState): string | undefined =>
  writes.some((write) => write.fingerprint === fingerprint && write.status === "unknown")
    ? RESULTS.unconfirmed
    : undefined;

/** Returns what the card shows, or a result for the model if the arguments are invalid. */
async function describeCall({ tool, args }: ResolvedCall, { dataFlow }: AgentState): Promise<ApprovalCall | string> {
  const preview = (await tool.preview?.(args)) ?? { schema: tool.parameters };
  if ("error" in preview) return preview.error;
  return {
    toolId: tool.id,
    server: tool.serverTitle,
    tool: tool.title,
    arguments: JSON.stringify(args),
    fields: listArgumentFields(args, preview.schema),
    summary: preview.summary && escapeInvisible(truncateWithEllipsis(preview.summary, MAX_SUMMARY_LENGTH)),
    disclosesTo: mayDiscloseData(tool, dataFlow) ? (tool.host ?? tool.serverTitle) : undefined,
  };
}

const measureCardLength = ({ fields = [], summary }: ApprovalCall): number =>
  JSON.stringify([summary, fields]).length + fields.length * FIELD_OVERHEAD + CALL_OVERHEAD;

/** Appends a result to `state.messages` for each call that is not run. */
export async function reviewCalls(
  calls: readonly ResolvedCall[],
  state: AgentState,
  requiresApproval: (call: ResolvedCall) => boolean,
): Promise<Review> {
  const review: Review = { calls: [], unapproved: [], hasApprovedCall: false };
  const lastWrite = state.writes.at(-1);
  /** The write that an immediate duplicate would repeat, and the result that the duplicate gets instead. */
  let previous =
    lastWrite?.status === "ok" ? { fingerprint: lastWrite.fingerprint, result: RESULTS.duplicate } : undefined;
  let argumentLength = 0;
  let cardLength = 0;

  async function addToCard(call: ResolvedCall): Promise<string | undefined> {
    const shown = await describeCall(call, state);
    if (typeof shown === "string") return shown;
    const length = measureCardLength(shown);
    if (argumentLength + shown.arguments.length > LIMITS.approvalCharacters || cardLength + length > MAX_CARD_LENGTH) {
      return RESULTS.tooLong;
    }
    argumentLength += shown.arguments.length;
    cardLength += length;
    review.unapproved.push({ tool: call.tool, shown });
    return undefined;
  }

  /** Returns a result if `call` is not to run. */
  async function reviewCall(call: ResolvedCall): Promise<string | undefined> {
    const { tool, fingerprint } = call;
    const unconfirmedResult = findUnconfirmedResult(call, state);
    if (unconfirmedResult) return unconfirmedResult;
    const isApproved = state.decisions[fingerprint] === "approved";
    review.hasApprovedCall ||= isApproved;
    if (!isApproved && fingerprint === previous?.fingerprint) return previous.result;
    // A standing approval does not cover the repetition of a write that has run, since the model may be looping.
    const isRepetition = state.writes.some((write) => write.fingerprint === fingerprint);
    const needsCard = !isApproved && (isRepetition || requiresApproval(call));
    const result = needsCard ? await addToCard(call) : undefined;
    if (!result && tool.access === "write")
      previous = needsCard ? undefined : { fingerprint, result: RESULTS.adjacent };
    return result;
  }

  for (const call of calls) {
    const text = await reviewCall(call);
    if (text) state.messages.push({ role: "tool", callId: call.id, text });
    else review.calls.push(call);
  }
  return review;
}
