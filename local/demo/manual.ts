// The project's manual: a search index of its sections, and the HTML pages that citations link to.
import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Marked, marked, type Token } from "marked";
import MiniSearch from "minisearch";
import { stemmer } from "stemmer";

export interface Section {
  file: string;
  pageTitle: string;
  heading: string;
  /** Markdown, without the heading. */
  text: string;
  /** The section's index in its page. The introduction is 0. */
  position: number;
}

export interface Manual {
  /** Returns the sections that match more than half of the terms of `query`, in descending order of score. */
  search(query: string): Section[];
  /** Returns the page whose file name is `query`, or else the page of the best match, as at most one section. */
  readPage(query: string): Section[];
  /** Returns the page as HTML, or undefined if `file` is not a page of the manual. */
  renderPage(file: string): string | undefined;
}

const MAX_RESULTS = 3;
const NAMED_PAGE_BOOST = 4;
const STOP_WORDS = new Set(
  `a about an and are as at be by can could do does explain for from happen happens how i if in is it me more my of on
  or please s should show tell that the there this to us use we what when where which who why will with work works you your`.split(
    /\s+/,
  ),
);

export const extractKeywords = (text: string): string[] =>
  (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).filter((word) => !STOP_WORDS.has(word));

const extractTerms = (text: string): string[] => extractKeywords(text).map(stemmer);

/** Returns GitHub's anchor for `heading`, which the manual's links use. */
export const createAnchor = (heading: string): string =>
  heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");

function parseSections(file: string, tokens: readonly Token[]): Section[] {
  const sections: Section[] = [];
  for (const token of tokens) {
    const currentSection = sections.at(-1);
    if (token.type === "heading") {
      const heading = token.text.replaceAll("`", "");
      sections.push({ file, pageTitle: sections[0]?.heading ?? heading, heading, text: "", position: sections.length });
    } else if (currentSection) currentSection.text += token.raw;
  }
  return sections.filter(({ text }) => text.trim());
}

const renderer = new Marked({
  renderer: {
    heading({ depth, text, tokens }) {
      return `<h${depth} id="${createAnchor(text)}">${this.parser.parseInline(tokens)}</h${depth}>`;
    },
  },
});

export async function loadManual(directory: string): Promise<Manual> {
  const fileNames = (await readdir(directory)).filter((name) => name.endsWith(".md"));
  const pages = new Map(
    await Promise.all(fileNames.map(async (name) => [name, await readFile(join(directory, name), "utf8")] as const)),
  );
  const sections = [...pages].flatMap(([file, text]) => parseSections(file, marked.lexer(text)));
  const index = new MiniSearch({
    fields: ["pageTitle", "heading", "text"],
    tokenize: extractTerms,
    searchOptions: { boost: { heading: 3, pageTitle: 1.5 } },
  });
  index.addAll(sections.map((section, id) => ({ id, ...section })));

  function search(query: string): Section[] {
    const expectedTerms = new Set(extractTerms(query));
    // Boosts a page whose file name is in `query`, and the sections directly after a page's introduction.
    function boostDocument(id: number): number {
      const { file = "", position = 0 } = sections[id] ?? {};
      const isNamed = extractTerms(basename(file, ".md")).every((term) => expectedTerms.has(term));
      return (isNamed ? NAMED_PAGE_BOOST : 1) * (position ? 1 + 1 / position : 1 / 2);
    }
    return index
      .search(query, {
        filter: ({ queryTerms }) => queryTerms.length > expectedTerms.size / 2,
        boostDocument,
      })
      .slice(0, MAX_RESULTS)
      .flatMap(({ id }) => sections[id] ?? []);
  }

  return {
    search,
    readPage(query) {
      const hit = sections.find(({ file }) => file === `${extractKeywords(query).join("-")}.md`) ?? search(query)[0];
      return hit ? [{ ...hit, heading: hit.pageTitle, text: pages.get(hit.file)?.replace(/^# .*/, "") ?? "" }] : [];
    },
    renderPage(file) {
      const text = pages.get(file);
      return text && renderer.parse(text, { async: false });
    },
  };
}
