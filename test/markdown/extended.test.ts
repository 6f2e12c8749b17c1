import * as fc from "fast-check";
import { marked } from "marked";
import { describe, expect, it } from "vitest";
import { getStableDraft } from "../../shared/markdown/extended.ts";
import { splitMarkdown } from "../../shared/markdown/split.ts";
import { createTextMessage } from "../../shared/teams/outgoing-activity.ts";

const convert = (markdown) => createTextMessage(markdown).text;
const TOKENS = [
  ...[
    "a",
    "word ",
    " ",
    "\n",
    "\n",
    "\n\n",
    "$",
    "$5",
    "\\",
    "`",
    "``",
    "```",
    "~~~",
    "html",
    "-widget",
    "html-widget",
  ],
  ...[
    "&#45;",
    "- ",
    "-",
    "1",
    ". ",
    "> ",
    "#",
    "=",
    "|",
    "| a |",
    "<br>",
    "<",
    "!",
    "[",
    "]",
    "(",
    ")",
    "    ",
    "https://a.example/",
  ],
];
const markdownArbitrary = fc
  .array(fc.constantFrom(...TOKENS), { maxLength: 16, size: "max" })
  .map((tokens) => tokens.join(""));
const PROPERTY_OPTIONS = { seed: 1, numRuns: Number(process.env.PROPERTY_RUNS ?? 1500) };

describe("extendedmarkdown", () => {
  it.each([
    ["Kind regards\nService desk", "Kind regards  \nService desk"],
    ["- one\n  more\n- two", "- one  \n  more\n- two"],
    ["> one\n> two", "> one  \n> two"],
    ["From $5 to $10, or $$x$$", "From \\$5 to \\$10, or \\$\\$x\\$\\$"],
    ["It`s $5 or $6", "It`s \\$5 or \\$6"],
    ["| one<br>two |", "| one · two |"],
  ])("converts %j", (markdown, expected) => expect(convert(markdown)).toBe(expected));

  it.each([
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "# Title\nText\n\n1. one\n2. two\n   - three",
    "Run `echo $HOME $PATH` for \\$5",
    "```sh\necho $HOME\necho $PATH\n```",
    "```html\n<br>\n```",
    "https://graph.example/users?$top=1&$skip=2",
  ])("leaves %j unchanged", (markdown) => expect(convert(markdown)).toBe(markdown));

  it.each(["```html-widget", "~~~ HTML-Widget", "> - ```html-widget", "```html\\-widget", "```&#104;tml-widget"])(
    "disables the fence %j",
    (fence) => {
      expect(convert(`${fence}\n{}`)).toContain("\u2060");
      expect(convert(`${fence}\n{}`)).not.toMatch(/html-widget/i);
    },
  );

  it("renders no widget for any input", async () => {
    const property = fc.asyncProperty(markdownArbitrary, async (markdown) => {
      expect(marked.parse(convert(markdown))).not.toMatch(/language-html(-|&#45;)widget/);
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  it("makes every draft a prefix of the next draft and of the final text", async () => {
    const property = fc.asyncProperty(markdownArbitrary, async (markdown) => {
      const drafts = Array.from({ length: markdown.length + 1 }, (_, length) =>
        convert(getStableDraft(markdown.slice(0, length))),
      );
      const texts = [...drafts, convert(markdown)];
      expect(drafts.filter((draft, index) => !texts[index + 1].startsWith(draft))).toEqual([]);
    });
    await fc.assert(property, PROPERTY_OPTIONS);
  });

  it.each(["$", "a\n"])("keeps each part of a text of %j within the size limit", (unit) => {
    const lengths = splitMarkdown(unit.repeat(60_000)).map((part) => JSON.stringify(convert(part)).length);
    expect(Math.max(...lengths)).toBeLessThan(48_000);
  });
});
