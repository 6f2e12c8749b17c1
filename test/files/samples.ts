// Builds Word and Excel files from XML fragments.
import { strToU8, zipSync } from "fflate";

const RELATIONSHIPS_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
export const WORD_NAMESPACES = `xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="${RELATIONSHIPS_NAMESPACE}"`;

export function createZip(parts, compressionLevel = 1) {
  const entries = Object.entries(parts).map(([path, part]) => [path, typeof part === "string" ? strToU8(part) : part]);
  return Buffer.from(zipSync(Object.fromEntries(entries), { level: compressionLevel }));
}

export const createRelationships = (...targets) =>
  `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">${targets
    .map(
      ([type, target], index) =>
        `<Relationship Id="r${index}" Type="${RELATIONSHIPS_NAMESPACE}/${type}" Target="${target}"/>`,
    )
    .join("")}</Relationships>`;

export const createTextRun = (text) => `<w:r><w:t xml:space="preserve">${text}</w:t></w:r>`;
export const createParagraph = (text, properties = "") =>
  `<w:p><w:pPr>${properties}</w:pPr>${createTextRun(text)}</w:p>`;
export const createListItem = (text, level = 0) =>
  createParagraph(text, `<w:numPr><w:ilvl w:val="${level}"/><w:numId w:val="1"/></w:numPr>`);
export const createTableCell = (content, properties = "") => `<w:tc><w:tcPr>${properties}</w:tcPr>${content}</w:tc>`;
export const createTable = (rows) => `<w:tbl>${rows.map((cells) => `<w:tr>${cells.join("")}</w:tr>`).join("")}</w:tbl>`;

const createListLevel = (index, format) =>
  `<w:lvl w:ilvl="${index}"><w:start w:val="1"/><w:numFmt w:val="${format}"/><w:lvlText w:val="%${index + 1}."/></w:lvl>`;

/** List level 0 is numbered and level 1 is bulleted. Relationship `r3` is a hyperlink, and footnote 2 exists. */
export const createDocx = (body, extraParts = {}) =>
  createZip({
    "_rels/.rels": createRelationships(["officeDocument", "word/document.xml"]),
    "word/document.xml": `\uFEFF<?xml version="1.0"?>\r\n<w:document ${WORD_NAMESPACES}><w:body>${body}</w:body></w:document>`,
    "word/_rels/document.xml.rels": createRelationships(
      ["styles", "styles.xml"],
      ["numbering", "numbering.xml"],
      ["footnotes", "footnotes.xml"],
      ["hyperlink", "https://example.com/plan"],
    ),
    "word/styles.xml": `<w:styles ${WORD_NAMESPACES}><w:style w:type="paragraph" w:styleId="berschrift2"><w:name w:val="heading 2"/></w:style></w:styles>`,
    "word/numbering.xml": `<w:numbering ${WORD_NAMESPACES}><w:abstractNum w:abstractNumId="0">${createListLevel(0, "decimal")}${createListLevel(1, "bullet")}</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>`,
    "word/footnotes.xml": `<w:footnotes ${WORD_NAMESPACES}><w:footnote w:id="2">${createParagraph("Before tax.")}</w:footnote></w:footnotes>`,
    ...extraParts,
  });

/** Creates one sheet, "Data". A cell's `s` is a 1-based index into `formats` (built-in ids or format codes). */
export function createXlsx(rows, { strings = [], formats = [], properties = "", sheet: sheetAttributes = "" } = {}) {
  const codes = formats.map((code, index) => `<numFmt numFmtId="${164 + index}" formatCode='${code}'/>`);
  const ids = [0, ...formats.map((code, index) => (typeof code === "number" ? code : 164 + index))];
  return createZip({
    "_rels/.rels": createRelationships(["officeDocument", "/xl/workbook.xml"]),
    "xl/workbook.xml": `<workbook xmlns:r="${RELATIONSHIPS_NAMESPACE}"><workbookPr ${properties}/><sheets><sheet name="Data" ${sheetAttributes} r:id="r0"/></sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": createRelationships(
      ["worksheet", "worksheets/sheet1.xml"],
      ["sharedStrings", "sharedStrings.xml"],
      ["styles", "/xl/styles.xml"],
    ),
    "xl/worksheets/sheet1.xml": `<worksheet><sheetData>${rows}</sheetData></worksheet>`,
    "xl/sharedStrings.xml": `<sst>${strings.map((string) => `<si>${string}</si>`).join("")}</sst>`,
    "xl/styles.xml": `<styleSheet><numFmts>${codes.join("")}</numFmts><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs>${ids.map((id) => `<xf numFmtId="${id}"/>`).join("")}</cellXfs></styleSheet>`,
  });
}

export const PNG_BYTES = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);
