import { FileError } from "../domain/file.ts";

const MAX_TEXT_BYTES = 32_000_000;
const CHUNK_CHARACTERS = 32_000;

export const createSizeError = (limitName: string): FileError =>
  new FileError("too-large", `The file's content exceeds ${limitName}`);

/** Accumulates text outside the JavaScript heap. Throws FileError `too-large` above `MAX_TEXT_BYTES`. */
export class TextSink {
  readonly #chunks: Buffer[] = [];
  #pending = "";
  #byteCount = 0;

  write(text: string): void {
    this.#pending += text;
    if (this.#pending.length >= CHUNK_CHARACTERS) this.#flush();
  }

  toBuffer(): Buffer {
    this.#flush();
    return Buffer.concat(this.#chunks);
  }

  #flush(): void {
    const chunk = Buffer.from(this.#pending);
    this.#pending = "";
    this.#byteCount += chunk.length;
    if (this.#byteCount > MAX_TEXT_BYTES) throw createSizeError("MAX_TEXT_BYTES");
    this.#chunks.push(chunk);
  }
}
