// Finds and normalizes citation markers in streamed Markdown. Emitted text cannot be retracted, so a suffix that may
// be an incomplete marker is buffered until the next chunk.
import { isNumberList } from "./number-lists.ts";
import { formatClosingFence, MarkdownScanner } from "./scanner.ts";
import { type VendorMarker, VendorMarkerTokenizer } from "./vendor-markers.ts";

const SOURCE_NUMBER = String.raw`(?:\^|[Ss]ources? ?|doc)?\d{1,5}`;
const SEPARATOR = " ?(?:[,;，、–-]|, and|and) ?";
/** A marker that is followed by `(` is a link's label. */
const MARKER = new RegExp(
  String.raw`[\[【]${SOURCE_NUMBER}(?:${SEPARATOR}${SOURCE_NUMBER}){0,11}(?:†\w{0,12})?[\]】](?!\()`,
  "g",
);
const MARKER_START = /[[【]/;
/** A suffix that the next chunk can extend into a marker, or from a marker into a link. A list needs its next word too. */
const INCOMPLETE_MARKER = /[[【](?:[\^Ssd\d][\w ^,;，、–†-]*)?(?:[\]】]|(?<=[,;–-] ?\d+)\] \p{L}{0,9})?$/u;
/** Exceeds the length of the longest match of `MARKER`. */
const MAX_BUFFER_LENGTH = 256;
const MAX_RANGE_LENGTH = 20;

/** Returns the numbers in `marker` with ranges expanded, or undefined if a range is reversed or too long. */
function parseMarker(marker: string): number[] | undefined {
  const numbers: number[] = [];
  for (const [, first, last = first] of marker.replace(/†.*/, "").matchAll(/(\d+)(?: ?[–-] ?\D*(\d+))?/g)) {
    const length = Number(last) - Number(first) + 1;
    if (length < 1 || length > MAX_RANGE_LENGTH) return undefined;
    numbers.push(...Array.from({ length }, (_, index) => Number(first) + index));
  }
  return numbers;
}

/**
 * Rewrites `[1, 2]`, `[1-3]`, `[^1]` and similar as `[1][2]`, outside code, if `isSource` accepts every number. A
 * vendor's marker is rewritten likewise, or removed if it identifies no source.
 */
export class CitationParser {
  /** In order of first use. */
  readonly citedNumbers = new Set<number>();
  readonly #isSource: (number: number) => boolean;
  readonly #scanner = new MarkdownScanner();
  readonly #tokenizer = new VendorMarkerTokenizer();
  #buffer = "";

  constructor(isSource: (number: number) => boolean) {
    this.#isSource = isSource;
  }

  /** The line that closes the open fenced code block, or "" if none is open. */
  get closingFence(): string {
    const { fence } = this.#scanner.peekLine();
    return fence ? formatClosingFence(fence) : "";
  }

  /** Consumes `chunk` and returns the text that can be emitted. */
  push(chunk: string): string {
    return this.#tokenizer.isPlainText(chunk) ? this.#pushText(chunk) : this.#pushTokens(this.#tokenizer.push(chunk));
  }

  /** Returns the buffered text, parsed as if the stream ended here. */
  flush(): string {
    return this.#pushTokens(this.#tokenizer.push("", true)) + this.#flushText();
  }

  #pushTokens(tokens: readonly (string | VendorMarker)[]): string {
    return tokens
      .map((token) => (typeof token === "string" ? this.#pushText(token) : this.#pushMarker(token)))
      .join("");
  }

  #pushMarker({ raw, label, numbers }: VendorMarker): string {
    const output = this.#flushText();
    if (this.#scanner.isInCode()) return output + this.#emit(raw);
    return output + this.#emit(label + this.#citeSources(numbers.filter((number) => this.#isSource(number))));
  }

  #pushText(chunk: string): string {
    if (!this.#buffer && !MARKER_START.test(chunk)) return this.#emit(chunk);
    const text = this.#buffer + chunk;
    this.#buffer = INCOMPLETE_MARKER.exec(text.slice(-MAX_BUFFER_LENGTH))?.[0] ?? "";
    return this.#rewriteMarkers(text.slice(0, text.length - this.#buffer.length));
  }

  #flushText(): string {
    const text = this.#buffer;
    this.#buffer = "";
    return this.#rewriteMarkers(text);
  }

  #emit(text: string): string {
    this.#scanner.push(text);
    return text;
  }

  #rewriteMarkers(text: string): string {
    let output = "";
    let offset = 0;
    for (const { 0: marker, index } of text.matchAll(MARKER)) {
      output += this.#emit(text.slice(offset, index));
      offset = index + marker.length;
      const { recentText } = this.#scanner;
      const isLiteral = this.#scanner.isInCode() || isNumberList(marker, recentText, text.slice(offset, offset + 11));
      output += this.#emit(isLiteral ? marker : this.#normalizeMarker(marker));
    }
    return output + this.#emit(text.slice(offset));
  }

  #normalizeMarker(marker: string): string {
    const numbers = parseMarker(marker);
    return numbers?.every((number) => this.#isSource(number)) ? this.#citeSources(numbers) : marker;
  }

  #citeSources(numbers: readonly number[]): string {
    for (const number of numbers) this.citedNumbers.add(number);
    return numbers.map((number) => `[${number}]`).join("");
  }
}

/** Returns the distinct numbers that `markdown` cites outside code, in order of first use. */
export function getCitedNumbers(markdown: string): number[] {
  const parser = new CitationParser(() => true);
  parser.push(markdown);
  parser.flush();
  return [...parser.citedNumbers];
}
