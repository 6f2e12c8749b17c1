// Classifies Markdown text as code or prose, for citation parsing, sanitizing and splitting.
import { DOCUMENT_START, type Fence, isCodeBlockLine, type Line, parseLine } from "./blocks.ts";

/** Offsets in a line, backticks included. `end` is exclusive, and undefined if the line does not close the span. */
export interface CodeSpan {
  start: number;
  end: number | undefined;
}

/**
 * Pairs the backtick runs in `text`, which is a line or part of one. `openRun` is the run that the preceding part left
 * unclosed. Spans are not followed across lines, so a stray backtick affects only its own line.
 */
export function scanCodeSpans(text: string, openRun = ""): { spans: CodeSpan[]; openRun: string } {
  const spans: CodeSpan[] = [];
  let start = 0;
  for (const { 1: backslashes = "", 2: run = "", 0: match, index } of text.matchAll(/(?<!\\)(\\*)(`+)/g)) {
    const end = index + match.length;
    if (!openRun) {
      // A backslash escapes one backtick, but only outside a span.
      openRun = run.slice(backslashes.length % 2);
      start = end - openRun.length;
    } else if (run === openRun) {
      spans.push({ start, end });
      openRun = "";
    }
  }
  if (openRun) spans.push({ start, end: undefined });
  return { spans, openRun };
}

/** Scans Markdown that arrives in chunks. No result depends on the chunk boundaries, and total time is linear. */
export class MarkdownScanner {
  #previousLine = DOCUMENT_START;
  #lineText = "";
  /** The suffix of `#lineText` that `isInCode` has not scanned for code spans. */
  #unscannedText = "";
  #openRun = "";
  #isInCodeBlock: boolean | undefined;

  /** The current line's text since the last call of `isInCode`. */
  get recentText(): string {
    return this.#unscannedText;
  }

  /** Appends `chunk` and returns the lines that it completes. */
  push(chunk: string): Line[] {
    const lines: Line[] = [];
    let start = 0;
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n", start)) {
      this.#previousLine = parseLine(this.#previousLine, this.#lineText + chunk.slice(start, end));
      lines.push(this.#previousLine);
      this.#lineText = this.#unscannedText = this.#openRun = "";
      this.#isInCodeBlock = undefined;
      start = end + 1;
    }
    const remainder = chunk.slice(start);
    this.#lineText += remainder;
    this.#unscannedText += remainder;
    return lines;
  }

  /** Parses the unterminated last line as if the text ended here. */
  peekLine(): Line {
    return parseLine(this.#previousLine, this.#lineText);
  }

  /** Whether the next character is code. The caller must push an opening bracket next, or other non-marker text. */
  isInCode(): boolean {
    if (this.#isInCodeBlock === undefined) {
      const line = parseLine(this.#previousLine, `${this.#lineText}[`);
      // A later backtick would turn an opening fence into a code span, so the span scan decides that case.
      const mayBeSpan = line.kind === "opening-fence" && line.fence?.marker.startsWith("`");
      this.#isInCodeBlock = isCodeBlockLine(line) && !mayBeSpan;
    }
    if (this.#isInCodeBlock) return true;
    this.#openRun = scanCodeSpans(this.#unscannedText, this.#openRun).openRun;
    this.#unscannedText = "";
    return this.#openRun !== "";
  }
}

export function scanLines(markdown: string): Line[] {
  return new MarkdownScanner().push(`${markdown}\n`);
}

/** The line that closes `fence`, without a line feed. */
export const formatClosingFence = ({ prefix, marker }: Fence): string => prefix + marker;

/** Appends a closing fence if `markdown` ends inside a fenced code block. */
export function closeOpenFence(markdown: string): string {
  const fence = scanLines(markdown).at(-1)?.fence;
  return fence ? `${markdown}\n${formatClosingFence(fence)}` : markdown;
}
