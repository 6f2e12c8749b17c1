// The soak's model script, and the checks on the messages that each user sees at the end.
import type { BotMessage, ModelCall, ModelReply } from "../../local/mocks/index.ts";
import { generateText } from "../support/sample-data.ts";

export const VIOLATION_KINDS = [
  "lost",
  "duplicated",
  "out of order",
  "incomplete",
  "without their tools",
  "without their history",
] as const;

export interface Violation {
  kind: (typeof VIOLATION_KINDS)[number];
  /** Starts at 1 in each conversation. */
  turnNumber: number;
}

const NO_TOOLS_MARKER = "I had no tools.";
const NO_HISTORY_MARKER = "I had no history.";
const formatStartMarker = (turnNumber: number): string => `Answer ${turnNumber} begins.`;
const formatEndMarker = (turnNumber: number): string => `Answer ${turnNumber} ends.`;

export const formatQuestion = (turnNumber: number, toolDescription: string): string =>
  `Question ${turnNumber}: ${toolDescription}, please.`;

const getPromptText = ({ instructions, messages }: ModelCall): string =>
  instructions + messages.map(({ text }) => text).join();

/**
 * Calls the tool that the question names, then streams an answer slowly enough for a kill to interrupt it.
 * The answer includes a marker if the tool result or a previous answer is missing from the prompt.
 */
export function generateAnswer(call: ModelCall): ModelReply {
  const [, digits, toolDescription = ""] = /Question (\d+): (.+), please\./.exec(call.question) ?? [];
  const name = call.findToolName(toolDescription);
  if (name && !call.toolResults.length) return { firstTokenMs: 200, calls: [{ name, arguments: { query: "travel" } }] };
  const turnNumber = Number(digits);
  const prompt = getPromptText(call);
  const previousEndMarkers = Array.from({ length: turnNumber - 1 }, (_, index) => formatEndMarker(index + 1));
  const parts = [
    formatStartMarker(turnNumber),
    generateText(300),
    ...(call.toolResults[0]?.includes("handbook.example") ? [] : [NO_TOOLS_MARKER]),
    ...(previousEndMarkers.every((marker) => prompt.includes(marker)) ? [] : [NO_HISTORY_MARKER]),
    formatEndMarker(turnNumber),
  ];
  return { firstTokenMs: 200, tokenMs: 20, text: parts.join(" ") };
}

/** Keeps the end markers, which `generateAnswer` checks for. */
export const generateSummary = (call: ModelCall): string =>
  getPromptText(call)
    .match(/Answer \d+ ends\./g)
    ?.join(" ") ?? "Nothing.";

/** Checks that `messages` has exactly one complete answer for each of `turnCount` turns, in order. */
export function findViolations(
  turnCount: number,
  messages: Pick<BotMessage, "text" | "state" | "hasAiLabel">[],
): Violation[] {
  const violations: Violation[] = [];
  let previousIndex = -1;
  for (let turnNumber = 1; turnNumber <= turnCount; turnNumber++) {
    const answers = messages.filter(({ text }) => text.includes(formatStartMarker(turnNumber)));
    const index = answers[0] ? messages.indexOf(answers[0]) : previousIndex;
    const isViolated: Record<Violation["kind"], boolean> = {
      lost: !answers.length,
      duplicated: answers.length > 1,
      "out of order": index < previousIndex,
      incomplete: answers.some(
        ({ text, state, hasAiLabel }) => !text.includes(formatEndMarker(turnNumber)) || state !== "sent" || !hasAiLabel,
      ),
      "without their tools": answers.some(({ text }) => text.includes(NO_TOOLS_MARKER)),
      "without their history": answers.some(({ text }) => text.includes(NO_HISTORY_MARKER)),
    };
    violations.push(...VIOLATION_KINDS.filter((kind) => isViolated[kind]).map((kind) => ({ kind, turnNumber })));
    previousIndex = index;
  }
  return violations;
}

/** Groups the warnings and errors in `log`, ignoring trace ids and long numbers, and returns one line for each group. */
export function countWarnings(log: string): string[] {
  const lines = log.match(/^\{"level":"(warn|error)".*/gm) ?? [];
  const groups = Map.groupBy(lines, (line) => line.replace(/\b[\da-f]{32}\b|\d{4,}/g, "#"));
  return [...groups].map(([pattern, { length }]) => `${length} × ${pattern}`);
}
