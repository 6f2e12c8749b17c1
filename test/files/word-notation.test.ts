import { expect, it } from "vitest";
import { readFileContent } from "../../shared/files/index.ts";
import { createDocx, createTextRun, WORD_NAMESPACES } from "./samples.ts";

const createRun = (text: string, properties: string): string =>
  `<w:r><w:rPr>${properties}</w:rPr><w:t>${text}</w:t></w:r>`;

it.each([
  ['<w:vertAlign w:val="superscript"/>', "10^3"],
  ['<w:b/><w:vertAlign w:val="subscript"/>', "10_3"],
  ["<w:strike/>", "10~~3~~"],
  ['<w:strike w:val="0"/><w:dstrike/>', "10~~3~~"],
  ['<w:dstrike w:val="false"/>', "103"],
])("reads a run with %s as %s, in the body and in a footnote", async (properties, expected) => {
  const runs = createTextRun("10") + createRun("3", properties);
  const footnotes = `<w:footnotes ${WORD_NAMESPACES}><w:footnote w:id="2"><w:p>${runs}</w:p></w:footnote></w:footnotes>`;
  const body = `<w:p>${runs}</w:p><w:p><w:r><w:footnoteReference w:id="2"/></w:r></w:p>`;
  const { bytes } = await readFileContent("a.docx", createDocx(body, { "word/footnotes.xml": footnotes }));
  expect(bytes.toString()).toBe(`${expected}\n[^footnote-2]\n[^footnote-2]: ${expected}\n`);
});

const STYLES = `<w:styles ${WORD_NAMESPACES}>${Object.entries({
  Sup: '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>',
  Sub: '<w:rPr><w:vertAlign w:val="subscript"/></w:rPr>',
  Derived: '<w:basedOn w:val="Sup"/>',
  Struck: "<w:rPr><w:strike/></w:rPr>",
  Obsolete: "<w:rPr><w:strike/></w:rPr>",
})
  .map(([id, content]) => `<w:style w:styleId="${id}">${content}</w:style>`)
  .join("")}</w:styles>`;

it.each([
  ["", '<w:rStyle w:val="Derived"/>', "10^(3)5"],
  ["", '<w:rStyle w:val="Sub"/>', "10_(3)5"],
  ["", '<w:rStyle w:val="Struck"/>', "10~~3~~5"],
  ["", '<w:rStyle w:val="Sup"/><w:vertAlign w:val="baseline"/>', "1035"],
  ["", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>", "1035"],
  ["Obsolete", "", "~~1035~~"],
  ["Obsolete", '<w:strike w:val="off"/>', "~~10~~3~~5~~"],
  ["Obsolete", '<w:rStyle w:val="Struck"/>', "~~10~~3~~5~~"],
])("reads paragraph style %j with run properties %j as %s", async (styleId, properties, expected) => {
  const paragraph = `<w:p><w:pPr><w:pStyle w:val="${styleId}"/></w:pPr>${createTextRun("10")}${createRun("3", properties)}${createTextRun("5")}</w:p>`;
  const docx = createDocx(
    `${paragraph}<w:p>${createRun("2", '<w:rStyle w:val="Sup"/>')}<w:r><w:rPr><w:rStyle w:val="Sup"/></w:rPr><w:footnoteReference w:id="2"/></w:r></w:p>`,
    {
      "word/styles.xml": STYLES,
      "word/footnotes.xml": `<w:footnotes ${WORD_NAMESPACES}><w:footnote w:id="2">${paragraph}</w:footnote></w:footnotes>`,
    },
  );
  expect((await readFileContent("a.docx", docx)).bytes.toString()).toBe(
    `${expected}\n^2[^footnote-2]\n[^footnote-2]: ${expected}\n`,
  );
});
