// Stores a message's files, and selects the files that the model and the tools receive.
import type { ToolAttachment } from "../../agent/tools.ts";
import { hasFileRefusal } from "../../conversation/file-refusals.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import type { FileStore } from "../../conversation/store.ts";
import { getBlobIndex, type StoredFile } from "../../domain/file.ts";
import type { FileLink } from "../../domain/inbound.ts";
import { LIMITS } from "../../domain/limits.ts";
import { type ContentPart, createTextPart } from "../../domain/messages.ts";
import type { Head } from "../../domain/records.ts";
import { getOriginSequence, isSignInPrompt, isVisibleTo } from "../../domain/request.ts";
import type { Turn } from "../../domain/turn.ts";
import { AppError } from "../../lib/errors.ts";
import type { ReserveMemory } from "../../lib/memory-budget.ts";
import type { LoadedFile } from "../../tools/file-reader.ts";
import { wording } from "../../wording.ts";
import type { TurnContext } from "./context.ts";
import { TurnRejectedError } from "./decision.ts";
import { countBytes, type DownloadFiles, formatTextFiles } from "./downloads.ts";

/** The newest files of this many earlier turns are sent to the model again. */
const RESEND_TURN_COUNT = 4;
/** Names no file, because a name may be what was refused. */
const REFUSED_FILE_NOTE =
  "The file that was attached most recently could not be used. If asked about it, say so, and do not answer from an earlier file.";

export interface TurnFiles {
  /** For the prompt. */
  parts: ContentPart[];
  /** Whether `parts` contain a file, of this turn or of an earlier one. */
  hasFiles: boolean;
  /** For tools. */
  attachments: ToolAttachment[];
  /** Those that arrived with this turn. */
  storedFiles: StoredFile[];
  /** One sentence for the user about each file that could not be read. */
  notices: string[];
}

export interface RelatedTurns {
  /** The turn whose input the model is answering. */
  origin: Turn;
  earlierTurns: readonly Turn[];
  /** Those of `earlierTurns` that this turn may recall. */
  recallable: readonly Turn[];
  /** Those of `recallable` that this turn does not resume. */
  history: readonly Turn[];
}

export type LoadFiles = (context: TurnContext, turns: RelatedTurns, signal: AbortSignal) => Promise<TurnFiles>;

interface Dependencies {
  downloadFiles: DownloadFiles;
  fileStore: FileStore;
  reserveMemory: ReserveMemory;
}

const getFileLinks = ({ trigger }: Turn): readonly FileLink[] => (trigger.kind === "message" ? trigger.files : []);

function toContentParts(files: readonly LoadedFile[]): ContentPart[] {
  const texts = formatTextFiles(files);
  return files.map(({ name, type, mediaType, bytes }, index) => {
    if (type === "image") return { type, mediaType, base64: bytes.toString("base64") };
    if (type === "pdf") return { type, name, base64: bytes.toString("base64") };
    return createTextPart(texts[index] ?? "");
  });
}

/** Returns the newest recent turn that had files. `isRefused` is true if they or a later attachment were refused. */
function findAttachmentTurn(
  { origin, earlierTurns, recallable, history }: RelatedTurns,
  viewer: Turn,
  head: Head,
): { turn: Turn; isRefused: boolean } | undefined {
  if (origin.result?.files.length) return { turn: origin, isRefused: false };
  // The files of a message that still waits for a sign-in have not been accepted by the model.
  const continuedSeqs = new Set(history.filter((turn) => !isSignInPrompt(turn)).map(getOriginSequence));
  const recentTurns = history.filter((turn) => !isSignInPrompt(turn) || continuedSeqs.has(turn.seq));
  const excludedSeq = recentTurns.at(-RESEND_TURN_COUNT - 1)?.seq ?? 0;
  const isRefused = (turn: Turn): boolean =>
    getFileLinks(turn).length > 0 && !(recallable.includes(turn) && turn.result?.files.length);
  const turn = earlierTurns.findLast(
    (earlier) =>
      earlier.seq > excludedSeq &&
      isVisibleTo(earlier, viewer) &&
      (isRefused(earlier) || (earlier.result?.files.length && recentTurns.includes(earlier))),
  );
  return turn && { turn, isRefused: isRefused(turn) || hasFileRefusal(head, turn.seq, origin) };
}

export function createFileLoader({ downloadFiles, fileStore, reserveMemory }: Dependencies): LoadFiles {
  async function downloadTurnFiles(
    turn: Turn,
    signal: AbortSignal,
  ): Promise<{ files: LoadedFile[]; notices: string[] }> {
    const links = getFileLinks(turn);
    if (!links.length) return { files: [], notices: [] };
    const { files, failures } = await downloadFiles(links, turn, signal);
    const notices = failures.map(({ name, code }) => wording.refused.file(name, code));
    if (!files.length) throw new TurnRejectedError(notices.join("\n\n"));
    return { files, notices };
  }

  const readStoredFile = (key: string, seq: number, index: number): Promise<Buffer | undefined> =>
    retryTransient(() => fileStore.get(key, seq, index));

  /** Skips files that have been deleted. */
  async function readStoredFiles(
    key: string,
    seq: number,
    files: readonly StoredFile[],
    signal: AbortSignal,
  ): Promise<LoadedFile[]> {
    if (!files.length) return [];
    const reservation = await reserveMemory(LIMITS.fileBytes, signal);
    const reads = files.map(async (file, index) => {
      const bytes = await readStoredFile(key, seq, getBlobIndex(file, index));
      return bytes ? [{ ...file, bytes }] : [];
    });
    const loadedFiles = (await Promise.all(reads)).flat();
    reservation.shrink(countBytes(loadedFiles));
    return loadedFiles;
  }

  function listAttachments(key: string, { seq, result }: Turn): ToolAttachment[] {
    return (result?.files ?? []).map((file, index) => ({
      name: file.name,
      type: file.type,
      mediaType: file.mediaType,
      async read() {
        const bytes = await readStoredFile(key, seq, getBlobIndex(file, index));
        if (!bytes) throw new AppError("file-deleted", `file ${index} of turn ${seq} has been deleted`);
        return bytes;
      },
    }));
  }

  return async ({ lease, reply, storedFiles }, relatedTurns, signal) => {
    const { origin, recallable } = relatedTurns;
    const { turn } = lease;
    const { key } = lease.conversation;
    if (getFileLinks(turn).length && !storedFiles) reply.setStatus(wording.status.readingFiles);
    const { files: newFiles, notices } = storedFiles
      ? { files: await readStoredFiles(key, turn.seq, storedFiles, signal), notices: [] }
      : await downloadTurnFiles(turn, signal);
    const unstoredFiles = storedFiles ? [] : newFiles;
    const earlier = newFiles.length ? undefined : findAttachmentTurn(relatedTurns, turn, lease.conversation.head);
    const attachmentTurn = earlier?.isRefused ? undefined : earlier?.turn;
    const [promptFiles] = await Promise.all([
      attachmentTurn ? readStoredFiles(key, attachmentTurn.seq, attachmentTurn.result?.files ?? [], signal) : newFiles,
      ...unstoredFiles.map(({ bytes }, index) => retryTransient(() => fileStore.put(key, turn.seq, index, bytes))),
    ]);
    const readableNames = new Set((origin.seq === turn.seq ? newFiles : origin.result?.files)?.map(({ name }) => name));
    const unreadableLinks = getFileLinks(origin).filter(({ name }) => !readableNames.has(name));
    const isResent = promptFiles.length > 0 && attachmentTurn !== undefined && attachmentTurn !== origin;
    return {
      parts: [
        ...(isResent ? [createTextPart(`Attached earlier: ${promptFiles.map(({ name }) => name).join(", ")}`)] : []),
        ...(earlier?.isRefused ? [createTextPart(REFUSED_FILE_NOTE)] : []),
        ...toContentParts(promptFiles),
        ...unreadableLinks.map(({ name }) =>
          createTextPart(`The file ${JSON.stringify(name)} could not be read. Do not guess what it holds.`),
        ),
      ],
      hasFiles: promptFiles.length > 0,
      attachments: [
        ...recallable.flatMap((earlierTurn) => listAttachments(key, earlierTurn)),
        ...newFiles.map(({ bytes, ...file }) => ({ ...file, read: async () => bytes })),
      ],
      storedFiles: newFiles.map(({ bytes: _, ...file }) => file),
      notices,
    };
  };
}
