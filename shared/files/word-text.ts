// Converts mammoth's HTML to Markdown-like text, with one line for each paragraph, list item and table row.
import { Parser } from "htmlparser2";
import { delimitScripts, formatNotation } from "../lib/notation.ts";
import { TextSink } from "./text-sink.ts";
import { LABEL_BOOKMARK_PREFIX } from "./word-annotator.ts";
import { BULLET_LABEL, type ListLabel } from "./word-numbering.ts";

const NOTE_ID = /^#?((?:foot|end)note-\d+)$/;
const NOTE_REFERENCE = /(\[\^(?:foot|end)note-\d+\])/;
const BLOCK_ELEMENT = /^(p|h[1-6]|li)$/;
/** Word's own limit. */
const MAX_COLUMNS = 63;

export interface WordTextBuilder {
  /** Table state persists between calls. */
  appendHtml(html: string): void;
  toBuffer(): Buffer;
}

export function createWordTextBuilder(): WordTextBuilder {
  const body = new TextSink();
  const notes = new TextSink();
  const linkSuffixes: string[] = [];
  /** The text that precedes each open superscript or subscript. */
  const scriptPrefixes: string[] = [];
  /** The completed paragraphs of the current table cell or note. */
  const paragraphs: string[] = [];
  /** For each column, the number of following rows that a merged cell spans. */
  let remainingRowSpans: number[] = [];
  let row: string[] = [];
  let span = { columns: 1, rows: 1 };
  let tableDepth = 0;
  let noteId: string | undefined;
  let headingPrefix = "";
  let label: ListLabel | undefined;
  let isInNoteLink = false;
  let line = "";

  const flushParagraphs = (): string => paragraphs.splice(0).join("\n");

  function endBlock(): void {
    const content = delimitScripts(line).trim();
    const { levelIndex = 0, text: labelText = "" } = label ?? {};
    line = "";
    label = undefined;
    if (!content && (!labelText || labelText === BULLET_LABEL)) return;
    const text = labelText && content ? `${labelText} ${content}` : labelText || content;
    if (tableDepth || noteId) paragraphs.push(text);
    else body.write(`${headingPrefix || "  ".repeat(levelIndex)}${text}\n`);
  }

  function skipMergedCells(): void {
    while (remainingRowSpans[row.length]) {
      remainingRowSpans[row.length] = (remainingRowSpans[row.length] ?? 1) - 1;
      row.push("");
    }
  }

  function endCell(): void {
    skipMergedCells();
    endBlock();
    const text = flushParagraphs()
      .split("\n")
      .map((cellLine) => cellLine.trim())
      .filter(Boolean)
      .join("; ")
      .replaceAll("|", "\\|");
    for (let column = 0; column < span.columns; column++) {
      remainingRowSpans[row.length] = span.rows - 1;
      row.push(column ? "" : text);
    }
  }

  function endRow(): void {
    skipMergedCells();
    if (row.some(Boolean)) body.write(`| ${row.join(" | ")} |\n`);
    row = [];
  }

  function handleOpenTag(
    name: string,
    { id = "", href = "", alt, checked, colspan, rowspan }: Record<string, string>,
  ): void {
    if (BLOCK_ELEMENT.test(name)) endBlock();
    if (/^h\d$/.test(name)) headingPrefix = `${"#".repeat(Number(name[1]))} `;
    else if (name === "li" && NOTE_ID.test(id)) noteId = id;
    else if (name === "br") line += "\n";
    else if (name === "s") line += "~~";
    else if (name === "sup" || name === "sub") startScript();
    else if (name === "input") line += checked ? "[x]" : "[ ]";
    else if (name === "img") line += `[image${alt ? `: ${alt}` : ""}]`;
    else if (name === "table" && !tableDepth++) remainingRowSpans = [];
    else if ((name === "td" || name === "th") && isOuterTable()) {
      span = { columns: Math.min(Number(colspan) || 1, MAX_COLUMNS), rows: Number(rowspan) || 1 };
    } else if (name === "a") {
      if (id.startsWith(LABEL_BOOKMARK_PREFIX)) {
        const value = id.slice(LABEL_BOOKMARK_PREFIX.length);
        label = { levelIndex: Number(value[0]) || 0, text: value.slice(1) };
      }
      isInNoteLink = /^#(foot|end)note-/.test(href);
      if (NOTE_ID.test(href)) line += `[^${href.slice(1)}]`;
      linkSuffixes.push(/^https?:/i.test(href) ? ` (${href})` : "");
    }
  }

  function startScript(): void {
    scriptPrefixes.push(line);
    line = "";
  }

  function endScript(name: "sup" | "sub"): void {
    // mammoth puts every note reference in a superscript. `split` returns the references at odd indexes.
    const segments = line
      .split(NOTE_REFERENCE)
      .map((text, index) => (index % 2 ? text : formatNotation(name === "sup" ? "superscript" : "subscript", text)));
    line = (scriptPrefixes.pop() ?? "") + segments.join("");
  }

  const isOuterTable = (): boolean => tableDepth === 1 && !noteId;

  function handleCloseTag(name: string): void {
    if (BLOCK_ELEMENT.test(name)) endBlock();
    if (/^h\d$/.test(name)) headingPrefix = "";
    else if (name === "s") line += "~~";
    else if (name === "sup" || name === "sub") endScript(name);
    else if (name === "table") tableDepth--;
    else if ((name === "td" || name === "th") && isOuterTable()) endCell();
    else if (name === "tr" && isOuterTable()) endRow();
    else if (name === "li" && noteId) {
      notes.write(`[^${noteId}]: ${flushParagraphs()}\n`);
      noteId = undefined;
    } else if (name === "a") {
      line += linkSuffixes.pop();
      isInNoteLink = false;
    }
  }

  function handleText(text: string): void {
    if (!isInNoteLink) line += text;
  }

  return {
    appendHtml: (html) =>
      new Parser({ onopentag: handleOpenTag, onclosetag: handleCloseTag, ontext: handleText }, { xmlMode: true }).end(
        html,
      ),
    toBuffer: () => Buffer.concat([body.toBuffer(), notes.toBuffer()]),
  };
}
