// Downloads, converts and screens the files of a message or of its edit.
import { computeMaxLength } from "../../agent/budget.ts";
import { FileError, type FileErrorCode } from "../../domain/file.ts";
import type { Caller, FileLink } from "../../domain/inbound.ts";
import { LIMITS } from "../../domain/limits.ts";
import type { ReserveMemory } from "../../lib/memory-budget.ts";
import type { FileReader, LoadedFile } from "../../tools/file-reader.ts";
import { formatPage } from "../../tools/read-file.ts";
import { wording } from "../../wording.ts";
import { TurnRejectedError } from "./decision.ts";
import type { Screener } from "./screening.ts";

const MAX_INLINE_CHARACTERS = 48_000;

export interface DownloadedFiles {
  files: LoadedFile[];
  failures: { name: string; code: FileErrorCode }[];
}

/**
 * Rejects with `TurnRejectedError` if the files exceed a limit together, or if one does not pass screening.
 * They count towards the instance's memory budget until `signal` aborts.
 */
export type DownloadFiles = (
  links: readonly FileLink[],
  sender: Caller,
  signal: AbortSignal,
) => Promise<DownloadedFiles>;

export const countBytes = (files: readonly LoadedFile[]): number =>
  files.reduce((sum, { bytes }) => sum + bytes.length, 0);

/** Returns the prompt text of each text file, and undefined for other files. They share `MAX_INLINE_CHARACTERS`. */
export function formatTextFiles(files: readonly LoadedFile[]): (string | undefined)[] {
  const lengths = files.filter(({ type }) => type === "text").map(({ bytes }) => bytes.length);
  const maxLength = computeMaxLength(lengths, MAX_INLINE_CHARACTERS);
  return files.map(({ name, type, bytes }) =>
    type === "text"
      ? `<file name=${JSON.stringify(name)}>\n${formatPage(bytes.toString(), 0, maxLength)}\n</file>`
      : undefined,
  );
}

export function createFileDownloader(
  fileReader: FileReader,
  screener: Screener,
  reserveMemory: ReserveMemory,
): DownloadFiles {
  async function screenFiles(files: readonly LoadedFile[], signal: AbortSignal): Promise<void> {
    if (!screener.isEnabled) return;
    const texts = formatTextFiles(files);
    await Promise.all(
      files.map(({ name }, index) =>
        screener.assertClean("document", texts[index] ?? name, wording.refused.attackInFile(name), signal),
      ),
    );
  }

  return async (links, sender, signal) => {
    if (links.length > LIMITS.filesPerMessage) throw new TurnRejectedError(wording.refused.tooManyFiles);
    const { files, failures }: DownloadedFiles = { files: [], failures: [] };
    // Covers the converted files so far, and the one that is being downloaded.
    const reservation = await reserveMemory(LIMITS.fileBytes * Math.min(2, links.length), signal);
    let remainingBytes = LIMITS.fileBytes;
    // Sequential, so that only one unconverted file of a message is in memory at a time.
    for (const link of links) {
      try {
        const file = await fileReader.read(link.name, await fileReader.download(link, sender, signal), signal);
        remainingBytes -= file.bytes.length;
        if (remainingBytes < 0 && files.length) throw new TurnRejectedError(wording.refused.filesTooLarge);
        files.push(file);
      } catch (error) {
        if (!(error instanceof FileError)) throw error;
        failures.push({ name: link.name, code: error.code });
      }
    }
    reservation.shrink(countBytes(files));
    // Screened before they are stored, so that no later turn can read a flagged file.
    await screenFiles(files, signal);
    return { files, failures };
  };
}
