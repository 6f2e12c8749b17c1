// Splits long Markdown into parts that each fit in one message. A part ends at the first acceptable break, never at an
// earlier one chosen later, so text that is still streaming is already in its final part.
import { truncateText } from "../lib/text.ts";
import { DOCUMENT_START, type Fence, type Line } from "./blocks.ts";
import { formatClosingFence, scanLines } from "./scanner.ts";
import { WORD_JOINER } from "./urls.ts";

/** The JSON length from which a part may end at each kind of break. Teams accepts about 50,000, citations included. */
const MIN_PART_LENGTH = { block: 24_000, line: 27_500, sentence: 29_000, word: 29_700, character: 30_000 };
/** A longer opening fence or table header is not repeated in the next part. */
const MAX_REPEATED_LENGTH = 1000;
const TABLE_DELIMITER_ROW = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const FENCE_START = /^[ \t>*+\d.)-]*(?:```|~~~)/;

interface SplitPoint {
  index: number;
  /** Appended to the part that ends at `index`. */
  suffix: string;
  /** Prepended to the next part. */
  prefix: string;
}

/** Returns the length of the prefix of `text` that fills `maxLength` once it is sanitized and escaped as JSON. */
function countFittingCharacters(text: string, maxLength: number): number {
  if (text.length * 6 <= maxLength) return text.length;
  let end = 0;
  for (let length = 0; end < text.length && length < maxLength; end++) {
    const character = text.charAt(end);
    if (character === "$") length += 3;
    else if ('\n\t"\\<!'.includes(character)) length += 2;
    else length += character < " " ? 6 : 1;
  }
  return truncateText(text, end).length;
}

/** Whether `text` is long enough for a part to end inside it. */
export const mayBeSplit = (text: string): boolean => countFittingCharacters(text, MIN_PART_LENGTH.block) < text.length;

/** Whether a part that starts inside `fence` opens it again. */
export const isFenceRepeatable = ({ openingLine, prefix }: Fence): boolean =>
  openingLine.length + prefix.length < MAX_REPEATED_LENGTH;

/** Reads `nextText` only up to its first visible character, since the rest may not have arrived. */
function classifyBreak(previous: Line, nextText: string, isInTable: boolean): "block" | "line" | undefined {
  if (previous.fence) return previous.kind === "fenced-code" && /^\s*[^\s`~]/.test(nextText) ? "line" : undefined;
  if (!nextText.trim()) return undefined;
  if (previous.kind === "closing-fence" || (!previous.text.trim() && /^\S/.test(nextText))) return "block";
  // A line with `|` may be a table header, which must stay with its delimiter row.
  return isInTable || !previous.text.includes("|") ? "line" : undefined;
}

/** `linePrefix` is what a line that is split in the middle needs in order to stay in its code block. */
function createSplitPoint({ fence }: Line, index: number, tableHeader: string, linePrefix = ""): SplitPoint {
  const prefix = fence ? `${fence.openingLine}\n${linePrefix}` : tableHeader;
  if (prefix.length > MAX_REPEATED_LENGTH) return { index, suffix: "", prefix: "" };
  return { index, suffix: fence ? `\n${formatClosingFence(fence)}` : "", prefix };
}

/** Returns the index at which a part ends if no line break qualifies before it. */
function findInlineBreak(text: string): number {
  const findAfter = (separator: string, minLength: number): number => {
    const index = text.indexOf(separator, countFittingCharacters(text, minLength));
    return index < 0 ? text.length : index + separator.length;
  };
  return Math.min(
    findAfter(". ", MIN_PART_LENGTH.sentence),
    findAfter(" ", MIN_PART_LENGTH.word),
    countFittingCharacters(text, MIN_PART_LENGTH.character),
  );
}

/** Returns undefined if all of `text` fits in one part. */
function findSplitPoint(text: string): SplitPoint | undefined {
  const block = countFittingCharacters(text, MIN_PART_LENGTH.block);
  if (block === text.length) return undefined;
  const minIndex = { block, line: countFittingCharacters(text, MIN_PART_LENGTH.line) };
  const end = findInlineBreak(text);
  let lineStart = 0;
  let tableHeader = "";
  let previous = DOCUMENT_START;
  for (const line of scanLines(text.slice(0, end))) {
    const isTableRow = line.kind === "paragraph" && line.text.includes("|");
    const breakKind = lineStart > block && classifyBreak(previous, line.text, tableHeader !== "");
    if (breakKind && lineStart > minIndex[breakKind]) {
      return createSplitPoint(previous, lineStart, line.text.includes("|") ? tableHeader : "");
    }
    if (!isTableRow) tableHeader = "";
    else if (TABLE_DELIMITER_ROW.test(line.text)) tableHeader = `${previous.text}\n${line.text}\n`;
    lineStart += line.text.length + 1;
    previous = line;
  }
  return end < text.length ? createSplitPoint(previous, end, "", previous.text && previous.fence?.prefix) : undefined;
}

/** A split code block is closed and reopened, and a split table repeats its header. Blank text has no parts. */
export function splitMarkdown(markdown: string): string[] {
  const parts: string[] = [];
  let prefix = "";
  for (let start = 0; start < markdown.length;) {
    const window = prefix + markdown.slice(start, start + MIN_PART_LENGTH.character + 1);
    const point = findSplitPoint(window) ?? { index: window.length, suffix: "", prefix: "" };
    const part = window.slice(0, point.index);
    parts.push(point.suffix ? part.replace(/\n$/, "") + point.suffix : part);
    start += point.index - prefix.length;
    // The remainder of a split line must not open or close a fence.
    const startsFence = markdown[start - 1] !== "\n" && FENCE_START.test(markdown.slice(start, start + 80));
    prefix = startsFence ? point.prefix + WORD_JOINER : point.prefix;
  }
  return parts.filter((part) => part.trim());
}
