import * as fc from "fast-check";
import { marked } from "marked";
import { expect, it } from "vitest";
import { getStablePrefix, sanitizeMarkdown } from "../../shared/markdown/sanitize.ts";
import { splitMarkdown } from "../../shared/markdown/split.ts";
import { findTokens, markdownArbitrary, nestedMarkdownArbitrary, PROPERTY_OPTIONS } from "./fixtures.ts";

const generateLines = (count, formatLine) => Array.from({ length: count }, (_, index) => formatLine(index)).join("\n");

it("splits between blocks, and does not split a fenced block that fits", () => {
  const prose = "Some words here.\n\n".repeat(1150);
  const code = `\`\`\`js\n${generateLines(300, (index) => `run(${index});\n`)}\n\`\`\``;
  expect(splitMarkdown(`${prose}${code}\n\nThe end.`)).toEqual([`${prose}${code}\n\n`, "The end."]);
});

it("splits an overlong line after a sentence, or else after a word", () => {
  expect(splitMarkdown("Some words here. ".repeat(2000))[1]).toMatch(/^Some words/);
  expect(splitMarkdown("words ".repeat(6000))[1]).toMatch(/^words words/);
});

it("reopens a fenced block that does not fit", () => {
  const code = generateLines(6000, (index) => `<item id="${index}"/>`);
  const parts = splitMarkdown(`\`\`\`xml\n${code}\n\`\`\``).map((part) => marked.lexer(sanitizeMarkdown(part)));
  expect(new Set(parts.map((tokens) => tokens.map(({ lang }) => lang).join()))).toEqual(new Set(["xml"]));
  expect(parts.map(([{ text }]) => text).join("\n")).toBe(code);
});

it.each([
  ["a block quote", "", "> "],
  ["a nested list item", "1. Step\n   - Detail\n", "     "],
])("reopens a fenced block inside %s", (_, introduction, prefix) => {
  const splitCode = (code) =>
    splitMarkdown(introduction + `\`\`\`xml\n${code}\n\`\`\``.replace(/^/gm, prefix)).flatMap((part) =>
      findTokens(sanitizeMarkdown(part), "code"),
    );
  const code = generateLines(2000, (index) => `<item id="${index}"/>`);
  const blocks = splitCode(code);
  expect(blocks.map(({ lang }) => lang)).toEqual(["xml", "xml"]);
  expect(blocks.map(({ text }) => text).join("\n")).toBe(code);
  const overlongLine = "<item/>".repeat(5000);
  expect(
    splitCode(overlongLine)
      .map(({ text }) => text)
      .join(""),
  ).toBe(overlongLine);
});

it("repeats a table's header", () => {
  const table = `| n | name |\n|---|---|\n${generateLines(4000, (index) => `| ${index} | row |`)}`;
  const tables = splitMarkdown(table).map((part) => findTokens(part, "table")[0]);
  expect(tables.map(({ header }) => header[1].text)).toEqual(["name", "name", "name"]);
  expect(tables.flatMap(({ rows }) => rows)).toHaveLength(4000);
});

it("creates parts that fit, lose no word, and start with the streamed text", async () => {
  const unit = fc.oneof(markdownArbitrary, nestedMarkdownArbitrary, fc.constantFrom("w", "w ", "w\u0001", "w😀"));
  const expectValidParts = (blocks) => {
    const text = `w${blocks.map(([block, count]) => block.repeat(count).slice(0, 50_000).toWellFormed()).join("w")}`;
    const parts = splitMarkdown(text);
    for (const part of parts) expect(JSON.stringify(sanitizeMarkdown(part)).length).toBeLessThan(40_000);
    expect(parts.every((part) => part.isWellFormed())).toBe(true);
    expect(parts.join("").split("w").length).toBeGreaterThanOrEqual(text.split("w").length);
    const firstPart = sanitizeMarkdown(parts[0]);
    // Near the first split point, a later character could change what was streamed.
    for (const offset of [-9000, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 50, 9000]) {
      const [streamed = ""] = splitMarkdown(getStablePrefix(text.slice(0, Math.max(0, parts[0].length + offset))));
      expect(firstPart.startsWith(sanitizeMarkdown(streamed))).toBe(true);
    }
  };
  const blocks = fc.array(fc.tuple(unit, fc.nat(9000)), { maxLength: 4 });
  await fc.assert(fc.property(blocks, expectValidParts), {
    ...PROPERTY_OPTIONS,
    numRuns: PROPERTY_OPTIONS.numRuns / 100,
  });
});
