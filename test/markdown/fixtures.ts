import * as fc from "fast-check";
import { marked } from "marked";

export const PROPERTY_OPTIONS = { seed: 1, numRuns: Number(process.env.PROPERTY_RUNS ?? 3000) };
export const NESTED_PROPERTY_OPTIONS = { ...PROPERTY_OPTIONS, numRuns: Math.ceil(PROPERTY_OPTIONS.numRuns / 3) };

export const fragmentArbitrary = fc.constantFrom(
  ...'`~!<>[]()|\\*"\t\r a',
  ...["\n", "\n", "\n\n", "\n  ", "\n    ", "\n- ", "\n1. ", "\n> ", "\n|-|-|\n", "\n|"],
  ...[" `", "` ", "``", "```", "~~~", "\n```\n", "\n  ```\n", "\n    ```\n"],
  ...["[a](", "[a]: u", "![a]", "![a](u)", "![a](u)", "<img src=u>", "<at>A</at>"],
  ...["<div>", "<br>", "http://a.b/", "<http://a.b>", "😀"],
);

/** Dense in inline syntax. */
export const markdownArbitrary = fc.string({ unit: fragmentArbitrary, maxLength: 25, size: "max" });

const lineArbitrary = fc.record({
  continuesContainers: fc.boolean(),
  marker: fc.constantFrom("", "", "", "", " ", "  ", "    ", "\t", "> ", "> ", ">", "- ", "- ", "1. ", "2. ", "-"),
  content: fc.constantFrom(
    ...["", "", "```", "```", "```", "~~~", "````", "```~", "```a|b", "a", "-|-", "---", "# a", "[a]: u", "[a]:", "`"],
    ...["![a](u)", "![a](u)", "<img src=u>", "`<img src=u>`", "rows[1]", "rows[1]"],
  ),
});

/** Dense in block syntax: about half of the lines continue the containers of the previous line. */
export const nestedMarkdownArbitrary = fc.array(lineArbitrary, { minLength: 2, maxLength: 8 }).map((lines) => {
  let prefix = "";
  return lines
    .map(({ continuesContainers, marker, content }) => {
      prefix = (continuesContainers ? prefix.replace(/[^>\s]/g, " ") : "") + marker;
      return prefix + content;
    })
    .join("\n");
});

/** Returns the tokens of `type` that `marked` finds in `markdown`, at any depth. */
export function findTokens(markdown, type) {
  const tokens = [];
  void marked.walkTokens(marked.lexer(markdown), (token) => void (token.type === type && tokens.push(token)));
  return tokens;
}
