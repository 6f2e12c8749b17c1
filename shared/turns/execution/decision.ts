import { randomUUID } from "node:crypto";
import type { Citation } from "../../domain/citation.ts";
import { getSignInQuestionId } from "../../domain/keys.ts";
import { QUESTION_LIFETIMES_MS } from "../../domain/limits.ts";
import type { Outcome, Question } from "../../domain/outcome.ts";
import type { Journal, PendingQuestion } from "../../domain/records.ts";
import { getOriginSequence } from "../../domain/request.ts";
import type { Turn, TurnResult } from "../../domain/turn.ts";
import { ZERO_USAGE } from "../../domain/usage.ts";
import { AppError } from "../../lib/errors.ts";

/** A turn's result, and the records that are committed with it. */
export interface Decision {
  result: TurnResult;
  records: (PendingQuestion | Journal)[];
}

/** Ends the turn with `notice` as its reply, and excludes its request from the history. */
export class TurnRejectedError extends AppError<"turn-rejected"> {
  readonly notice: string;

  constructor(notice: string) {
    super("turn-rejected", "the turn was rejected");
    this.notice = notice;
  }
}

export function createDecision(status: TurnResult["status"], outcome: Outcome): Decision {
  const emptyMetrics = { usage: ZERO_USAGE, toolCalls: [], offeredToolNames: [], files: [], writes: [] };
  return { result: { status, outcome, decidedAt: Date.now(), ...emptyMetrics }, records: [] };
}

/** `text` and `citations` are the model's output before the question. */
export function createQuestionDecision(
  turn: Turn,
  question: Question,
  text = "",
  citations: Citation[] = [],
): Decision {
  const pending: PendingQuestion = {
    kind: "question",
    id: question.kind === "sign-in" ? getSignInQuestionId(turn.user.id) : randomUUID(),
    seq: turn.seq,
    originSeq: getOriginSequence(turn),
    userId: turn.user.id,
    isPrivate: turn.address.isPrivate,
    expiresAt: Date.now() + QUESTION_LIFETIMES_MS[question.kind],
    question,
  };
  const { result } = createDecision("asked", { kind: "question", text, citations, pendingId: pending.id, question });
  return { result, records: [pending] };
}
