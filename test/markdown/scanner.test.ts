import * as fc from "fast-check";
import { expect, it } from "vitest";
import { isCodeBlockLine } from "../../shared/markdown/blocks.ts";
import { CitationParser } from "../../shared/markdown/citation-parser.ts";
import { sanitizeMarkdown } from "../../shared/markdown/sanitize.ts";
import { closeOpenFence, MarkdownScanner, scanLines } from "../../shared/markdown/scanner.ts";
import { findTokens, NESTED_PROPERTY_OPTIONS, nestedMarkdownArbitrary } from "./fixtures.ts";

it("agrees with marked about code blocks on every line that it reports as unambiguous", async () => {
  const expectAgreement = (markdown) => {
    let markerCount = 0;
    const text = markdown.replaceAll("rows[1]", () => `marker${markerCount++}`);
    const code = findTokens(sanitizeMarkdown(text), "code").map(({ raw }) => raw);
    for (const line of scanLines(text)) {
      const marker = /marker\d/.exec(line.text)?.[0];
      if (line.needsBlankLine) return;
      if (marker && line.ambiguity === "none") expect(isCodeBlockLine(line)).toBe(code.join().includes(marker));
    }
  };
  await fc.assert(fc.property(nestedMarkdownArbitrary, expectAgreement), NESTED_PROPERTY_OPTIONS);
});

it("returns the same lines for any chunk boundaries", async () => {
  const expectSameLines = (text) => {
    const scanner = new MarkdownScanner();
    expect([...[...text].flatMap((character) => scanner.push(character)), scanner.peekLine()]).toEqual(scanLines(text));
  };
  await fc.assert(fc.property(nestedMarkdownArbitrary, expectSameLines), { ...NESTED_PROPERTY_OPTIONS, numRuns: 300 });
});

it.each([
  ["````js\na\n```", "\n````"],
  ["> ~~~\n> a", "\n> ~~~"],
  ["1. Step\n   - ```\n     a", "\n     ```"],
  ["```\na\n```", ""],
  ["> ```\n> a\n\nText", ""],
  ["    ```\n    a", ""],
])("closes %j with %j", (text, suffix) => {
  expect(closeOpenFence(text)).toBe(text + suffix);
});

// At this length, a quadratic regular expression exceeds the test timeout.
it.each(["a[1] ", "`a` ", "\\", "> ", "- ", "* ", " ", "\t", "[", "]("])("handles a long line of %j", (unit) => {
  const text = `${unit.repeat(300_000 / unit.length)}\`[1]\n`;
  const parser = new CitationParser(() => true);
  const chunks = text.match(/.{1,50}/gs);
  expect(chunks.map((chunk) => parser.push(chunk)).join("") + parser.flush() === text).toBe(true);
  expect(sanitizeMarkdown(text) === text).toBe(true);
});
