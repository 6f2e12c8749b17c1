// The CPU time of a turn that reads a file, by format. Each file gets a new process, to measure its peak memory.
import assert from "node:assert/strict";
import { randomBytes, randomInt } from "node:crypto";
import { createDocx, createParagraph, createTable, createTableCell, createXlsx, PNG_BYTES } from "../files/samples.ts";
import { type Measurements, selectSizes, withEnvironment } from "./measure.ts";

const MB = 1_000_000;
const ANSWER = "Read.";

/** Calls `createItem` with the numbers 1 to `count`. */
const createList = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index + 1));
const generateWord = () => randomBytes(4).toString("hex");
const generateSentence = () => createList(12, generateWord).join(" ");

/** Short cell values maximize the parsing work for a given file size. */
function generateWorkbook(sizeMb) {
  const strings = createList(10_000 * sizeMb, () => `<t>${generateWord()} – ${generateWord()}</t>`);
  function createRow(row) {
    const textCell = `<c r="A${row}" t="s"><v>${randomInt(strings.length)}</v></c>`;
    const dateCell = `<c r="B${row}" s="1"><v>${randomInt(40_000, 46_000)}</v></c>`;
    const numberCells = [..."CDEFGH"].map((column) => `<c r="${column}${row}"><v>${randomInt(100_000) / 100}</v></c>`);
    return `<row r="${row}">${textCell}${dateCell}${numberCells.join("")}</row>`;
  }
  return createXlsx(createList(13_000 * sizeMb, createRow).join(""), { strings, formats: [14] });
}

/** 100 pages of paragraphs and tables per megabyte. An image accounts for the rest of `sizeMb`. */
function generateDocument(sizeMb) {
  const createRows = () => createList(5, () => createList(4, () => createTableCell(createParagraph(generateWord()))));
  const createPage = () =>
    createList(30, () => createParagraph(generateSentence(), '<w:jc w:val="both"/>')).join("") +
    createTable(createRows());
  return createDocx(createList(100 * sizeMb, createPage).join(""), {
    "word/media/image1.png": randomBytes(0.78 * sizeMb * MB),
  });
}

const FILE_GENERATORS = {
  csv: (sizeMb) => Buffer.from(createList(9000 * sizeMb, () => `€,${generateSentence()}\r\n`).join("")),
  png: (sizeMb) => Buffer.concat([PNG_BYTES, randomBytes(sizeMb * MB)]),
  pdf: (sizeMb) => Buffer.concat([Buffer.from("%PDF-1.7\n"), randomBytes(sizeMb * MB)]),
  docx: generateDocument,
  xlsx: generateWorkbook,
};

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment({ instanceCount: 0, maxRecords: 1, agent365: false }, async (environment) => {
    const measurements: Measurements = {};
    environment.model.script = () => ({ text: ANSWER, usage: { input: 1, output: 1 } });
    for (const [extension, generateFile] of Object.entries(FILE_GENERATORS)) {
      for (const sizeMb of selectSizes(1, 10)) {
        const label = `${extension}, ${sizeMb} MB`;
        const bytes = generateFile(sizeMb);
        assert(Math.abs(bytes.length / (sizeMb * MB) - 1) <= 0.1, `${label}: the file has ${bytes.length} bytes`);
        const { getResourceUsage } = await environment.restartInstances();
        await environment.createChat().sendAndWaitForReply("Hello");
        const baseline = await getResourceUsage();
        const attachments = [environment.connector.createFileAttachment(`large.${extension}`, bytes)];
        const { text } = await environment.createChat().sendAndWaitForReply("Summarize this", { attachments });
        assert.equal(text, ANSWER, `${label}: unexpected reply: ${text}`);
        const { cpuMs, peakMb } = await getResourceUsage();
        measurements[`${label}, CPU ms`] = cpuMs - baseline.cpuMs;
        measurements[`${label}, peak MB`] = peakMb;
      }
    }
    return measurements;
  });
