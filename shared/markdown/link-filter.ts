// Restricts the links in streamed Markdown. Emitted text cannot be retracted, so the last word is buffered, and so is
// the rest of a line from the first word that may be part of a link.
import { DOCUMENT_START, isCodeBlockLine, isUnambiguousCode, type Line, parseLine } from "./blocks.ts";
import { findAmbiguousBacktick, rewriteLinks, type UrlPredicate } from "./link-rewriter.ts";
import { isFenceRepeatable, mayBeSplit } from "./split.ts";
import { WORD_JOINER } from "./urls.ts";

/** Matches in every word that `rewriteLinks` can change first. */
const LINK_HINT = /\][(:]|@|\/\/|www\.|\.[\w-]+[./?#:][\w-]|&#?\w+;|\\[^a-z\d\s]/i;

/** Returns the start of the run of visible ASCII characters that ends at `end`. */
function findWordStart(text: string, end: number): number {
  let start = end;
  while (start > 0 && text.charCodeAt(start - 1) > 32 && text.charCodeAt(start - 1) < 127) start--;
  return start;
}

/** Shows each URL that `isAllowed` rejects as code. No result depends on chunk boundaries, and total time is linear. */
export class LinkFilter {
  readonly #isAllowed: UrlPredicate;
  #previousLine = DOCUMENT_START;
  /** The output for all complete lines. */
  #completedText = "";
  /** The output for the current line so far. */
  #lineText = "";
  #buffer = "";
  #isBufferingLine = false;
  /** Set from an ambiguous backtick to the end of its paragraph. */
  #areSpansAmbiguous = false;
  #mayBeSplit = false;
  #areFencesRepeatable = true;

  constructor(isAllowed: UrlPredicate) {
    this.#isAllowed = isAllowed;
  }

  /** Consumes `chunk` and returns the text that can be emitted. Removes carriage returns. */
  push(chunk: string): string {
    let output = "";
    for (const [index, text] of chunk.replaceAll("\r", "").split("\n").entries()) {
      if (index) output += `${this.flush()}\n`;
      if (index) this.#endLine();
      output += this.#pushLineText(text);
    }
    return output;
  }

  /** Records `text`, which is emitted unfiltered. The buffer must be empty, and a line feed must follow `text`. */
  skip(text: string): void {
    for (const [index, lineText] of text.split("\n").entries()) {
      if (index) this.#endLine();
      this.#lineText += lineText;
    }
  }

  /** Returns the buffered text, filtered as if its line ended here. Any further text must start with a line feed. */
  flush(): string {
    const needsRewrite = this.#isBufferingLine || LINK_HINT.test(this.#buffer);
    const output = needsRewrite
      ? this.#rewriteLine(this.#lineText + this.#buffer).slice(this.#lineText.length)
      : this.#buffer;
    this.#lineText += output;
    this.#buffer = "";
    this.#isBufferingLine = false;
    return output;
  }

  #pushLineText(text: string): string {
    const wordStart = this.#isBufferingLine ? 0 : findWordStart(text, text.length);
    if (!wordStart) {
      this.#buffer += text;
      return "";
    }
    const words = this.#buffer + text.slice(0, wordStart);
    const hintIndex = words.search(LINK_HINT);
    this.#isBufferingLine = hintIndex >= 0;
    const output = this.#isBufferingLine ? words.slice(0, findWordStart(words, hintIndex)) : words;
    this.#buffer = words.slice(output.length) + text.slice(wordStart);
    this.#lineText += output;
    return output;
  }

  #rewriteLine(text: string): string {
    const line = parseLine(this.#previousLine, text);
    const isCode = isCodeBlockLine(line);
    if (!this.#mayBeSplit) {
      const output = this.#rewriteUnsplitLine(line);
      this.#mayBeSplit = mayBeSplit(this.#completedText + output);
      if (!this.#mayBeSplit) return output;
    }
    // A part can start anywhere in this line, and only a top-level fence is certain to be reopened.
    const isReopened = line.kind === "fenced-code" && !line.containers.length && this.#areFencesRepeatable;
    if (isReopened && isUnambiguousCode(line)) return text;
    const output = rewriteLinks(text, isCode ? "ambiguous-code" : "ambiguous-prose", this.#isAllowed);
    return output.replaceAll("]:", `]${WORD_JOINER}:`);
  }

  #rewriteUnsplitLine(line: Line): string {
    // Some renderers do not let an opening fence interrupt a paragraph until a line follows it.
    if (isUnambiguousCode(line) && line.kind !== "opening-fence") return line.text;
    if (isCodeBlockLine(line)) return rewriteLinks(line.text, "ambiguous-code", this.#isAllowed);
    const isAmbiguous = this.#areSpansAmbiguous || line.ambiguity === "permanent";
    return rewriteLinks(line.text, isAmbiguous ? "ambiguous-prose" : "prose", this.#isAllowed);
  }

  #endLine(): void {
    const text = this.#lineText;
    const line = parseLine(this.#previousLine, text);
    const endsParagraph = /^ *$/.test(text) || isUnambiguousCode(line);
    this.#areSpansAmbiguous = !endsParagraph && (this.#areSpansAmbiguous || findAmbiguousBacktick(text) >= 0);
    if (line.fence) this.#areFencesRepeatable &&= isFenceRepeatable(line.fence);
    this.#previousLine = line;
    this.#completedText += `${text}\n`;
    this.#lineText = "";
  }
}
