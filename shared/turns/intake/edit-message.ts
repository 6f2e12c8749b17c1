// Applies the edit of a message to its stored request. It starts no turn.

import { Conversation } from "../../conversation/conversation.ts";
import { recordFileRefusal } from "../../conversation/file-refusals.ts";
import { findMessageSequence, loadRequest } from "../../conversation/requests.ts";
import type { FileStore, Store } from "../../conversation/store.ts";
import { getBlobIndex, type StoredFile } from "../../domain/file.ts";
import type { Caller, FileLink } from "../../domain/inbound.ts";
import { getConversationKey } from "../../domain/keys.ts";
import { LIMITS } from "../../domain/limits.ts";
import { withAnsweredText } from "../../domain/rating.ts";
import { invalidateSummary } from "../../domain/transitions.ts";
import type { Turn } from "../../domain/turn.ts";
import { truncateText } from "../../lib/text.ts";
import { MINUTE, SECOND } from "../../lib/time.ts";
import { wording } from "../../wording.ts";
import type { ReplyService } from "../delivery/reply.ts";
import { closeWithdrawnCard } from "../delivery/withdraw-card.ts";
import { TurnRejectedError } from "../execution/decision.ts";
import type { DownloadFiles } from "../execution/downloads.ts";
import type { Screener } from "../execution/screening.ts";
import { createMessageDeleter } from "./delete-message.ts";
import type { Inbox, MessageEdit } from "./inbox.ts";

const SCREENING_TIMEOUT_MS = 8 * SECOND;
const FILES_TIMEOUT_MS = MINUTE;

type Dependencies = Parameters<typeof createMessageDeleter>[0] & {
  store: Store;
  fileStore: FileStore;
  screener: Screener;
  downloadFiles: DownloadFiles;
  replyService: Pick<ReplyService, "sendNotice" | "withdrawCard">;
};

/** What an edit changes. A field that is absent keeps its stored value. */
interface CheckedEdit {
  text?: string;
  files?: { links: FileLink[]; stored: StoredFile[] };
  /** For the sender. */
  notices: string[];
}

const getStoredFiles = (turn: Turn | undefined): StoredFile[] => turn?.result?.files ?? turn?.editedFiles ?? [];
const getFileNames = (files: readonly FileLink[]): string => files.map(({ name }) => name).join("\n");

/** Whether `turn` holds the message that `edit` changes, in an older version. */
function isEditable(turn: Turn | undefined, { user }: Caller, { messageId, editedAt }: MessageEdit): turn is Turn {
  if (turn?.trigger.kind !== "message" || turn.user.id !== user.id) return false;
  return turn.address.activityId === messageId && (turn.revision?.at ?? -Infinity) < editedAt;
}

function applyEdit(turn: Turn, { text, files }: CheckedEdit): Turn {
  const { trigger, result } = turn;
  if (trigger.kind !== "message" || text === undefined) return turn;
  if (!files) return { ...turn, trigger: { ...trigger, text } };
  if (!result) return { ...turn, trigger: { ...trigger, text, files: files.links }, editedFiles: files.stored };
  // A file's URL can grant access by itself, so it is stored only while the turn may still download it.
  const links = files.links.map(({ name, via }) => ({ name, via }));
  return { ...turn, trigger: { ...trigger, text, files: links }, result: { ...result, files: files.stored } };
}

export function createMessageEditor(dependencies: Dependencies): Inbox["editMessage"] {
  const { store, fileStore, screener, downloadFiles, replyService } = dependencies;
  const deleteMessage = createMessageDeleter(dependencies);

  /** Downloads every file again, because a name does not identify a file: each pasted image is named "image". */
  async function storeFiles(key: string, turn: Turn, links: FileLink[], editedAt: number): Promise<CheckedEdit> {
    const previousLinks = turn.trigger.kind === "message" ? turn.trigger.files : [];
    if (!links.length && !previousLinks.length) return { notices: [] };
    // A turn without a result downloads its own files.
    if (!turn.result && getFileNames(links) === getFileNames(previousLinks)) return { notices: [] };
    // Aborting releases the files' share of the memory budget.
    const controller = new AbortController();
    using _release = { [Symbol.dispose]: () => controller.abort() };
    const signal = AbortSignal.any([controller.signal, AbortSignal.timeout(FILES_TIMEOUT_MS)]);
    const { files, failures } = await downloadFiles(links, turn, signal);
    const stored: StoredFile[] = [];
    for (const { bytes, ...file } of files) {
      const blobIndex = editedAt * LIMITS.filesPerMessage + stored.length;
      await fileStore.put(key, turn.seq, blobIndex, bytes);
      stored.push({ ...file, blobIndex });
    }
    const notices: string[] = [];
    const previousFiles = getStoredFiles(turn).map((file, index) => ({
      ...file,
      blobIndex: getBlobIndex(file, index),
    }));
    for (const { name, code } of failures) {
      // The link of a file that is still attached may have expired.
      const isUnreachable = code === "download-failed" || code === "no-link";
      const previous = previousFiles.find((file) => file.name === name && !stored.includes(file));
      if (isUnreachable && previous) stored.push(previous);
      else if (previous || !previousLinks.some((link) => link.name === name))
        notices.push(wording.refused.file(name, code));
    }
    return { files: { links, stored }, notices };
  }

  /** An edit reaches later prompts, so it is screened like a message. One that does not pass changes no content. */
  async function checkEdit(key: string, turn: Turn, edit: MessageEdit): Promise<CheckedEdit> {
    const text = truncateText(edit.text ?? "", LIMITS.messageCharacters);
    const verdict = await screener.checkPromptAttack("prompt", text, AbortSignal.timeout(SCREENING_TIMEOUT_MS));
    if (verdict !== "clean") return { notices: [wording.edit[verdict === "flagged" ? "flagged" : "unscreened"]] };
    try {
      return { text, ...(await storeFiles(key, turn, edit.files ?? [], edit.editedAt)) };
    } catch (error) {
      if (error instanceof DOMException && error.name === "TimeoutError") return { notices: [wording.edit.failed] };
      if (!(error instanceof TurnRejectedError)) throw error;
      const isUnscreened = error.notice === wording.refused.shieldDown;
      return { notices: isUnscreened ? [wording.edit.unscreened] : [error.notice, wording.edit.failed] };
    }
  }

  return async (event, edit) => {
    if (edit.text === undefined) return deleteMessage(event, edit);
    const key = getConversationKey(event.address);
    const seq = await findMessageSequence(store, key, edit.messageId);
    const original = seq === undefined ? undefined : await store.get(key, { kind: "turn", seq });
    if (!isEditable(original, event, edit)) return;
    const checked = await checkEdit(key, original, edit);
    const isApplied = checked.text !== undefined;

    const conversation = await Conversation.load(store, key);
    const obsoleteIndexes = new Set(checked.files?.stored.map(getBlobIndex));
    let storedFiles: StoredFile[] = [];
    let lastTurn: Turn | undefined;
    await conversation.update(async () => {
      const turn = await conversation.findTurn(original.seq);
      storedFiles = getStoredFiles(turn);
      if (!isEditable(turn, event, edit)) return undefined;
      for (const index of storedFiles.map(getBlobIndex)) obsoleteIndexes.add(index);
      const editedTurn = applyEdit(turn, checked);
      storedFiles = getStoredFiles(editedTurn);
      const continuations = (await loadRequest(conversation, turn)).turns.slice(1);
      // An edit that is not applied also sets `revision`, which withdraws the request's approval cards.
      const revision = { at: edit.editedAt, isDeleted: !isApplied && turn.revision?.isDeleted === true };
      const turns = [editedTurn, ...continuations].map(
        (each): Turn => ({ ...withAnsweredText(each, turn, editedTurn), revision }),
      );
      lastTurn = turns.at(-1);
      const summaries = isApplied ? [invalidateSummary(conversation.summary, turn.seq)] : [];
      return { head: conversation.head, put: [...turns, ...summaries] };
    });
    const unusedIndexes = [...obsoleteIndexes.difference(new Set(storedFiles.map(getBlobIndex)))];
    if (unusedIndexes.length) await fileStore.remove(key, original.seq, unusedIndexes);
    if (lastTurn) await closeWithdrawnCard(replyService, lastTurn);
    if (!checked.notices.length) return;
    // A message that keeps its own files is still answered from them.
    if (edit.files?.length && !storedFiles.length) await recordFileRefusal(conversation, original.address);
    const address = { ...event.address, isPrivate: event.address.scope !== "personal" };
    await replyService.sendNotice({ address, user: event.user }, checked.notices.join("\n\n"));
  };
}
