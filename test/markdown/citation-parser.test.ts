import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { CitationParser, getCitedNumbers } from "../../shared/markdown/citation-parser.ts";

function parseChunks(...chunks) {
  const parser = new CitationParser((number) => number >= 1 && number <= 5);
  const text = chunks.map((chunk) => parser.push(chunk)).join("") + parser.flush();
  return { text, cited: [...parser.citedNumbers] };
}

describe("citation markers", () => {
  it.each([
    ["Yes [1].", "Yes [1].", [1]],
    ["Yes [1, 2].", "Yes [1][2].", [1, 2]],
    ["Yes [1, 2] and no [3, 4] Next", "Yes [1][2] and no [3][4] Next", [1, 2, 3, 4]],
    ["According to [1, 2] it is.", "According to [1][2] it is.", [1, 2]],
    ["In the interval [1, 5] it is valid [2, 3].", "In the interval [1, 5] it is valid [2][3].", [2, 3]],
    ["Sources: [1, 2]", "Sources: [1][2]", [1, 2]],
    ['It is **fast** [1, 2] and "safe" [3, 4].', 'It is **fast** [1][2] and "safe" [3][4].', [1, 2, 3, 4]],
    ["| It scales [1, 2] |", "| It scales [1][2] |", [1, 2]],
    ["Yes [1][2, 3] ([3, 4]).", "Yes [1][2][3] ([3][4]).", [1, 2, 3, 4]],
    ["Yes [3;1].", "Yes [3][1].", [3, 1]],
    ["Yes [1-3].", "Yes [1][2][3].", [1, 2, 3]],
    ["Yes [1, 3–4].", "Yes [1][3][4].", [1, 3, 4]],
    ["Yes [1, 2, and 4].", "Yes [1][2][4].", [1, 2, 4]],
    ["Yes[^2].", "Yes[2].", [2]],
    ["Yes [Source 2].", "Yes [2].", [2]],
    ["はい【2†source】。", "はい[2]。", [2]],
    ["A stray ` tick\nthen [1]", "A stray ` tick\nthen [1]", [1]],
    ["> ```\n> a[1]\n\nSee [2]", "> ```\n> a[1]\n\nSee [2]", [2]],
    ["- ```\n  a[1]\n- See [2]", "- ```\n  a[1]\n- See [2]", [2]],
    ["1. Step\n\n    See [1, 2]", "1. Step\n\n    See [1][2]", [1, 2]],
    ["Text\n    continued [1]", "Text\n    continued [1]", [1]],
    ["```a[1]``` and [2]", "```a[1]``` and [2]", [2]],
    ["An escaped \\` tick [1]", "An escaped \\` tick [1]", [1]],
    ["~~old~~ [1] about ~~~ [2]", "~~old~~ [1] about ~~~ [2]", [1, 2]],
    ['```js\nconst s = "```"; a[1]\n```\nSee [2]', '```js\nconst s = "```"; a[1]\n```\nSee [2]', [2]],
  ])("parses %j", (input, text, cited) => {
    expect(parseChunks(input)).toEqual({ text, cited });
    expect(parseChunks(...input)).toEqual({ text, cited });
  });

  it.each([
    "Use `rows[1]` here",
    "Use ``a`b[1, 2]`` here",
    "```\nrows[1, 2]\n```",
    "~~~py\nrows[1]\n```\nrows[2]\n~~~",
    "> ```\n> rows[1]\n> ```",
    "Example:\n\n    rows[1, 2]\n\n    [3]",
    "Example:\n\n\trows[1]",
    "- Item\n\n      rows[1]",
    ">     rows[1]",
    "- ~~~\n  rows[1]\n  ~~~",
    "1. Step\n\t```\n\trows[1]\n\t```",
    "Text\n    ```\n    rows[1]\n    ```",
    "```\n> ```\nrows[1]\n```",
    "The interval [1, 9] and the year [2024]",
    "Backwards [3-1]",
    "Use the range [1-5].",
    "The result is **[1, 2, 3]**.",
    "x ∈ [1, 5], y = [2, 3], m[1, 2]",
    "[[1, 2], [3, 4]]",
    "Sorting [3, 1, 2] takes two swaps",
    "Im Intervall [1; 5].",
    "Try [1, 1].",
    "The function returned [1, 2].",
    "Sorted: [1, 2, 3]",
    "**Sorted:** [1, 2, 3]",
    "[1, 2, 3]",
    "- [1, 4]\n\n2. [2, 3]",
    "| x | [1, 4] |",
    "It stays inside [1, 4].",
    "Der Bereich [1, 4].",
    "Try **[1, 4]**.",
    'Type "[1, 4]".',
    "Call f([1, 2]).",
    "Thus $[1, 4]$.",
    "The options are [1, 2] and [3, 4].",
    "A link [1](https://example.com)",
  ])("leaves %j unchanged", (text) => {
    expect(parseChunks(text)).toEqual({ text, cited: [] });
    expect(parseChunks(...text)).toEqual({ text, cited: [] });
  });

  it("gives the same result for any chunk boundaries", async () => {
    const unit = fc.constantFrom(
      ..."[]【】129-^`\n (\\",
      ", ",
      "```",
      "~~~",
      "word",
      " and",
      "[1, 2]",
      " is ",
      "Source ",
      "> ",
      "- ",
      "    ",
    );
    const chunksArbitrary = fc.array(fc.string({ unit, maxLength: 4 }), { maxLength: 20 });
    await fc.assert(
      fc.property(chunksArbitrary, (chunks) => {
        const expected = parseChunks(chunks.join(""));
        expect(parseChunks(...chunks)).toEqual(expected);
        expect(parseChunks(...chunks.join(""))).toEqual(expected);
        expect(getCitedNumbers(expected.text)).toEqual(expect.arrayContaining(expected.cited));
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});

it("buffers only a suffix that can become a marker", () => {
  const parser = new CitationParser(() => true);
  expect(["Use `", "a` [", "1,", " 2]", " or [x"].map((chunk) => parser.push(chunk))).toEqual([
    "Use `",
    "a` ",
    "",
    "",
    "[1][2] or [x",
  ]);
});
