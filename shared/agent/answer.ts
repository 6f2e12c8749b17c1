import type { Citation } from "../domain/citation.ts";
import { truncateText } from "../lib/text.ts";
import { CitationParser } from "../markdown/citation-parser.ts";
import { LinkFilter } from "../markdown/link-filter.ts";
import { breakLinks } from "../markdown/link-rewriter.ts";
import type { CitationRegistry } from "./citation-registry.ts";

export interface UrlAllowList {
  has(url: string): boolean;
  /** Whether a source with `url` only repeats the model's own tool arguments, and so cannot be cited. */
  isEchoed(url: string): boolean;
}

/** The text of one answer across all steps. What `onText` receives is append-only, as a Teams stream is. */
export class Answer {
  readonly #registry: CitationRegistry;
  readonly #onText: (delta: string) => void;
  readonly #parser: CitationParser;
  #remainingLength: number;
  #isAtParagraphStart = true;
  #streamedText = "";
  /** The index in `#streamedText` at which the current model response starts. */
  #responseStart = 0;
  /** The part of `#streamedText` that a broken response wrote, with its note. */
  #brokenRange: { start: number; end: number; isReplaced: boolean } | undefined;
  #links: { filter: LinkFilter; givenUrls: UrlAllowList } | undefined;

  constructor(registry: CitationRegistry, maxLength: number, onText: (delta: string) => void) {
    this.#registry = registry;
    this.#remainingLength = maxLength;
    this.#onText = onText;
    this.#parser = new CitationParser((number) => this.#isCitable(number));
  }

  /** The final text: what was streamed, without a broken response that another one has replaced. */
  get text(): string {
    const range = this.#brokenRange;
    const text = this.#streamedText;
    return range?.isReplaced ? (text.slice(0, range.start) + text.slice(range.end)).trimStart() : text;
  }

  get isFull(): boolean {
    return this.#remainingLength <= 0;
  }

  get citations(): Citation[] {
    return [...this.#parser.citedNumbers].flatMap((number) => this.#registry.get(number) ?? []);
  }

  /** From the next paragraph on, shows each URL that is not in `givenUrls` as code. */
  restrictLinks(givenUrls: UrlAllowList): void {
    if (this.#links) {
      this.#links.givenUrls = givenUrls;
      return;
    }
    const filter = new LinkFilter((url) => this.#isLinkAllowed(url));
    filter.skip(this.#streamedText);
    this.#links = { filter, givenUrls };
  }

  /** Applies the answer's link restriction to model output that is shown outside it, where there is no code format. */
  filterPlainText(text: string): string {
    return this.#links ? breakLinks(text, (url) => this.#isLinkAllowed(url)) : text;
  }

  startResponse(): void {
    this.#responseStart = this.#streamedText.length;
  }

  /** What was written since `startResponse` leaves `text` once the next response has text or completes. */
  abandonResponse(): void {
    this.#brokenRange = { start: this.#responseStart, end: this.#streamedText.length, isReplaced: false };
  }

  completeResponse(): void {
    if (this.#brokenRange) this.#brokenRange.isReplaced = true;
  }

  /** Appends model output, up to `maxLength` in total. */
  write(delta: string): void {
    if (this.isFull) return;
    if (this.#brokenRange && delta.trim()) this.#brokenRange.isReplaced = true;
    this.#emitFiltered(this.#parse(truncateText(delta, this.#remainingLength)));
    this.#remainingLength -= delta.length;
  }

  /** Closes an open code block. The next text starts a new paragraph. */
  endParagraph(): void {
    const parser = this.#parser;
    this.#emitFiltered(parser.flush());
    if (parser.closingFence) this.#emitFiltered(parser.push(`\n${parser.closingFence}`) + parser.flush());
    if (this.#links) this.#emit(this.#links.filter.flush());
    this.#isAtParagraphStart = true;
  }

  /** Appends `text` as a paragraph of its own, which does not count towards `maxLength` and keeps its links. */
  addNote(text: string): void {
    this.endParagraph();
    const output = this.#parse(text) + this.#parser.flush();
    this.#links?.filter.skip(output);
    this.#emit(output);
    this.endParagraph();
  }

  #isLinkAllowed(url: string): boolean {
    return this.#links?.givenUrls.has(url) ?? true;
  }

  #isCitable(number: number): boolean {
    const citation = this.#registry.get(number);
    return citation !== undefined && !this.#links?.givenUrls.isEchoed(citation.url);
  }

  #parse(delta: string): string {
    const text = this.#isAtParagraphStart ? delta.trimStart() : delta;
    if (!text) return "";
    const separator = this.#isAtParagraphStart && this.#streamedText ? "\n\n" : "";
    this.#isAtParagraphStart = false;
    return this.#parser.push(separator + text);
  }

  #emitFiltered(text: string): void {
    this.#emit(this.#links ? this.#links.filter.push(text) : text);
  }

  #emit(text: string): void {
    if (!text) return;
    this.#streamedText += text;
    this.#onText(text);
  }
}
