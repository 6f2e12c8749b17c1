// Maps the agent loop's stop reason, or an error, to a decision.
import type { Answer } from "../../agent/answer.ts";
import type { StopReason, UserQuestion } from "../../agent/context.ts";
import { ModelError, type ModelErrorCode } from "../../agent/model.ts";
import type { UnavailableServer } from "../../agent/tools.ts";
import { createEmptyJournal, createJournal } from "../../conversation/journal.ts";
import type { AgentState } from "../../domain/agent-state.ts";
import type { StoredFile } from "../../domain/file.ts";
import type { Question } from "../../domain/outcome.ts";
import type { Turn, TurnResult } from "../../domain/turn.ts";
import { AppError } from "../../lib/errors.ts";
import { log } from "../../lib/log.ts";
import { allowsGrant, revealsToGroup } from "../../policy/approval.ts";
import { wording } from "../../wording.ts";
import { createPartialAnswer, describeWrites } from "../delivery/outcomes.ts";
import { createDecision, createQuestionDecision, type Decision, TurnRejectedError } from "./decision.ts";
import type { TurnProgress } from "./progress.ts";

/** What a turn has produced so far. */
export interface PartialResult {
  state: AgentState;
  answer: Answer;
  progress: TurnProgress;
  storedFiles: StoredFile[];
  unavailableServers: readonly UnavailableServer[];
  /** The turns whose journals hold a copy of `state`. */
  journalSeqs: Set<number>;
  /** Whether Prompt Shields has to screen the message in this turn. */
  requiresScreening: boolean;
}

export class TurnTimeoutError extends AppError<"turn-timeout"> {}

const MODEL_REFUSALS: Partial<Record<ModelErrorCode, string>> = {
  filtered: wording.refused.filtered,
  "context-overflow": wording.refused.overflow,
  "media-refused": wording.refused.media,
};

function describeUnavailableServer(server: UnavailableServer): string[] {
  if (server.reason === "sign-in") return [];
  if (server.reason === "not-connected") return [wording.notes.notConnected(server.serverTitle, server.link)];
  return [wording.notes[server.reason === "down" ? "serverDown" : "serverDenied"](server.serverTitle)];
}

function createApprovalQuestion(
  { calls }: Extract<StopReason, { kind: "approval" }>,
  { address, user }: Turn,
  { revisionAt }: AgentState,
): Question {
  return {
    kind: "approval",
    calls: calls.map(({ shown }) => shown),
    requester: user.name,
    revisionAt,
    offersAlways: calls.every(({ tool, shown }) => !shown.disclosesTo && allowsGrant(tool, address)),
    revealsToGroup: calls.some(({ tool }) => revealsToGroup(tool, address)),
  };
}

function filterLinks(question: UserQuestion, answer: Answer): UserQuestion {
  if (question.kind !== "clarification") return question;
  const options = question.options.map((option) => answer.filterPlainText(option));
  return { ...question, text: answer.filterPlainText(question.text), options };
}

/** Ends the turn with `notice`, followed by the writes that ran. */
function createNoticeDecision(partial: PartialResult, status: TurnResult["status"], notice: string): Decision {
  const { answer, progress, state } = partial;
  const text = [notice, ...describeWrites(state.writes)].join("\n\n");
  if (!progress.isScreened || status === "filtered" || !answer.text)
    return createDecision(status, { kind: "notice", text });
  // Text that was already streamed stays, with its AI label and citations.
  answer.endParagraph();
  return createDecision(status, createPartialAnswer(`${answer.text}\n\n${text}`, answer.citations));
}

/** Adds the metrics, and clears the journals that no continuation needs. */
function completeDecision(partial: PartialResult, { result, records }: Decision): Decision {
  const { state, progress, storedFiles, journalSeqs, requiresScreening } = partial;
  const { usage, toolCalls, firstTextAt } = progress.metrics;
  const isRetained = (seq: number): boolean =>
    records.some((record) => record.kind === "journal" && record.seq === seq);
  return {
    result: {
      ...result,
      usage,
      toolCalls,
      firstTextAt,
      files: storedFiles,
      offeredToolNames: state.offeredToolNames,
      writes: state.writes.map(({ title, status }) => ({ title, status })),
      dataFlow: state.dataFlow,
      isUnscreened: (requiresScreening && !progress.isScreened) || undefined,
    },
    records: [...records, ...[...journalSeqs].filter((seq) => !isRetained(seq)).map(createEmptyJournal)],
  };
}

export async function mapStopReasonToResult(
  stopReason: Exclude<StopReason, { kind: "requires-queue" }>,
  { turn, partial, getFollowUps }: { turn: Turn; partial: PartialResult; getFollowUps(): Promise<string[]> },
): Promise<Decision> {
  const { answer, state, progress } = partial;
  const { kind } = stopReason;
  if (kind === "filtered") {
    return completeDecision(partial, createNoticeDecision(partial, "filtered", wording.notes.answerFiltered));
  }
  if (kind === "message-changed") {
    return completeDecision(partial, createNoticeDecision(partial, "answered", wording.notes.messageChanged));
  }
  if (kind === "step-limit") answer.addNote(wording.notes.stepLimit);
  if (kind === "output-limit") answer.addNote(wording.notes.outputLimit);
  // Only a complete answer can be relied on to mention a write. The history learns of it from this text too.
  const unreportedWrites = state.writes.filter(({ status, isReported }) =>
    kind === "answered" ? status === "unknown" : !isReported,
  );
  for (const write of unreportedWrites) write.isReported = true;
  for (const note of [...describeWrites(unreportedWrites), ...progress.metrics.notes]) answer.addNote(note);

  if (kind === "clarification" || kind === "approval" || kind === "sign-in") {
    const question =
      kind === "approval" ? createApprovalQuestion(stopReason, turn, state) : filterLinks(stopReason, answer);
    const decision = createQuestionDecision(turn, question, answer.text, answer.citations);
    if (kind !== "clarification") decision.records.push(createJournal(turn.seq, "", state));
    return completeDecision(partial, decision);
  }
  // A question gets no such note, because its continuation tries those servers again.
  for (const note of partial.unavailableServers.flatMap(describeUnavailableServer)) answer.addNote(note);
  // A follow-up becomes the user's own message, which would make its URL a given one.
  const followUps = (await getFollowUps()).filter((prompt) => answer.filterPlainText(prompt) === prompt);
  const { text, citations } = answer;
  return completeDecision(partial, createDecision("answered", { kind: "answer", text, citations, followUps }));
}

/** For an answer that the user stopped. The history keeps only `deliveredText`. */
export function createStoppedResult(partial: PartialResult, deliveredText: string): Decision {
  return completeDecision(
    partial,
    createDecision("stopped", createPartialAnswer(deliveredText, partial.answer.citations)),
  );
}

export function mapErrorToResult(error: unknown, turn: Turn, partial: PartialResult): Decision {
  const code = error instanceof ModelError ? error.code : undefined;
  const refusal = error instanceof TurnRejectedError ? error.notice : code && MODEL_REFUSALS[code];
  if (refusal) return completeDecision(partial, createNoticeDecision(partial, "refused", refusal));
  log.error("turn.failed", { reference: turn.traceId, attempts: turn.attemptCount, error });
  const noticeKey = error instanceof TurnTimeoutError ? "timeout" : code === "unavailable" ? "modelBusy" : "apology";
  return completeDecision(partial, createNoticeDecision(partial, "failed", wording.failed[noticeKey](turn.traceId)));
}
