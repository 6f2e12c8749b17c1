// An Office file is a ZIP archive of XML parts. Parts are streamed, since they are many times the archive's size.
import { once } from "node:events";
import { posix } from "node:path";
import type { Readable } from "node:stream";
import { promisify } from "node:util";
import { Parser } from "htmlparser2";
import { type Entry, fromBuffer, type Options, type ZipFile } from "yauzl";
import { FileError } from "../domain/file.ts";
import { createSizeError } from "./text-sink.ts";

const MAX_ENTRIES = 10_000;
const MAX_RELATIONSHIPS = 100_000;
const MAX_UNPACKED_BYTES = 200_000_000;
const MAX_XML_DEPTH = 200;
const MAX_TAG_CHARACTERS = 4_000_000;

/** `name` has no namespace prefix. `parser.startIndex` and `parser.endIndex` locate the current tag in the part. */
export interface XmlHandler {
  onOpenTag?(name: string, attributes: Record<string, string>, parser: Parser): void;
  onText?(text: string): void;
  onCloseTag?(name: string, parser: Parser): void;
  /** Called with each chunk of the part before it is parsed. */
  onChunk?(xml: string): void;
  /** Awaited after each chunk is parsed, which applies back-pressure. */
  afterChunk?(): Promise<void>;
}

export interface Relationship {
  id: string;
  /** The last path segment of the `Type` URI, such as `styles`. */
  type: string;
  path: string;
}

const getLocalName = (name: string): string => name.slice(name.indexOf(":") + 1);

export const getRelationshipsPath = (path: string): string =>
  posix.join(posix.dirname(path), "_rels", `${posix.basename(path)}.rels`);

export class OfficePackage {
  readonly #zip: ZipFile;
  /** Keyed by lower-case path, because part names are case-insensitive. */
  readonly #entries = new Map<string, Entry>();
  /** Cancels `parsePart` before its next chunk. */
  readonly #signal: AbortSignal | undefined;
  #remainingBytes: number;

  private constructor(zip: ZipFile, archiveSize: number, signal: AbortSignal | undefined) {
    this.#signal = signal;
    this.#zip = zip;
    // Typical documents have a compression ratio of 5 to 30.
    this.#remainingBytes = Math.min(MAX_UNPACKED_BYTES, 8_000_000 + 100 * archiveSize);
  }

  static async open(bytes: Buffer, signal?: AbortSignal): Promise<OfficePackage> {
    const zip = await promisify<Buffer, Options, ZipFile>(fromBuffer)(bytes, { lazyEntries: true });
    if (zip.entryCount > MAX_ENTRIES) throw createSizeError("MAX_ENTRIES");
    const officePackage = new OfficePackage(zip, bytes.length, signal);
    zip.on("entry", (entry: Entry) => {
      officePackage.#entries.set(entry.fileName.toLowerCase(), entry);
      zip.readEntry();
    });
    const entriesRead = once(zip, "end");
    zip.readEntry();
    await entriesRead;
    return officePackage;
  }

  /** Returns the uncompressed size in bytes, or 0 for a missing part. yauzl rejects a part that exceeds this size. */
  getPartSize(path: string): number {
    return this.#entries.get(path.toLowerCase())?.uncompressedSize ?? 0;
  }

  async #openPart(path: string): Promise<Readable> {
    const entry = this.#entries.get(path.toLowerCase());
    if (!entry) throw new FileError("damaged", "A referenced part is missing from the archive");
    if (entry.isEncrypted()) throw new FileError("protected", "The file is encrypted");
    this.#remainingBytes -= entry.uncompressedSize;
    if (this.#remainingBytes < 0) throw createSizeError("the uncompressed size limit");
    return promisify<Entry, Readable>(this.#zip.openReadStream.bind(this.#zip))(entry);
  }

  async parsePart(path: string, handler: XmlHandler): Promise<void> {
    let depth = 0;
    let parsedLength = 0;
    const parser: Parser = new Parser(
      {
        onopentag(name, attributes) {
          if (++depth > MAX_XML_DEPTH) throw new FileError("damaged", `XML nesting exceeds ${MAX_XML_DEPTH} levels`);
          handler.onOpenTag?.(getLocalName(name), attributes, parser);
        },
        ontext: (text) => handler.onText?.(text),
        onclosetag(name) {
          depth--;
          handler.onCloseTag?.(getLocalName(name), parser);
        },
      },
      { xmlMode: true },
    );
    const decoder = new TextDecoder("utf-8", { fatal: true });
    for await (const chunk of await this.#openPart(path)) {
      this.#signal?.throwIfAborted();
      const xml = decoder.decode(chunk, { stream: true });
      parsedLength += xml.length;
      handler.onChunk?.(xml);
      parser.write(xml);
      if (parsedLength - parser.endIndex > MAX_TAG_CHARACTERS) throw createSizeError("MAX_TAG_CHARACTERS");
      await handler.afterChunk?.();
    }
    if (depth) throw new FileError("damaged", "An XML part is truncated");
  }

  /** Returns the relationships of the part at `path`, or those of the package if `path` is empty. */
  async readRelationships(path: string): Promise<Relationship[]> {
    const relationships: Relationship[] = [];
    const relationshipsPath = getRelationshipsPath(path);
    if (!this.getPartSize(relationshipsPath)) return relationships;
    await this.parsePart(relationshipsPath, {
      onOpenTag(name, { Id: id = "", Type = "", Target = "" }) {
        if (name !== "Relationship") return;
        const target = posix.resolve("/", posix.dirname(path), Target).slice(1);
        if (relationships.push({ id, type: posix.basename(Type), path: target }) > MAX_RELATIONSHIPS)
          throw createSizeError("MAX_RELATIONSHIPS");
      },
    });
    return relationships;
  }
}
