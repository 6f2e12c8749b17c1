// Truncates tool results to the turn's budget and formats them for the model.
import type { ToolCallStatus } from "../domain/agent-state.ts";
import type { Citation, Source } from "../domain/citation.ts";
import type { ImagePart, Message } from "../domain/messages.ts";
import { computeMaxLength, truncateWithMarker } from "./budget.ts";
import type { ResultPart, ToolResult } from "./tools.ts";

const MAX_RESULT_CHARACTERS = 24_000;
const MAX_TURN_CHARACTERS = 96_000;
/** Applies when the turn's budget is exhausted, so that the model still learns how a call ended. */
const MIN_RESULT_CHARACTERS = 600;
const MIN_PASSAGE_CHARACTERS = 300;
const MAX_URL_CHARACTERS = 300;
const MAX_TURN_IMAGES = 4;

type Passage = Extract<ResultPart, { type: "text" }>;

export interface ResultBudget {
  characters: number;
  images: number;
}

export interface TruncatedResult {
  passages: Passage[];
  images: ImagePart[];
}

const STATUS_PASSAGES: Record<ToolCallStatus, Passage[]> = {
  ok: [],
  error: [{ type: "text", text: "Error:" }],
  unknown: [{ type: "text", text: "No result came back. The call may have taken effect; do not repeat it." }],
};

/** Divides the budget that `messages` leave among `callCount` calls. */
export function computeResultBudget(callCount: number, messages: readonly Message[]): ResultBudget {
  const results = messages.filter((message) => message.role === "tool");
  const characters = MAX_TURN_CHARACTERS - results.reduce((sum, { text }) => sum + text.length, 0);
  const images = MAX_TURN_IMAGES - results.reduce((sum, { images = [] }) => sum + images.length, 0);
  return {
    characters: Math.max(MIN_RESULT_CHARACTERS, Math.min(MAX_RESULT_CHARACTERS, Math.floor(characters / callCount))),
    images: Math.max(0, Math.ceil(images / callCount)),
  };
}

const estimateHeaderLength = ({ source }: Passage): number =>
  source ? Math.min(source.url.length, MAX_URL_CHARACTERS) + 100 : 2;

const createOmissionMarker = (count: number, noun: string): Passage[] =>
  count > 0 ? [{ type: "text", text: `[cut: ${count} more ${noun}]` }] : [];

/** Truncates all long passages to the same length, so that the first search hit does not displace the last. */
export function truncateResult({ status, parts }: ToolResult, budget: ResultBudget): TruncatedResult {
  const allPassages = parts.filter((part) => part.type === "text");
  const images = parts.filter((part) => part.type === "image");
  let remainingLength = budget.characters;
  const passages = allPassages.filter((passage) => {
    const fits = remainingLength > 0;
    remainingLength -= estimateHeaderLength(passage) + Math.min(passage.text.length, MIN_PASSAGE_CHARACTERS);
    return fits;
  });
  const textBudget = budget.characters - passages.reduce((sum, passage) => sum + estimateHeaderLength(passage), 0);
  const lengths = passages.map(({ text }) => text.length);
  const maxLength = Math.max(MIN_PASSAGE_CHARACTERS, computeMaxLength(lengths, textBudget));
  return {
    passages: [
      ...STATUS_PASSAGES[status],
      ...passages.map((passage) => ({ ...passage, text: truncateWithMarker(passage.text, maxLength) })),
      ...createOmissionMarker(allPassages.length - passages.length, "passages"),
      ...createOmissionMarker(images.length - budget.images, "images"),
    ],
    images: images.slice(0, budget.images),
  };
}

export function formatResult(
  { passages, images }: TruncatedResult,
  registerSource: (source: Source) => Citation | undefined,
): string {
  const blocks = passages.map(({ text, source }) => {
    const citation = source && registerSource(source);
    if (!citation) return text;
    return `[${citation.number}] ${citation.title} <${truncateWithMarker(citation.url, MAX_URL_CHARACTERS)}>\n${text}`;
  });
  return blocks.join("\n\n").trim() || (images.length ? "See the image." : "The tool returned nothing.");
}
