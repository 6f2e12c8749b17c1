import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import writeExcelFile from "write-excel-file/node";
import { FileError } from "../../shared/domain/file.ts";
import { readFileContent } from "../../shared/files/index.ts";
import { MAX_BATCH_CHARACTERS } from "../../shared/files/word.ts";
import {
  createDocx,
  createListItem,
  createParagraph,
  createRelationships,
  createTable,
  createTableCell,
  createTextRun,
  createXlsx,
  createZip,
  PNG_BYTES,
  WORD_NAMESPACES,
} from "./samples.ts";

const readText = async (name, bytes) => (await readFileContent(name, Buffer.from(bytes))).bytes.toString();
const readLines = async (name, bytes) => (await readText(name, bytes)).trimEnd().split("\n");
const readRows = async (bytes) => (await readLines("book.xlsx", bytes)).slice(1);
const readErrorCode = (name, bytes) =>
  readFileContent(name, Buffer.from(bytes)).then(
    () => "read",
    ({ code }) => code,
  );

describe("images and PDF", () => {
  it.each([
    ["photo.txt", PNG_BYTES, "image", "image/png"],
    ["image", Buffer.from("ffd8ffe000104a46494600", "hex"), "image", "image/jpeg"],
    ["plan.pdf", Buffer.from("%PDF-1.7\r\n%%EOF"), "pdf", "application/pdf"],
  ])("returns %s unchanged, with the type detected from its bytes", async (name, bytes, type, mediaType) => {
    expect(await readFileContent(name, bytes)).toEqual({ name, type, mediaType, bytes });
  });
});

describe("text", () => {
  const normalizedText = "BMW;Zürich;1,5\nGIF;東京;2\n";

  it.each([normalizedText, `\uFEFF${normalizedText.replaceAll("\n", "\r\n")}`, normalizedText.replaceAll("\n", "\r")])(
    "normalizes %j",
    async (savedText) => {
      expect(await readText("cars.csv", savedText)).toBe(normalizedText);
    },
  );

  it("keeps empty lines with any line ending", async () => {
    expect(await readText("mixed.txt", "\ra\r\r\nb\n\r\n€\r")).toBe("\na\n\nb\n\n€\n");
  });

  it.each([
    ["padded.csv", "not-utf8", "Ada\0,1\n"],
    ["ansi.csv", "not-utf8", Buffer.from("Zürich", "latin1")],
    ["unicode.py", "not-utf8", Buffer.from(`\uFEFF${normalizedText}`, "utf16le")],
    ["no-mark.txt", "not-utf8", Buffer.from(normalizedText, "utf16le")],
    ["nothing.docx", "empty", ""],
    ["blank.txt", "empty", "\uFEFF \r\n"],
    ["blank.docx", "empty", createDocx("<w:p/>")],
    ["blank.xlsx", "empty", createXlsx('<row><c r="A1" s="0"/></row>')],
    ["locked.xlsx", "protected", Buffer.from(`d0cf11e0a1b11ae1${"00".repeat(512)}`, "hex")],
    ["sign-in-page.pdf", "damaged", "<html>Sign in</html>"],
    ["cut.docx", "damaged", createDocx(createParagraph("Hello")).subarray(0, 600)],
    ["cut-inside.xlsx", "damaged", createXlsx("<row><c><v>1</v></c><!--")],
    ["program.exe", "unsupported", "MZ\0\0"],
    ["archive.zip", "unsupported", createZip({ "a.txt": "a" })],
    [
      "slides.pptx",
      "unsupported",
      createZip({ "_rels/.rels": createRelationships(["officeDocument", "ppt/presentation.xml"]) }),
    ],
  ])("rejects %s as %s", async (name, expectedCode, bytes) => {
    expect(await readErrorCode(name, bytes)).toBe(expectedCode);
  });
});

describe("Word", () => {
  const createTextCell = (text, properties) => createTableCell(createParagraph(text), properties);

  it("keeps headings, lists, links and notes, and shows tracked changes as accepted", async () => {
    const body = [
      createParagraph("Plan &amp; &lt;cost&gt;", '<w:pStyle w:val="berschrift2"/>'),
      createListItem("First") + createListItem("Detail", 1) + createListItem("Second"),
      `<w:p><w:hyperlink r:id="r3">${createTextRun("The plan")}</w:hyperlink>${createTextRun(" costs ")}`,
      `<w:del><w:r><w:delText>4</w:delText></w:r></w:del><w:ins>${createTextRun("5")}</w:ins>`,
      '<w:r><w:footnoteReference w:id="2"/></w:r></w:p>',
      createListItem("Third"),
    ];
    expect(await readLines("plan.docx", createDocx(body.join("")))).toEqual([
      "## Plan & <cost>",
      "1. First",
      "  - Detail",
      "2. Second",
      "The plan (https://example.com/plan) costs 5[^footnote-2]",
      "3. Third",
      "[^footnote-2]: Before tax.",
    ]);
  });

  it("keeps each table cell in its column, with merged cells and nested tables", async () => {
    const rows = [
      [createTextCell("Region"), createTextCell("Sales", '<w:gridSpan w:val="2"/>')],
      [
        createTextCell("North", '<w:vMerge w:val="restart"/>'),
        createTextCell("a|b"),
        createTableCell(createParagraph("x") + createParagraph("y")),
      ],
      [
        createTextCell("", "<w:vMerge/>"),
        createTextCell(""),
        createTableCell(createTable([[createTextCell("in"), createTextCell("ner")]])),
      ],
    ];
    expect(await readLines("sales.docx", createDocx(createTable(rows)))).toEqual([
      "| Region | Sales |  |",
      "| North | a\\|b | x; y |",
      "|  |  | in; ner |",
    ]);
  });

  it("reads lists and tables that span batches without a break", async () => {
    const texts = Array.from({ length: MAX_BATCH_CHARACTERS / 100 }, (_, index) => `Größe 😀 ${index}`);
    const body =
      texts.map((text) => createListItem(text)).join("") +
      createTable(texts.map((text) => [createTextCell(text), createTextCell("€")]));
    expect(await readLines("long.docx", createDocx(`<w:sdt><w:sdtContent>${body}</w:sdtContent></w:sdt>`))).toEqual([
      ...texts.map((text, index) => `${index + 1}. ${text}`),
      ...texts.map((text) => `| ${text} | € |`),
    ]);
  });

  it("isolates concurrent documents, including a corrupt one", async () => {
    const createLines = (name) => Array.from({ length: MAX_BATCH_CHARACTERS / 100 }, (_, index) => `${name} ${index}`);
    const readDocument = (name) =>
      readLines("long.docx", createDocx(createLines(name).reduce((xml, line) => xml + createParagraph(line), "")));
    const damaged = createDocx('<w:p><w:r><w:footnoteReference w:id="404"/></w:r></w:p>');
    expect(
      await Promise.all([
        readText("bad.docx", damaged).catch(({ code }) => code),
        readDocument("a"),
        readDocument("b"),
      ]),
    ).toEqual(["damaged", createLines("a"), createLines("b")]);
  });

  it("reads a document whose styles contain megabytes of formatting", async () => {
    const formatting = `<w:rPr>${'<w:sz w:val="22"/>'.repeat(100_000)}</w:rPr>`;
    const style = `<w:style w:type="paragraph" w:styleId="T">${formatting}<w:name w:val="Title"/><w:rPr/></w:style>`;
    const styles = { "word/styles.xml": `<w:styles ${WORD_NAMESPACES}>${style}</w:styles>` };
    expect(await readLines("old.docx", createDocx(createParagraph("Plan", '<w:pStyle w:val="T"/>'), styles))).toEqual([
      "# Plan",
    ]);
  });

  it("keeps every word of a table cell that spans several batches", async () => {
    const words = Array.from({ length: MAX_BATCH_CHARACTERS / 15 }, (_, index) => `w${index}`);
    const body = createTable([
      [createTableCell(`<w:p>${words.map((word) => createTextRun(`${word} `)).join("")}</w:p>`)],
    ]);
    expect((await readText("cell.docx", createDocx(body))).match(/w\d+/g)).toEqual(words);
  });
});

describe("Excel", () => {
  it("reads every sheet of a workbook that write-excel-file generated", async () => {
    const date = { value: new Date(Date.UTC(2027, 1, 1)), format: "dd/mm/yyyy" };
    const workbook = await writeExcelFile([
      {
        sheet: "Q1 & Q2",
        data: [
          ["Name", "Due", "Paid"],
          ['Smith, "Jo"', date, true],
          [null, 0.1 + 0.2, false],
        ],
      },
      { sheet: "Notes", data: [["two\nlines"]] },
    ]).toBuffer();
    expect(await readText("book.xlsx", workbook)).toBe(
      '## Sheet: Q1 & Q2\nName,Due,Paid\n"Smith, ""Jo""",2027-02-01,TRUE\n,0.3,FALSE\n## Sheet: Notes\n"two\nlines"\n',
    );
  });

  it.each([
    [14, 46_419, "2027-02-01"],
    [14, 1, "1900-01-01"],
    [14, -3, "-3"],
    [22, 46_419.354_166_666_6, "2027-02-01 08:30:00"],
    [20, 0.75, "18:00:00"],
    [20, 46_419.75, "18:00:00"],
    [46, 1.5, "36:00:00"],
    [10, 0.073, "7.3%"],
    ["[$-407]mmmm\\ yyyy;@", 46_419, "2027-02-01"],
    ["[h]:mm", -0.25, "-06:00:00"],
    ['#,##0.00 "days";[Red]-#,##0.00\\ [$USD]', 46_419, "46419"],
    ["0.00E+00", 1.5e-7, "1.5e-7"],
    ["00000", 2134, "02134"],
  ])("with format %s, formats %d as %s", async (format, value, expectedText) => {
    expect(await readRows(createXlsx(`<row><c s="1"><v>${value}</v></c></row>`, { formats: [format] }))).toEqual([
      expectedText,
    ]);
  });

  it("applies the 1904 date system, and marks a hidden sheet", async () => {
    const workbook = createXlsx('<row><c s="1"><v>44957</v></c></row>', {
      formats: [14],
      properties: 'date1904="1"',
      sheet: 'state="hidden"',
    });
    expect(await readLines("mac.xlsx", workbook)).toEqual(["## Sheet: Data (hidden)", "2027-02-01"]);
  });

  it("reads results, errors, uncomputed formulas and every kind of string", async () => {
    const cells = [
      "<c><f>1+1</f><v>2</v></c>",
      '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>',
      "<c><f>SUM(A1)</f><v/></c>",
      '<c t="str"><f>""</f><v></v></c>',
      '<c t="s"><v>0</v></c>',
      '<x:c t="inlineStr"><x:is>\n <x:t>a_x005F_x0041_</x:t></x:is></x:c>',
    ];
    const strings = ["<r><t>東</t></r><r><t>京</t></r><rPh><t>トウキョウ</t></rPh>"];
    expect(await readRows(createXlsx(`<row>${cells.join("")}</row>`, { strings }))).toEqual([
      "2,#DIV/0!,=SUM(A1),,東京,a_x0041_",
    ]);
  });

  it("skips the empty rows before the last possible cell", async () => {
    const workbook = createXlsx(
      '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>2</v></c></row>',
    );
    expect(await readRows(workbook)).toEqual(["1", `${",".repeat(16_383)}2`]);
  });

  it("round-trips any grid of strings, numbers and dates", async () => {
    const cellArbitrary = fc.oneof(
      fc.constant([null, ""]),
      fc.stringMatching(/^[a-zé<&>']{1,8}$/).map((word) => [word, word]),
      fc.integer().map((cents) => [cents / 100, String(cents / 100)]),
      fc.integer({ min: -20_000, max: 50_000 }).map((days) => {
        const date = new Date(days * 86_400_000);
        return [{ value: date, format: "mm/dd/yy" }, date.toISOString().slice(0, 10)];
      }),
    );
    const gridArbitrary = fc.array(fc.array(cellArbitrary, { maxLength: 30, size: "max" }), { maxLength: 5 });
    await fc.assert(
      fc.asyncProperty(gridArbitrary, async (grid) => {
        const workbook = await writeExcelFile([
          ["Title"],
          ...grid.map((row) => row.map(([cellValue]) => cellValue)),
        ]).toBuffer();
        const expected = grid.map((row) =>
          row
            .map(([, expectedText]) => expectedText)
            .join(",")
            .replace(/,+$/, ""),
        );
        expect(await readRows(workbook)).toEqual(["Title", ...expected.filter(Boolean)]);
      }),
      { seed: 1, numRuns: 30 },
    );
  });
});

describe("malicious files", () => {
  const zipBomb = createDocx(" ".repeat(30_000_000));

  it("rejects an archive with an excessive compression ratio", async () => {
    expect(await readErrorCode("bomb.docx", zipBomb)).toBe("too-large");
  });

  it("rejects a part that exceeds its declared size", async () => {
    const tamperedZip = Buffer.from(zipBomb);
    const centralHeaderOffset = tamperedZip.lastIndexOf("word/document.xml") - 46;
    tamperedZip.writeUInt32LE(1000, centralHeaderOffset + 24);
    expect(await readErrorCode("liar.docx", tamperedZip)).toBe("damaged");
  });

  it.each([
    [
      "one string, repeated",
      "too-large",
      createXlsx('<row><c t="s"><v>0</v></c></row>'.repeat(2000), { strings: [`<t>${"x".repeat(30_000)}</t>`] }),
    ],
    ["an oversized tag", "too-large", createXlsx(`<row r="${"1".repeat(5_000_000)}"/>`)],
    [
      "one note, repeated",
      "too-large",
      createDocx('<w:p><w:r><w:footnoteReference w:id="2"/></w:r></w:p>'.repeat(100), {
        "word/footnotes.xml": `<notes>${"x".repeat(500_000)}</notes>`,
      }),
    ],
    [
      "an oversized link",
      "too-large",
      createDocx("", { "word/_rels/document.xml.rels": createRelationships(["hyperlink", "x".repeat(100_000)]) }),
    ],
    ["deep nesting", "damaged", createXlsx("<a>".repeat(100_000))],
    ["a column beyond the last", "damaged", createXlsx('<row><c r="ZZZZZZZ1"><v>1</v></c></row>')],
    [
      "too many parts",
      "too-large",
      createZip(Object.fromEntries(Array.from({ length: 10_001 }, (_, n) => [n, ""])), 0),
    ],
  ])("rejects %s", async (_, expectedCode, bytes) => {
    expect(await readErrorCode("book.xlsx", bytes)).toBe(expectedCode);
  });

  it("returns content or rejects with FileError for any corrupted bytes", async () => {
    const samples = [createDocx(createListItem("One")), createXlsx("<row><c><v>1</v></c></row>"), PNG_BYTES];
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(...samples),
        fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1 }),
        async (sample, changes) => {
          const bytes = Buffer.from(sample);
          for (const [offset, byte] of changes) bytes[offset % bytes.length] = byte;
          const result = await readFileContent("file", bytes).catch((error) => error);
          expect(result instanceof FileError || result.bytes.length > 0).toBe(true);
        },
      ),
      { seed: 1, numRuns: 200 },
    );
  });
});
