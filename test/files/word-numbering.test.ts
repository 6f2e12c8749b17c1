import { expect, it } from "vitest";
import { readFileContent } from "../../shared/files/index.ts";
import { createDocx, createParagraph, createTable, createTableCell, WORD_NAMESPACES } from "./samples.ts";

const createTag = (name, value) => `<w:${name} w:val="${value}"/>`;
const createLevel = (index, text, format = "decimal", start = 1, extra = "") =>
  `<w:lvl w:ilvl="${index}">${createTag("start", start)}${createTag("numFmt", format)}${extra}${createTag("lvlText", text)}</w:lvl>`;
const createInstance = (id, abstractId, overrides = "") =>
  `<w:num w:numId="${id}">${createTag("abstractNumId", abstractId)}${overrides}</w:num>`;
const createList = (id, levels) =>
  `<w:abstractNum w:abstractNumId="${id}">${levels}</w:abstractNum>${createInstance(id, id)}`;
const createNumPr = (id, level = 0) => `<w:numPr>${createTag("ilvl", level)}${createTag("numId", id)}</w:numPr>`;
const createItem = (level = 0, id = 1, extra = "") => createParagraph("x", createNumPr(id, level) + extra);
const createStyle = (id, content) => `<w:style w:styleId="${id}">${content}</w:style>`;
const OUTLINE = createList(1, createLevel(0, "%1.") + createLevel(1, "%1.%2"));

async function readLines(body, numbering, styles = "", notes = "") {
  const docx = createDocx(body, {
    "word/numbering.xml": `<w:numbering ${WORD_NAMESPACES}>${numbering}</w:numbering>`,
    "word/styles.xml": `<w:styles ${WORD_NAMESPACES}>${styles}</w:styles>`,
    "word/footnotes.xml": `<w:footnotes ${WORD_NAMESPACES}><w:footnote w:id="2">${notes}</w:footnote></w:footnotes>`,
  });
  return (await readFileContent("a.docx", docx)).bytes.toString().trimEnd().split("\n");
}

it.each([
  ["decimal", 10, "10"],
  ["decimalZero", 7, "07"],
  ["lowerLetter", 28, "bb"],
  ["upperLetter", 3, "C"],
  ["lowerRoman", 49, "xlix"],
  ["upperRoman", 1994, "MCMXCIV"],
  ["ordinal", 112, "112th"],
  ["ordinal", 22, "22nd"],
  ["cardinalText", 21, "Twenty-one"],
  ["ordinalText", 120, "One hundred twentieth"],
  ["none", 1, ""],
  ["upperRoman", 1e12, "1000000000000"],
])("formats %s number %d as %j", async (format, start, expected) => {
  expect(await readLines(createItem(), createList(1, createLevel(0, "&lt;%1&quot;", format, start)))).toEqual([
    `<${expected}" x`,
  ]);
});

it("continues a list across paragraphs and tables, and counts empty items", async () => {
  const table = createTable([
    [createTableCell(`<w:p><w:pPr>${createNumPr(1)}</w:pPr></w:p>`), createTableCell(createItem(1))],
  ]);
  expect(await readLines(createItem(1) + createParagraph("y") + table + createItem(), OUTLINE)).toEqual([
    "  1.1 x",
    "y",
    "| 2. | 2.1 x |",
    "3. x",
  ]);
});

it("shares counters between instances, and applies startOverride once", async () => {
  const numbering =
    OUTLINE +
    createInstance(2, 1, `<w:lvlOverride w:ilvl="0">${createLevel(0, "%1)", "upperLetter")}</w:lvlOverride>`) +
    createInstance(3, 1, `<w:lvlOverride w:ilvl="0">${createTag("startOverride", 10)}</w:lvlOverride>`);
  expect(await readLines([1, 2, 3, 3].map((id) => createItem(0, id)).join(""), numbering)).toEqual([
    "1. x",
    "B) x",
    "10. x",
    "11. x",
  ]);
});

it("applies lvlRestart and isLgl", async () => {
  const levels =
    createLevel(0, "%1", "upperRoman") +
    createLevel(1, "%1.%2", "decimal", 1, `${createTag("lvlRestart", 0)}<w:isLgl/>`);
  expect(await readLines([0, 1, 0, 1].map((level) => createItem(level)).join(""), createList(1, levels))).toEqual([
    "I x",
    "  1.1 x",
    "II x",
    "  2.2 x",
  ]);
});

it("numbers through basedOn, pStyle and numStyleLink, unless numId is 0", async () => {
  const numbering =
    createList(1, createLevel(0, "%1") + createLevel(1, "%1.%2", "decimal", 1, createTag("pStyle", "Heading2"))) +
    createList(2, createTag("numStyleLink", "List"));
  const styles =
    createStyle("List", `<w:pPr>${createNumPr(1)}</w:pPr>`) +
    createStyle("Heading1", `<w:pPr>${createNumPr(2)}</w:pPr>`) +
    createStyle("Heading2", createTag("basedOn", "Heading1")) +
    createStyle("Clause", createTag("basedOn", "Heading2")) +
    createStyle("Cycle", createTag("basedOn", "Cycle"));
  const body =
    ["Heading1", "Heading2", "Clause", "Cycle"].map((id) => createParagraph("x", createTag("pStyle", id))).join("") +
    createParagraph("y", createTag("pStyle", "Heading1") + createNumPr(0));
  expect(await readLines(body, numbering, styles)).toEqual(["# 1 x", "## 1.1 x", "  1.2 x", "x", "# y"]);
});

it("does not count deleted or moved paragraphs, deleted rows or former properties", async () => {
  const removed = ["del", "moveFrom"]
    .map((name) => `<w:p><w:pPr>${createNumPr(1)}<w:rPr><w:${name}/></w:rPr></w:pPr></w:p>`)
    .join("");
  const row = createTable([["<w:trPr><w:del/></w:trPr>", createTableCell(createItem())]]);
  const changed = createParagraph("y", `<w:pPrChange><w:pPr>${createNumPr(1)}</w:pPr></w:pPrChange>`);
  expect(await readLines(createItem() + removed + row + changed + createItem(), OUTLINE)).toEqual([
    "1. x",
    "y",
    "2. x",
  ]);
});

it("numbers a list in a footnote separately", async () => {
  const body = `${createItem()}<w:p><w:r><w:footnoteReference w:id="2"/></w:r></w:p>`;
  expect(await readLines(body, OUTLINE, "", createItem() + createItem())).toEqual([
    "1. x",
    "[^footnote-2]",
    "[^footnote-2]: 1. x",
    "2. x",
  ]);
});

it("rejects a lvlText above MAX_LEVEL_TEXT_CHARACTERS", async () => {
  await expect(readLines(createItem(), createList(1, createLevel(0, "%1".repeat(200))))).rejects.toMatchObject({
    code: "too-large",
  });
});
