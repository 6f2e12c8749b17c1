// Converts a workbook to CSV by worksheet. Rows are streamed: libraries that load the grid use 30 times the file size.
import { FileError } from "../domain/file.ts";
import { createFormatter, type Formatter, formatPlainNumber, getBuiltInFormatCode } from "./excel-format.ts";
import type { OfficePackage } from "./package.ts";
import { createSizeError, TextSink } from "./text-sink.ts";

const MAX_COLUMNS = 16_384;
const MAX_SHARED_STRINGS = 2_000_000;
const MAX_CELL_CHARACTERS = 1_000_000;
/** Excel's own limit is 65,490. */
const MAX_STYLES = 100_000;

interface WorkbookLookups {
  getSharedString: ((index: number) => string | undefined) | undefined;
  /** Indexed by a cell's style attribute `s`. */
  formatters: readonly Formatter[];
}

/** Accumulates the text of a shared string (`si`) or a cell (`c`), excluding phonetic runs (`rPh`). */
class CellTextBuilder {
  value = "";
  formula = "";
  #currentElement = "";
  #isPhonetic = false;

  openElement(name: string): void {
    if (name === "si" || name === "c") this.value = this.formula = "";
    if (name === "rPh") this.#isPhonetic = true;
    this.#currentElement = this.#isPhonetic ? "" : name;
  }

  appendText(text: string): void {
    if (this.#currentElement === "t" || this.#currentElement === "v") this.value += text;
    else if (this.#currentElement === "f") this.formula += text;
    if (this.value.length + this.formula.length > MAX_CELL_CHARACTERS) throw createSizeError("MAX_CELL_CHARACTERS");
  }

  closeElement(name: string): void {
    if (name === "rPh") this.#isPhonetic = false;
    this.#currentElement = "";
  }

  /** Decodes control characters, which are stored as `_x000D_`, and normalizes line endings to LF. */
  decodeValue(): string {
    return this.value
      .replace(/_x([\da-f]{4})_/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))
      .replace(/\r\n?/g, "\n");
  }
}

/** Concatenates the strings in one UTF-8 buffer, which uses a fraction of the memory of a string array. */
async function readSharedStrings(
  officePackage: OfficePackage,
  path: string,
): Promise<WorkbookLookups["getSharedString"]> {
  const strings = new TextSink();
  const offsets = [0];
  const cell = new CellTextBuilder();
  await officePackage.parsePart(path, {
    onOpenTag: (name) => cell.openElement(name),
    onText: (text) => cell.appendText(text),
    onCloseTag(name) {
      cell.closeElement(name);
      if (name !== "si") return;
      const text = cell.decodeValue().toWellFormed();
      strings.write(text);
      if (offsets.push((offsets.at(-1) ?? 0) + Buffer.byteLength(text)) > MAX_SHARED_STRINGS)
        throw createSizeError("MAX_SHARED_STRINGS");
    },
  });
  const bytes = strings.toBuffer();
  return (index) =>
    offsets[index + 1] === undefined ? undefined : bytes.toString("utf8", offsets[index], offsets[index + 1]);
}

async function readFormatters(officePackage: OfficePackage, path: string, isDate1904: boolean): Promise<Formatter[]> {
  const formatCodes = new Map<string, string>();
  const formatters: Formatter[] = [];
  let section = "";
  await officePackage.parsePart(path, {
    onOpenTag(name, { numFmtId = "0", formatCode = "" }) {
      if (name === "numFmts" || name === "cellXfs") section = name;
      else if (name === "numFmt" && section === "numFmts") formatCodes.set(numFmtId, formatCode);
      else if (name === "xf" && section === "cellXfs") {
        formatters.push(
          createFormatter(formatCodes.get(numFmtId) ?? getBuiltInFormatCode(Number(numFmtId)), isDate1904),
        );
      }
      if (formatCodes.size + formatters.length > MAX_STYLES) throw createSizeError("MAX_STYLES");
    },
    onCloseTag(name) {
      if (name === section) section = "";
    },
  });
  return formatters;
}

/** Returns the zero-based column index of `address`: 1 for "B7". */
function parseColumnIndex(address: string): number {
  let column = 0;
  for (let index = 0; address.charCodeAt(index) >= 65; index++) column = column * 26 + (address.charCodeAt(index) & 31);
  return column - 1;
}

function formatCell(
  cell: CellTextBuilder,
  { t: type = "n", s: style }: Record<string, string>,
  lookups: WorkbookLookups,
): string {
  // Generated workbooks often store a formula without its computed value.
  if (!cell.value) return cell.formula && type !== "str" ? `=${cell.formula}` : "";
  if (type === "b") return cell.value === "0" ? "FALSE" : "TRUE";
  if (type === "n" && Number.isFinite(Number(cell.value))) {
    return (lookups.formatters[Number(style ?? 0)] ?? formatPlainNumber)(Number(cell.value));
  }
  const text = type === "s" ? lookups.getSharedString?.(Number(cell.value)) : cell.decodeValue();
  if (text === undefined) throw new FileError("damaged", "A cell's shared string index is out of range");
  return text;
}

const escapeCsvField = (text: string): string => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

/** Skips empty rows, and omits `title` if every row is empty. */
async function writeSheet(
  officePackage: OfficePackage,
  path: string,
  title: string,
  lookups: WorkbookLookups,
  output: TextSink,
): Promise<void> {
  const cell = new CellTextBuilder();
  let heading = `## ${title}\n`;
  let attributes: Record<string, string> = {};
  let column = -1;
  let lastWrittenColumn = -1;
  await officePackage.parsePart(path, {
    onOpenTag(name, elementAttributes) {
      cell.openElement(name);
      if (name === "row") column = lastWrittenColumn = -1;
      if (name !== "c") return;
      attributes = elementAttributes;
      const nextColumn = elementAttributes.r ? parseColumnIndex(elementAttributes.r) : column + 1;
      if (nextColumn <= column || nextColumn >= MAX_COLUMNS)
        throw new FileError("damaged", `A cell's column is out of order or exceeds ${MAX_COLUMNS}`);
      column = nextColumn;
    },
    onText: (text) => cell.appendText(text),
    onCloseTag(name) {
      cell.closeElement(name);
      if (name === "row" && lastWrittenColumn >= 0) output.write("\n");
      const text = name === "c" && formatCell(cell, attributes, lookups);
      if (!text) return;
      output.write(heading + ",".repeat(column - Math.max(0, lastWrittenColumn)) + escapeCsvField(text));
      heading = "";
      lastWrittenColumn = column;
    },
  });
}

export async function readExcel(officePackage: OfficePackage, path: string): Promise<Buffer> {
  const relationships = await officePackage.readRelationships(path);
  const worksheets = new Map(
    relationships.filter(({ type }) => type === "worksheet").map((part) => [part.id, part.path]),
  );
  const titles = new Map<string, string>();
  let isDate1904 = false;
  await officePackage.parsePart(path, {
    onOpenTag(name, attributes) {
      if (name === "workbookPr") isDate1904 ||= /^(1|true)$/.test(attributes.date1904 ?? "");
      if (name !== "sheet") return;
      const sheetPath = worksheets.get(Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1] ?? "");
      const hiddenSuffix = /hidden/i.test(attributes.state ?? "") ? " (hidden)" : "";
      if (sheetPath) titles.set(sheetPath, `Sheet: ${attributes.name}${hiddenSuffix}`);
    },
  });
  const findPartPath = (expectedType: string): string | undefined =>
    relationships.find(({ type, path: part }) => type === expectedType && officePackage.getPartSize(part))?.path;
  const [stringsPath, stylesPath] = [findPartPath("sharedStrings"), findPartPath("styles")];
  const lookups = {
    getSharedString: stringsPath ? await readSharedStrings(officePackage, stringsPath) : undefined,
    formatters: stylesPath ? await readFormatters(officePackage, stylesPath, isDate1904) : [],
  };
  const output = new TextSink();
  for (const [sheetPath, title] of titles) await writeSheet(officePackage, sheetPath, title, lookups, output);
  return output.toBuffer();
}
