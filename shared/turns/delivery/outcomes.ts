// Outcomes for answers that the model did not finish.
import type { Citation } from "../../domain/citation.ts";
import type { Outcome } from "../../domain/outcome.ts";
import type { TurnResult } from "../../domain/turn.ts";
import { getCitedNumbers } from "../../markdown/citation-parser.ts";
import { wording } from "../../wording.ts";

/** Returns one sentence for each of `writes` that took effect or may have. */
export function describeWrites(writes: TurnResult["writes"]): string[] {
  const { didRun, mayHaveHappened } = wording.notes;
  return writes
    .filter(({ status }) => status !== "error")
    .map(({ title, status }) => (status === "ok" ? didRun(title) : mayHaveHappened(title)));
}

function selectCited(text: string, citations: readonly Citation[]): Citation[] {
  return getCitedNumbers(text).flatMap((number) => citations.find((citation) => citation.number === number) ?? []);
}

/** Returns a link for each of `citations` that `text` marks, for a message that could not be sent with them. */
export const describeSources = (text: string, citations: readonly Citation[]): string[] =>
  selectCited(text, citations).map(({ number, title, url }) => wording.sourceLink(number, title, url));

/** Keeps only those `citations` that `text` marks outside code. */
export function createPartialAnswer(text: string, citations: readonly Citation[]): Outcome {
  return {
    kind: "answer",
    text,
    citations: selectCited(text, citations),
    followUps: [],
  };
}
