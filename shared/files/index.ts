// Detects a file's type from its bytes. The file name only selects the error code.
import { FileError } from "../domain/file.ts";
import type { FileReader } from "../tools/file-reader.ts";

type FileContent = Omit<Awaited<ReturnType<FileReader["read"]>>, "name">;

/** Types that are passed to the model unchanged, by the extension that `file-type` detects. */
const MEDIA_BY_EXTENSION: Record<string, Omit<FileContent, "bytes">> = {
  png: { type: "image", mediaType: "image/png" },
  apng: { type: "image", mediaType: "image/png" },
  jpg: { type: "image", mediaType: "image/jpeg" },
  gif: { type: "image", mediaType: "image/gif" },
  webp: { type: "image", mediaType: "image/webp" },
  pdf: { type: "pdf", mediaType: "application/pdf" },
};

const CR = 0x0d;
const LF = 0x0a;

const BINARY_FILE_NAME = /\.(png|jpe?g|gif|webp|pdf|docx|xlsx)$/i;
const TEXT_FILE_NAME = /\.(txt|[ct]sv|md|json|xml|html?|log|ini|reg|sql|ps1)$/i;

const createEncodingError = (): FileError =>
  new FileError("not-utf8", "The text is not valid UTF-8 or contains NUL characters");
const createDamagedError = (cause?: unknown): FileError =>
  new FileError("damaged", "The file is corrupt, or its content does not match its extension", { cause });

function createTextContent(bytes: Buffer): FileContent {
  if (bytes.every((byte) => byte <= 0x20)) throw new FileError("empty", "The file contains no text");
  return { type: "text", mediaType: "text/plain", bytes };
}

/** Converts CRLF and CR to LF in place. `String.replace` takes seconds and 1 GB for millions of short lines. */
function normalizeLineEndings(bytes: Buffer): Buffer {
  let length = bytes.indexOf(CR);
  if (length < 0) return bytes;
  for (let index = length; index < bytes.length; index++) {
    const byte = bytes[index] as number;
    if (byte !== CR) bytes[length++] = byte;
    else if (bytes[index + 1] !== LF) bytes[length++] = LF;
  }
  return bytes.subarray(0, length);
}

function readText(bytes: Buffer): FileContent {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw createEncodingError();
  }
  return createTextContent(normalizeLineEndings(Buffer.from(text)));
}

async function detectAndRead(name: string, bytes: Buffer, signal?: AbortSignal): Promise<FileContent> {
  const signature = bytes.toString("latin1", 0, 5);
  // Text is detected first, because signatures are short: a CSV that starts with "BMW" matches the BMP signature.
  if (!bytes.includes(0) && signature !== "%PDF-") {
    if (bytes.length && BINARY_FILE_NAME.test(name)) throw createDamagedError();
    return readText(bytes);
  }
  if (signature.startsWith("PK\x03\x04"))
    return createTextContent(await (await import("./office.ts")).readOffice(bytes, signal));
  const { fileTypeFromBuffer } = await import("file-type");
  const fileType = await fileTypeFromBuffer(bytes);
  const media = MEDIA_BY_EXTENSION[fileType?.ext ?? ""];
  if (media) return { ...media, bytes };
  // Office stores encrypted files in CFB, the container of `.doc` and `.xls`.
  if (fileType?.ext === "cfb") throw new FileError("protected", "The file is encrypted, or in a legacy Office format");
  if (TEXT_FILE_NAME.test(name) || /^(\xff\xfe|\xfe\xff)/.test(signature)) throw createEncodingError();
  if (!fileType && BINARY_FILE_NAME.test(name)) throw createDamagedError();
  throw new FileError("unsupported", "The file format is not supported");
}

export const readFileContent: FileReader["read"] = async (name, bytes, signal) => {
  try {
    return { name, ...(await detectAndRead(name, bytes, signal)) };
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof FileError ? error : createDamagedError(error);
  }
};
