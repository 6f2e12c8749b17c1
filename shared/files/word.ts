// mammoth uses 100 times the size of a document's XML in memory, so the body is converted in batches.
import { strToU8, zipSync } from "fflate";
import mammoth from "mammoth";
import { createLimiter } from "../lib/concurrency.ts";
import { getRelationshipsPath, type OfficePackage, type XmlHandler } from "./package.ts";
import { createSizeError } from "./text-sink.ts";
import { createWordAnnotator, type InsertXml, type WordAnnotator } from "./word-annotator.ts";
import { WordNumbering } from "./word-numbering.ts";
import { WordStyles } from "./word-styles.ts";
import { createWordTextBuilder } from "./word-text.ts";

/** Conversion blocks the event loop. A small batch blocks it briefly and is cheaper to garbage-collect. */
const MIN_BATCH_CHARACTERS = 50_000;
/** Used when parsing the shared parts would otherwise dominate the cost of each batch. */
export const MAX_BATCH_CHARACTERS = 200_000;
/** In dependency order. mammoth parses these parts, except the numbering, again for every batch. */
const SHARED_PART_TYPES = ["styles", "numbering", "footnotes", "endnotes"];
const MAX_SHARED_BYTES = 600_000;
const FORMATTING_ELEMENTS = new Set([
  "latentStyles",
  "rPr",
  "tblPr",
  "tblStylePr",
  "tabs",
  "ind",
  "spacing",
  "lvlJc",
  "lvlText",
]);
/** Total XML that mammoth parses for one document, which takes about 30 s. */
const MAX_PARSED_BYTES = 60_000_000;
/** A link or note is expanded at every reference. These two limits stop a small file from exhausting memory. */
const MAX_SHARED_TAG_CHARACTERS = 8000;
const MAX_REPEATED_NOTE_BYTES = 4_000_000;
const MAIN_PART_PATH = "word/document.xml";

/** A batch boundary whose ancestors are all in this set splits no paragraph or table row. */
const CONTAINER_ELEMENTS = new Set(["document", "body", "sdt", "sdtContent", "customXml", "tbl"]);

const MAMMOTH_OPTIONS = {
  styleMap: ["p[style-name='Title'] => h1:fresh", "strike => s"],
  convertImage: mammoth.images.imgElement(async () => ({ src: "" })),
};

/** One conversion at a time in the process bounds the memory and the event loop delay of concurrent documents. */
const conversionLimiter = createLimiter(1);

interface Insertion {
  index: number;
  xml: string;
}

type CreateAnnotator = (insertXml: InsertXml) => WordAnnotator;

/** `source` starts at index `offset` of its part, and `insertions` is in ascending order. */
function applyInsertions(source: string, offset: number, insertions: readonly Insertion[]): string {
  let output = "";
  let copyStart = 0;
  for (const { index, xml } of insertions) {
    const copyEnd = Math.max(copyStart, index - offset);
    output += source.slice(copyStart, copyEnd) + xml;
    copyStart = copyEnd;
  }
  return output + source.slice(copyStart);
}

function convertToHtml(parts: Record<string, Uint8Array>, xml: string): Promise<string> {
  return conversionLimiter(async () => {
    const batch = zipSync({ ...parts, [MAIN_PART_PATH]: strToU8(xml) }, { level: 0 });
    return (await mammoth.convertToHtml({ buffer: Buffer.from(batch) }, MAMMOTH_OPTIONS)).value;
  });
}

/** Passes the part at `path` to `onBatch` in order, as well-formed documents of about `batchLength` characters. */
async function forEachBatch(
  officePackage: OfficePackage,
  path: string,
  batchLength: number,
  createAnnotator: CreateAnnotator,
  onBatch: (xml: string, repeatedNoteCount: number) => Promise<void>,
): Promise<void> {
  const ancestors: { name: string; tag: string }[] = [];
  const completedBatches: string[] = [];
  let openingTags = "";
  let pending = "";
  let offset = 0;
  const noteIds = new Set<string>();
  let noteReferenceCount = 0;
  const insertions: Insertion[] = [];
  let insertedLength = 0;
  const annotator = createAnnotator((index, xml) => {
    insertions.push({ index, xml });
    insertedLength += xml.length;
  });
  await officePackage.parsePart(path, {
    onChunk(xml) {
      pending += xml;
    },
    onOpenTag(name, attributes, parser) {
      const { startIndex, endIndex } = parser;
      annotator.onOpenTag(name, attributes, parser);
      if (name === "footnoteReference" || name === "endnoteReference") {
        noteIds.add(`${name} ${attributes["w:id"]}`);
        noteReferenceCount++;
      }
      ancestors.push({ name, tag: pending.slice(startIndex - offset, endIndex + 1 - offset) });
    },
    onCloseTag(name, parser) {
      annotator.onCloseTag(name, parser);
      ancestors.pop();
      const length = parser.endIndex + 1 - offset;
      if (length + insertedLength < batchLength || ancestors.length < 2) return;
      const isBlockBoundary =
        (name === "p" || name === "tr") && ancestors.every((ancestor) => CONTAINER_ELEMENTS.has(ancestor.name));
      if (!isBlockBoundary && length + insertedLength < 3 * MAX_BATCH_CHARACTERS) return;
      const tags = ancestors.map(({ tag }) => tag);
      const closingTags = tags.map((tag) => `</${tag.match(/[^<\s>]+/)}>`).reverse();
      const content = applyInsertions(pending.slice(0, length), offset, insertions.splice(0));
      insertedLength = 0;
      completedBatches.push(openingTags + content + closingTags.join(""));
      openingTags = tags.join("");
      if (openingTags.length > MAX_BATCH_CHARACTERS) throw createSizeError("MAX_BATCH_CHARACTERS");
      pending = pending.slice(length);
      offset += length;
    },
    async afterChunk() {
      for (const xml of completedBatches.splice(0)) await onBatch(xml, noteReferenceCount - noteIds.size);
    },
  });
  await onBatch(openingTags + applyInsertions(pending, offset, insertions), noteReferenceCount - noteIds.size);
}

/**
 * Returns the part at `path` without `FORMATTING_ELEMENTS`, which are most of its size. The handler that
 * `createHandler` returns receives every element, and can insert XML outside the removed ones.
 */
async function readSharedPart(
  officePackage: OfficePackage,
  path: string,
  createHandler: (insertXml: InsertXml) => XmlHandler,
): Promise<Uint8Array> {
  let source = "";
  let output = "";
  let copyStart = 0;
  let skipDepth = 0;
  const handler = createHandler((index, xml) => {
    if (skipDepth) return;
    const copyEnd = Math.max(copyStart, index);
    output += source.slice(copyStart, copyEnd) + xml;
    copyStart = copyEnd;
    if (output.length > MAX_SHARED_BYTES) throw createSizeError("MAX_SHARED_BYTES");
  });
  await officePackage.parsePart(path, {
    onChunk(xml) {
      source += xml;
    },
    onOpenTag(name, attributes, parser) {
      const { startIndex, endIndex } = parser;
      if (endIndex - startIndex > MAX_SHARED_TAG_CHARACTERS) throw createSizeError("MAX_SHARED_TAG_CHARACTERS");
      handler.onOpenTag?.(name, attributes, parser);
      if (FORMATTING_ELEMENTS.has(name) && !skipDepth++) output += source.slice(copyStart, startIndex);
    },
    onCloseTag(name, parser) {
      handler.onCloseTag?.(name, parser);
      if (FORMATTING_ELEMENTS.has(name) && !--skipDepth) copyStart = parser.endIndex + 1;
    },
  });
  return strToU8(output + source.slice(copyStart));
}

export async function readWord(officePackage: OfficePackage, path: string): Promise<Buffer> {
  const relationships = (await officePackage.readRelationships(path)).filter(({ type }) =>
    SHARED_PART_TYPES.includes(type),
  );
  const styles = new WordStyles();
  const numbering = new WordNumbering(styles);
  const createAnnotator: CreateAnnotator = (insertXml) => createWordAnnotator(styles, numbering, insertXml);
  function createPartHandler(type: string, insertXml: InsertXml): XmlHandler {
    if (type === "styles") return styles.createHandler();
    if (type === "numbering") return numbering.createHandler();
    return type === "relationships" ? {} : createAnnotator(insertXml);
  }
  relationships.sort((first, second) => SHARED_PART_TYPES.indexOf(first.type) - SHARED_PART_TYPES.indexOf(second.type));
  const typesByPath = new Map([[getRelationshipsPath(path), "relationships"]]);
  for (const part of relationships)
    typesByPath.set(part.path, part.type).set(getRelationshipsPath(part.path), "relationships");
  const parts: Record<string, Uint8Array> = {};
  let sharedBytes = 0;
  for (const [part, type] of typesByPath) {
    if (!officePackage.getPartSize(part)) continue;
    if (officePackage.getPartSize(part) > 8 * MAX_SHARED_BYTES) throw createSizeError("MAX_SHARED_BYTES");
    const bytes = await readSharedPart(officePackage, part, (insertXml) => createPartHandler(type, insertXml));
    if (type !== "numbering")
      parts[part === getRelationshipsPath(path) ? getRelationshipsPath(MAIN_PART_PATH) : part] = bytes;
    sharedBytes += bytes.length;
    if (sharedBytes > MAX_SHARED_BYTES) throw createSizeError("MAX_SHARED_BYTES");
  }
  const batchLength = Math.min(MAX_BATCH_CHARACTERS, Math.max(MIN_BATCH_CHARACTERS, 4 * sharedBytes));
  if (officePackage.getPartSize(path) * (1 + sharedBytes / batchLength) > MAX_PARSED_BYTES)
    throw createSizeError("MAX_PARSED_BYTES");

  const textBuilder = createWordTextBuilder();
  const noteBytes = relationships.reduce(
    (sum, part) =>
      sum +
      (part.type.endsWith("notes") ? Math.max(officePackage.getPartSize(part.path), parts[part.path]?.length ?? 0) : 0),
    0,
  );
  let parsedLength = 0;
  await forEachBatch(officePackage, path, batchLength, createAnnotator, async (xml, repeatedNoteCount) => {
    // The check above does not include the XML that the annotator inserts.
    parsedLength += xml.length + sharedBytes;
    if (parsedLength > MAX_PARSED_BYTES + sharedBytes) throw createSizeError("MAX_PARSED_BYTES");
    if (repeatedNoteCount * noteBytes > MAX_REPEATED_NOTE_BYTES) throw createSizeError("MAX_REPEATED_NOTE_BYTES");
    textBuilder.appendHtml(await convertToHtml(parts, xml));
  });
  return textBuilder.toBuffer();
}
