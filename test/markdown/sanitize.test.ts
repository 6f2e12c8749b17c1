import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { getStablePrefix, sanitizeMarkdown } from "../../shared/markdown/sanitize.ts";
import {
  findTokens,
  fragmentArbitrary,
  markdownArbitrary,
  NESTED_PROPERTY_OPTIONS,
  nestedMarkdownArbitrary,
  PROPERTY_OPTIONS,
} from "./fixtures.ts";

describe.each([
  ["inline syntax", markdownArbitrary, PROPERTY_OPTIONS],
  ["nested blocks", nestedMarkdownArbitrary, NESTED_PROPERTY_OPTIONS],
])("sanitized Markdown with %s", (_, arbitrary, options) => {
  it("renders no image and no HTML but a line break", async () => {
    const expectSafe = (text) => {
      const sanitized = sanitizeMarkdown(text);
      expect(findTokens(sanitized, "image")).toEqual([]);
      expect(findTokens(sanitized, "html").filter(({ raw }) => raw !== "<br>")).toEqual([]);
    };
    await fc.assert(fc.property(arbitrary, expectSafe), options);
  });

  it("only grows while the text streams", async () => {
    const expectPrefix = (text, delta, remainder) => {
      const streamed = sanitizeMarkdown(getStablePrefix(text));
      expect(sanitizeMarkdown(getStablePrefix(text + delta)).slice(0, streamed.length)).toBe(streamed);
      expect(sanitizeMarkdown(text + delta + remainder).slice(0, streamed.length)).toBe(streamed);
    };
    await fc.assert(fc.property(arbitrary, fragmentArbitrary, arbitrary, expectPrefix), options);
  });

  it("changes no visible character", async () => {
    const stripInvisible = (text) => text.replace(/[\u2060\r\n]/g, "");
    const expectSameText = (text) => {
      expect(stripInvisible(sanitizeMarkdown(text))).toBe(stripInvisible(text));
    };
    await fc.assert(fc.property(arbitrary, expectSameText), options);
  });
});

describe("sanitizeMarkdown", () => {
  it.each([
    "Use `List<string>`, **`vec![1]`** or [docs](https://example.com) `<img src=x>` [1][2] `<b>`.",
    "```html\n<img src=x>\n![a](b)\n```\nif a < b, see <https://example.com>",
    "1. Step\n   ```xml\n   <a/>\n\n   <b/>\n   ```\n2. `<c>`",
    "| a | b<br>c |\n|-|-|",
    "> ```xml\n> <a/>\n>\n> \t<b/>\n> ```\n\n```xml\n<c/>\n```\nand `<d>`",
    "- ```xml\n  <a/>\n  ```\n- `<b>`",
    "1. Step\n    - Detail\n      ```xml\n      <a/>\n      ```",
    "Example:\n\n    <a/>\n\n    vec![1]",
    "> ```\n> unclosed\n\nText\n\n```xml\n<a/>\n```",
    "- Item\nlazy continuation\n  ```xml\n  <a/>\n  ```",
    "Steps:\n2. Second\n   ```xml\n   <a/>\n   ```",
    "- Item\n\t- Indented by a tab\n\n```xml\n<a/>\n```",
    "[1]: https://example.com\n\n```xml\n<a/>\n```",
  ])("leaves code and harmless text unchanged: %j", (text) => {
    expect(sanitizeMarkdown(text)).toBe(text);
  });

  it.each([
    ["a fence that could be a table header", "```a|b\n-|-\n![a](u)|c\n```"],
    ["a fence that could be a link definition's destination", "[a]:\n```\n![a](u)"],
    ["a closing fence that mixes backticks and tildes", "```\n```~\n![a](u)"],
    ["the end of a quote that contains a fence", "> ```\n![a](u)"],
    ["the end of a list item that contains a fence", "- a\n  ```\n![a](u)\n  ```"],
    ["indentation that continues a paragraph", "Text\n    ![a](u)"],
    ["indentation that continues a list item", "1. Step\n\n    ![a](u)"],
  ])("disables an image after %s", (_, text) => {
    expect(sanitizeMarkdown(text)).not.toContain("![");
  });

  it("separates an over-indented fence from its paragraph, which makes it code", () => {
    expect(sanitizeMarkdown("Text\n    ```\n    <a/>\n    ```")).toBe("Text\n\n    ```\n    <a/>\n    ```");
  });
});

it("getStablePrefix does not end in a lone surrogate", () => {
  expect(getStablePrefix("Hi 😀".slice(0, -1))).toBe("Hi");
});
