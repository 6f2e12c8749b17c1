// Disables images, whose URLs could exfiltrate data, and HTML, which includes mentions. A word joiner (U+2060) is
// inserted after the `!` or `<`. It is invisible in both prose and code, so it is also applied wherever renderers can
// disagree about what is code. Unambiguous code is left unchanged, so that users can copy it.
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";
import { isUnambiguousCode } from "./blocks.ts";
import { scanCodeSpans, scanLines } from "./scanner.ts";
import { WORD_JOINER } from "./urls.ts";

/** The first character of an image or a tag. A plain HTTP autolink is allowed. */
const IMAGE_OR_TAG_START = /!(?=\[)|<(?!https?:\/\/[^\s<>`"'()]*>)(?=[a-z/!?])/gi;
/** An escape, a simple link destination, or (captured) the start of any other destination or label. */
const LINK_SYNTAX = /\\.|\]\([^\s`()<\\]*\)|(\](?:[(:]|\[(?!\d+\])))/g;
/** What must precede a code span. After other text, its backtick could be part of a bare URL. */
const CODE_SPAN_BOUNDARY = /(?:^|[ \t])[*_(["']{0,4}$/;
/** The first position in an unterminated line whose sanitized form or link definition depends on the rest of the line. */
const UNSTABLE_START = /^ {4}[ \t]*[`~]|:(?<=^ {0,3}\[[\w -]+\]:)|<(?![\s\d=])|!\[|[!\ud800-\udbff]$|$/;
/** The character that makes a URL or a link recognizable. */
const URL_MARK = /(?<=\/)\/|(?<=\])\(|(?<=www)\.|(?<=[\w.+-])@/i;

const escapeText = (text: string): string => text.replace(IMAGE_OR_TAG_START, `$&${WORD_JOINER}`);

/** Allows `<br>`, the only line break in a table cell. */
const escapeTableRow = (text: string): string => escapeText(text).replace(/<\u2060(br ?\/?>)/gi, "<$1");

/** A link destination or label can contain a backtick, which then opens no code span. */
const hasComplexLink = (text: string): boolean => text.matchAll(LINK_SYNTAX).some((match) => match[1]);

/** Escapes a line except for its code spans, up to the first backtick that renderers can pair differently. */
function sanitizeInline(text: string): { sanitized: string; isAmbiguous: boolean } {
  const escapeProse = text.startsWith("|") ? escapeTableRow : escapeText;
  let sanitized = "";
  let offset = 0;
  for (const { start, end } of scanCodeSpans(text).spans) {
    const prose = text.slice(offset, start);
    const code = text.slice(start, end);
    const hasBoundary = CODE_SPAN_BOUNDARY.test(text.slice(Math.max(0, start - 6), start));
    // In a table, `|` ends the cell even inside backticks.
    if (end === undefined || !hasBoundary || code.includes("|") || hasComplexLink(prose)) {
      return { sanitized: sanitized + escapeProse(text.slice(offset)), isAmbiguous: true };
    }
    sanitized += escapeProse(prose) + code;
    offset = end;
  }
  const remainder = text.slice(offset);
  return { sanitized: sanitized + escapeProse(remainder), isAmbiguous: hasComplexLink(remainder) };
}

/** Returns Markdown that renders no image and no HTML, except `<br>` in a table row. Removes carriage returns. */
export function sanitizeMarkdown(markdown: string): string {
  if (!/[<`~\r]|!\[/.test(markdown)) return markdown;
  const output: string[] = [];
  // Set from an ambiguous backtick to the end of its paragraph.
  let areSpansAmbiguous = false;
  for (const line of scanLines(markdown.replaceAll("\r", ""))) {
    if (line.needsBlankLine) output.push("");
    if (/^ *$/.test(line.text) || isUnambiguousCode(line) || (line.kind === "blank" && line.ambiguity === "none")) {
      areSpansAmbiguous = false;
      // Some renderers do not let an opening fence interrupt a paragraph until a line follows it.
      output.push(line.kind === "opening-fence" ? escapeText(line.text) : line.text);
    } else if (areSpansAmbiguous || line.ambiguity === "permanent") {
      output.push(escapeText(line.text));
    } else {
      const { sanitized, isAmbiguous } = sanitizeInline(line.text);
      areSpansAmbiguous = isAmbiguous;
      output.push(sanitized);
    }
  }
  return output.join("\n");
}

/** Sanitizes a title, suggested action or status, where backticks may not be rendered as code and so exempt nothing. */
export const sanitizeLine = (text: string, maxLength: number): string =>
  truncateWithEllipsis(collapseWhitespace(text).replace(/!(?=\[)|<(?=[a-z/!?])/gi, `$&${WORD_JOINER}`), maxLength);

/** A space ends a word unless it precedes `)`, as at the end of a link's destination, or nothing yet. */
function findWordStart(line: string, index: number): number {
  let start = index;
  while (start > 0 && (line[start - 1] !== " " || (line[start] ?? ")") === ")")) start--;
  return start;
}

/** Cuts `line` before a URL whose word or code span is unfinished, since it would be a link to another address. */
function trimUnfinishedUrl(line: string): string {
  if (!URL_MARK.test(line)) return line;
  let wordStart = findWordStart(line, line.length);
  for (const { start, end = Number.POSITIVE_INFINITY } of scanCodeSpans(line).spans.toReversed()) {
    if (start < wordStart && wordStart < end) wordStart = findWordStart(line, start);
  }
  const markIndex = line.slice(wordStart).search(URL_MARK);
  return markIndex < 0 ? line : line.slice(0, wordStart + markIndex);
}

/**
 * Returns the prefix of `partialText` that can be streamed: its sanitized form is a prefix of the sanitized form of
 * every continuation of `partialText`.
 */
export function getStablePrefix(partialText: string): string {
  const lineStart = partialText.lastIndexOf("\n") + 1;
  const stableLength = partialText.slice(lineStart).replaceAll("\r", "").search(UNSTABLE_START);
  const stableLine = trimUnfinishedUrl(partialText.slice(lineStart, lineStart + stableLength));
  return partialText.slice(0, lineStart + stableLine.length).trimEnd();
}
