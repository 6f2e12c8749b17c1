import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { getStableDraft, toExtendedMarkdown } from "../../shared/markdown/extended.ts";
import { LinkFilter } from "../../shared/markdown/link-filter.ts";
import { sanitizeMarkdown } from "../../shared/markdown/sanitize.ts";
import { splitMarkdown } from "../../shared/markdown/split.ts";
import {
  findTokens,
  fragmentArbitrary,
  NESTED_PROPERTY_OPTIONS,
  nestedMarkdownArbitrary,
  PROPERTY_OPTIONS,
} from "./fixtures.ts";

const GIVEN_URL = "https://docs.example/a?b=1&c=2";
const GIVEN_ADDRESS = "ada@docs.example";
const OTHER_URL = "https://other.example/?d=4471";
const ALLOWED_URLS = new Set([GIVEN_URL, GIVEN_ADDRESS, `mailto:${GIVEN_ADDRESS}`, "https://docs.example/a_(b)"]);

function filterChunks(chunks: Iterable<string>): string {
  const filter = new LinkFilter((url) => ALLOWED_URLS.has(url));
  return Array.from(chunks, (chunk) => filter.push(chunk)).join("") + filter.flush();
}

const findLinks = (markdown: string): string[] =>
  splitMarkdown(markdown).flatMap((part) =>
    findTokens(toExtendedMarkdown(sanitizeMarkdown(part)), "link").map(({ href }) => href),
  );
const findOtherLinks = (markdown: string): string[] => findLinks(markdown).filter((url) => !ALLOWED_URLS.has(url));

describe("a URL that is not allowed", () => {
  it.each([
    [`See ${OTHER_URL}.`, `See \`${OTHER_URL}\`.`],
    [`See (**${OTHER_URL}**)`, `See (**\`${OTHER_URL}\`**)`],
    [`See <${OTHER_URL}> now`, `See \`${OTHER_URL}\` now`],
    [`[Open it](${OTHER_URL} "Title") now`, `[Open it] (\`${OTHER_URL}\`) now`],
    ["[Open](//other.example/4471)", "[Open] (`//other.example/4471`)"],
    ["[Open](&#104;ttps&colon;//other.example/4471)", "[Open] (`https://other.example/4471`)"],
    [`[Open][a]\n\n[a]: ${OTHER_URL}`, `[Open][a]\n\n[a]\u2060: \`${OTHER_URL}\``],
    ["https\\://other\\.example/4471", "`https://other.example/4471`"],
    ["www.other.example, other.example/4471", "`www.other.example`, `other.example/4471`"],
    ["4471.other.example", "`4471.other.example`"],
    ["4471@other.example or mailto:a@b.example?body=4471", "`4471@other.example` or `mailto:a@b.example?body=4471`"],
    [`${GIVEN_URL}4471 https://docs.example/a`, `\`${GIVEN_URL}4471\` \`https://docs.example/a\``],
    [`|a|${OTHER_URL}|`, `|a|\`${OTHER_URL}\`|`],
    [`詳細は${OTHER_URL}。次`, `詳細は\`${OTHER_URL}\`。次`],
  ])("is shown as code in %j", (input, expected) => {
    expect(filterChunks([input])).toBe(expected);
    expect(filterChunks(input)).toBe(expected);
  });

  it.each([
    `${"a".repeat(29_980)}${OTHER_URL}${"4".repeat(100)}`,
    `\`${"a ".repeat(14_000)}${OTHER_URL} ${"a ".repeat(2000)}\``,
    `\`\`\`${"a".repeat(1100)}\n${"code\n".repeat(6000)}${OTHER_URL}\n\`\`\``,
    `\`\`\`\n${"a".repeat(29_800)} \`\`\`\n${OTHER_URL}\n\`\`\``,
  ])("is no link in any part of long answer %#", (input) => {
    expect(findOtherLinks(filterChunks([input]))).toEqual([]);
  });
});

it.each([
  `See ${GIVEN_URL}, [this](${GIVEN_URL}), <${GIVEN_URL}> and **[${GIVEN_URL}](${GIVEN_URL})**.`,
  `Ask ${GIVEN_ADDRESS} or [Ada](mailto:${GIVEN_ADDRESS}) about [b](https://docs.example/a_(b)).`,
  `[This][a]\n\n[a]: ${GIVEN_URL}`,
  `Run \`curl ${OTHER_URL}\`:\n\n\`\`\`js\nhandlers[0]("${OTHER_URL}");\n\`\`\``,
  `\`\`\`js\n${"run();\n".repeat(5000)}handlers[0]("${OTHER_URL}");\n\`\`\``,
  "As in [1]: Node.js/Express, README.md, react@19.1.0, e.g. R&D &amp; 1.2.3 // note",
])("leaves allowed links, code and other text unchanged %#", (text) => {
  expect(filterChunks([text])).toBe(text);
});

it.each([`${GIVEN_URL}[1]`, `${GIVEN_URL}。次`, `[a](${GIVEN_URL})を`, `a](${GIVEN_URL})4471`])(
  "ends the allowed URL in %j before the text that follows it",
  (text) => expect(findLinks(filterChunks([text]))).toEqual([GIVEN_URL]),
);

it("ends no draft inside the code span of a URL", () => {
  const output = filterChunks([`${OTHER_URL}$1  <b>`]);
  expect(findLinks(getStableDraft(output))).toEqual([]);
});

it("buffers only the last word of a line without links", () => {
  const filter = new LinkFilter(() => false);
  expect(["One tw", "o [1]. ", "日本語"].map((chunk) => filter.push(chunk))).toEqual(["One ", "two [1]. ", "日本語"]);
});

describe("for any Markdown", () => {
  const linkFragment = fc.constantFrom(
    ...[GIVEN_URL, GIVEN_URL, OTHER_URL, OTHER_URL, GIVEN_ADDRESS, `[a](${GIVEN_URL})`, `](${GIVEN_URL})`],
    ...[
      "www.",
      "o.example",
      "x@o.example",
      "mailto:",
      "xmpp:",
      "ftp://",
      "@",
      "//",
      ":",
      ".",
      "_",
      "1",
      "é",
      "~~",
      "**",
    ],
    ...["$", "&#58;", "&#x40;", "&amp;", "[a]", "\n[a]: ", "]:", "](", "- [ ] ", " ", " ", "\u00a0"],
  );
  const inlineArbitrary = fc.string({ unit: fc.oneof(fragmentArbitrary, linkFragment), maxLength: 16, size: "max" });
  const blockArbitrary = nestedMarkdownArbitrary.map(
    (text) => `${text.replaceAll("rows[1]", OTHER_URL).replaceAll("<img src=u>", "www.o.example")}\n\n[a]`,
  );

  describe.each([
    ["inline", inlineArbitrary, PROPERTY_OPTIONS],
    ["block", blockArbitrary, NESTED_PROPERTY_OPTIONS],
  ])("dense in %s syntax", (_, arbitrary, options) => {
    it("marked finds only allowed links, for any chunk boundaries", async () => {
      const property = fc.property(arbitrary, (text) => {
        const output = filterChunks([text]);
        expect(filterChunks(text)).toBe(output);
        expect(findOtherLinks(output), output).toEqual([]);
      });
      await fc.assert(property, options);
    });

    it("marked finds only allowed links in each draft, and each draft extends the last", async () => {
      const property = fc.property(arbitrary, (text) => {
        const output = filterChunks([text]);
        let previousDraft = "";
        for (let length = 1; length <= output.length; length++) {
          const draft = getStableDraft(output.slice(0, length));
          if (draft === previousDraft) continue;
          expect(draft.startsWith(previousDraft), draft).toBe(true);
          expect(findOtherLinks(draft), draft).toEqual([]);
          previousDraft = draft;
        }
      });
      await fc.assert(property, { ...options, numRuns: Math.ceil(options.numRuns / 10) });
    });
  });
});

// At this length, a quadratic algorithm exceeds the test timeout.
it.each([
  "a",
  "a.",
  "a@",
  "@a.",
  "](",
  "](a",
  "[",
  "&#1",
  "\\",
  "`a` ",
  "//",
  "a://b ",
  "www.a\n",
  "_",
  "[x]",
  "mailto:",
])("handles a long run of %j", (unit) => {
  const text = `@ ${unit.repeat(200_000 / unit.length)}`;
  expect(filterChunks(text.match(/.{1,50}/gs)).length).toBeGreaterThanOrEqual(text.length);
});
