// What remains of a record once its content has been deleted or erased.
import { createAgentState } from "./agent-state.ts";
import type { Quote } from "./inbound.ts";
import type { Change, ConversationSummary, Journal } from "./records.ts";
import { coversTurn, invalidateSummary } from "./transitions.ts";
import type { Turn } from "./turn.ts";

/** Replaces a quote of a deleted or erased message. */
export const ERASED_QUOTE: Quote = { preview: "(deleted)" };

/** Whether the request of `turn` may store no model output, since its message or a quoted one is gone. */
export const hasErasedAnswer = ({ revision, isAnswerErased }: Turn): boolean =>
  Boolean(revision?.isDeleted || isAnswerErased);

/** Whether a worker has read the input of `turn`, so that its output can derive from that input. */
export const hasStarted = ({ state, attemptCount, requiresQueue }: Turn): boolean =>
  state !== "queued" || attemptCount > 0 || requiresQueue === true;

/** Returns the channel's ids of the message of `turn` and of its reply. */
export const listMessageIds = ({ trigger, address, reply }: Turn): string[] => [
  ...(trigger.kind === "card-action" ? [] : [address.activityId]),
  ...(reply?.messageIds ?? []),
];

/** Removes the model's output, which includes the option chosen in a clarification. Metrics and writes remain. */
export function withoutAnswer(turn: Turn): Turn {
  const { trigger, result } = turn;
  return {
    ...turn,
    trigger: trigger.kind === "card-action" ? { ...trigger, text: "" } : trigger,
    result: result && {
      ...result,
      outcome: { kind: "notice", text: "" },
      writes: result.writes.map(({ title, status }) => ({ title, status })),
    },
  };
}

/** Removes the user's message, with its quotes and the names of its files. */
export function withoutMessage({ answeredText: _text, editedFiles: _files, ...turn }: Turn): Turn {
  const { trigger, result } = turn;
  return {
    ...turn,
    trigger: trigger.kind === "message" ? { kind: "message", text: "", quotes: [], files: [] } : trigger,
    result: result && { ...result, files: [] },
  };
}

/** Keeps only which writes ran, so that a later attempt can report them. */
export function clearJournal({ seq, expiresAt, state, metrics }: Journal): Journal {
  const writes = state.writes.map(({ title, status }) => ({ fingerprint: "", title, status }));
  return {
    kind: "journal",
    seq,
    expiresAt,
    text: "",
    state: { ...createAgentState(), writes },
    metrics: metrics && { ...metrics, notes: [], files: undefined },
  };
}

/** Increments `revision`. If `summary` covers one of `seqs`, also empties it, so that it is rebuilt from the turns. */
export function clearSummary(summary: ConversationSummary, seqs: Iterable<number>): ConversationSummary {
  // A summary that is being rebuilt after an edit still has the citations of all turns up to `rebuildSeq`.
  const extent = { ...summary, lastSeq: Math.max(summary.lastSeq, summary.rebuildSeq ?? 0) };
  const coveredSeq = Iterator.from(seqs).find((seq) => coversTurn(extent, seq));
  return coveredSeq ? { ...invalidateSummary(extent, coveredSeq), citations: [] } : invalidateSummary(summary, 0);
}

/** Removes from a worker's `change` the output of `erasedTurn`, which was erased while that worker was running it. */
export function withoutErasedOutput(change: Change, erasedTurn: Turn): Change {
  const put = change.put?.flatMap((record): NonNullable<Change["put"]> => {
    if (record.kind === "journal") return [clearJournal(record)];
    if (record.kind === "question") return [];
    if (record.kind !== "turn" || record.seq !== erasedTurn.seq) return [record];
    return [withoutAnswer(erasedTurn.revision?.isDeleted ? withoutMessage(record) : record)];
  });
  return { ...change, put };
}
