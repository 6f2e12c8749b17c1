import * as fc from "fast-check";
import { expect, it } from "vitest";
import { CitationParser } from "../../shared/markdown/citation-parser.ts";

function parseChunks(chunks) {
  const parser = new CitationParser((number) => number >= 1 && number <= 5);
  const text = chunks.map((chunk) => parser.push(chunk)).join("") + parser.flush();
  return { text, cited: [...parser.citedNumbers] };
}

const formatMarker = (...fields) => `\uE200${fields.join("\uE202")}\uE201`;

it.each([
  [`Yes.${formatMarker("cite", "turn0search1", "turn0search2")} Next`, "Yes. Next", []],
  [`Yes.${formatMarker("filecite", "turn0file1", "L1-L4")}`, "Yes.", []],
  [`Yes.${formatMarker("cite", "2", "9", "3")}`, "Yes.[2][3]", [2, 3]],
  [`In ${formatMarker("entity", '["city","Oslo",0]')}, yes`, "In Oslo, yes", []],
  [`See ${formatMarker("url", "the guide", "turn0search0")}.`, "See the guide.", []],
  ["\uE203Yes.\uE204 [1]\uE206", "Yes. [1]", [1]],
  ["Truncated.\uE200cite\uE202turn0sea", "Truncated.", []],
  ["Yes【3†L10-L20】【9†source】.", "Yes[3].", [3]],
  ["Yes【4:0†Travel policy.pdf】【turn1view0】.", "Yes.", []],
  ["Yes.:contentReference[oaicite:1]{index=1} Next", "Yes. Next", []],
  ["[cite_start]Yes [cite: 1, 2].[cite_end]", "Yes [1][2].", [1, 2]],
  ["Yes[citation:4][citation:77][web:2].", "Yes[4][2].", [4, 2]],
  ['Yes.<grok:render type="x">\n<argument name="citation_id">3</argument>\n</grok:render> Next', "Yes. Next", []],
  [`Yes [1, 2]${formatMarker("cite", "turn0search0")}.`, "Yes [1][2].", [1, 2]],
])("converts %j", (input, text, cited) => {
  expect(parseChunks([input])).toEqual({ text, cited });
  expect(parseChunks([...input])).toEqual({ text, cited });
});

it.each([
  "【注意】と【2024年】と【tips】",
  "Note: a < b [cite: the author] [citation needed] [cite:",
  "Write `[cite: 1]` or `【4:0†source】`",
  `\`\`\`\n${formatMarker("cite", "turn0search0")}\n\`\`\``,
])("leaves %j unchanged", (text) => {
  expect(parseChunks([text])).toEqual({ text, cited: [] });
  expect(parseChunks([...text])).toEqual({ text, cited: [] });
});

it("keeps the lines after a marker that is never closed", () => {
  expect(parseChunks([..."One\uE200\nTwo"]).text).toBe("One\nTwo");
});

it("gives the same result for any chunk boundaries", async () => {
  const openings = ["[cite:", "[cite_start", ":contentReference[", "<grok:render", "</grok:render>"];
  const unit = fc.constantFrom(..."\uE200\uE201\uE202【】†[]}:<19`\n (", "turn0a1", "x".repeat(600), ...openings);
  await fc.assert(
    fc.property(fc.array(fc.string({ unit, maxLength: 3 }), { maxLength: 10 }), (chunks) => {
      const expected = parseChunks([chunks.join("")]);
      expect(parseChunks(chunks)).toEqual(expected);
      expect(parseChunks([...chunks.join("")])).toEqual(expected);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
