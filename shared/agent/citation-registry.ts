import type { Citation, Source } from "../domain/citation.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";

const MAX_URL_LENGTH = 2048;

/** Returns a key that is equal for links to the same section of a page, or undefined if `link` is not a web URL. */
function getPageKey(link: string): string | undefined {
  const url = link.length <= MAX_URL_LENGTH ? URL.parse(link) : null;
  if (!url || !/^https?:$/.test(url.protocol) || url.username) return undefined;
  // In HTML, `#top` is the start of the page.
  const section = /^#top$/i.test(url.hash) ? "" : url.hash;
  return `${url.host}${url.pathname.replace(/\/$/, "")}${url.search}${section}`;
}

/** Assigns citation numbers to sources. */
export class CitationRegistry {
  readonly #byNumber = new Map<number, Citation>();
  readonly #byPageKey = new Map<string | undefined, Citation>();
  #maxNumber = 0;

  /** `citations` keep their numbers. If two have the same number, the later one replaces the earlier. */
  constructor(citations: readonly Citation[]) {
    for (const citation of citations) this.#register(citation);
  }

  get(number: number): Citation | undefined {
    return this.#byNumber.get(number);
  }

  list(): Citation[] {
    return [...this.#byNumber.values()];
  }

  /** Returns the section's existing citation or a new one, or undefined if `url` is not a web URL. */
  add({ url, title, snippet }: Source): Citation | undefined {
    const pageKey = getPageKey(url);
    if (!pageKey) return undefined;
    return (
      this.#byPageKey.get(pageKey) ??
      this.#register({
        number: this.#maxNumber + 1,
        url,
        title: truncateWithEllipsis(collapseWhitespace(title.slice(0, 400)) || pageKey, 80),
        snippet: truncateWithEllipsis(collapseWhitespace(snippet.slice(0, 800)), 160),
      })
    );
  }

  #register(citation: Citation): Citation {
    const replaced = this.#byNumber.get(citation.number);
    if (replaced) this.#byPageKey.delete(getPageKey(replaced.url));
    this.#byNumber.set(citation.number, citation);
    this.#byPageKey.set(getPageKey(citation.url), citation);
    this.#maxNumber = Math.max(this.#maxNumber, citation.number);
    return citation;
  }
}
