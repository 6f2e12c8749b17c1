// Adapts sanitized Markdown to the `extendedmarkdown` format of Teams: CommonMark with GFM tables, where `$` starts
// maths, a fence tagged `html-widget` runs as HTML, `<br>` is unsupported and a single line feed is a space.
import { DOCUMENT_START, isCodeBlockLine, type Line } from "./blocks.ts";
import { getStablePrefix } from "./sanitize.ts";
import { scanCodeSpans, scanLines } from "./scanner.ts";

const WORD_JOINER = "\u2060";
const MAY_NEED_CONVERSION = /[^\n]\n[^\n]|\$|```|~~~|<br/i;
/** An escape, a URL (in which a backslash would be literal), a dollar sign or a line break tag. */
const PROSE_SYNTAX = /\\.|https?:\/\/[^\s<>)\]|]*|\$|<br ?\/?>/gi;
const FENCE_TO_LINE_END = /(?:```|~~~).*/g;
/** A language name up to an escape or a character reference, which could spell `html-widget`. */
const ENCODED_LANGUAGE = /^[\s>*+\d.)-]*(?:`{3,}|~{3,})\s*[\w-]*(?=[&\\])/;
const TABLE_ROW_OR_FENCE = /^[\s>]*(?:\||```)/;
/** A line that consists of these characters may still become any kind of block. */
const ONLY_MARKERS = /^[\s>*+\d.)#`~=_-]*$/;

/** Also applies inside code, since a client may find the fence by a text search. */
function disableWidgets(text: string): string {
  if (!text.includes("```") && !text.includes("~~~")) return text;
  return text
    .replace(FENCE_TO_LINE_END, (fence) => fence.replace(/html(?=-)/gi, `$&${WORD_JOINER}`))
    .replace(ENCODED_LANGUAGE, `$&${WORD_JOINER}`);
}

const convertProse = (prose: string): string =>
  prose.replace(PROSE_SYNTAX, (match) => {
    if (match === "$") return "\\$";
    return match.startsWith("<") ? " · " : match;
  });

/** Converts a line except for its closed code spans. */
function convertInline(text: string): string {
  if (!/\$|<br/i.test(text)) return text;
  let converted = "";
  let offset = 0;
  for (const { start, end } of scanCodeSpans(text).spans) {
    if (end === undefined) break;
    converted += convertProse(text.slice(offset, start)) + text.slice(start, end);
    offset = end;
  }
  return converted + convertProse(text.slice(offset));
}

/** Whether `line` continues the paragraph of `previous`, with a break that would be rendered as a space. */
function followsSoftBreak(previous: Line, line: Line): boolean {
  const depth = line.containers.length;
  return (
    previous.kind === "paragraph" &&
    line.kind === "paragraph" &&
    line.containers.at(-1) === previous.containers[depth - 1] &&
    !TABLE_ROW_OR_FENCE.test(previous.text) &&
    !TABLE_ROW_OR_FENCE.test(line.text) &&
    !previous.text.endsWith("  ") &&
    !previous.text.endsWith("\\")
  );
}

/** `sanitized` must be a result of `sanitizeMarkdown`. */
export function toExtendedMarkdown(sanitized: string): string {
  if (!MAY_NEED_CONVERSION.test(sanitized)) return sanitized;
  let output = "";
  let previous = DOCUMENT_START;
  for (const line of scanLines(sanitized)) {
    if (previous !== DOCUMENT_START) output += followsSoftBreak(previous, line) ? "  \n" : "\n";
    output += disableWidgets(isCodeBlockLine(line) ? line.text : convertInline(line.text));
    previous = line;
  }
  return output;
}

/** Returns the length of `line` up to the first `$` in a code span that later text can still close or reopen. */
function getStableLineLength(line: string): number {
  const span = line.includes("$") ? scanCodeSpans(line).spans.at(-1) : undefined;
  const index = span && (span.end ?? line.length) === line.length ? line.indexOf("$", span.start) : -1;
  return index < 0 ? line.length : index;
}

/** Like `getStablePrefix`, for text that also passes through `toExtendedMarkdown`. */
export function getStableDraft(partialText: string): string {
  const prefix = getStablePrefix(partialText);
  if (partialText.includes("\n", prefix.length)) return prefix;
  const lineStart = prefix.lastIndexOf("\n") + 1;
  const line = prefix.slice(lineStart);
  const stableLength = getStableLineLength(line);
  // The cut opens the code span again, which would turn a URL in it into a link.
  const stableLine = stableLength < line.length ? getStablePrefix(line.slice(0, stableLength)) : line;
  return (prefix.slice(0, lineStart) + (lineStart && ONLY_MARKERS.test(stableLine) ? "" : stableLine)).trimEnd();
}
