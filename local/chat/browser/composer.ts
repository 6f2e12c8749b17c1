import type { ChatMessage } from "../protocol.ts";
import { createCommandMenu } from "./command-menu.ts";
import { createElement, createIcon, createIconButton, getElement, showToast } from "./dom.ts";
import { getSenderName, postAction, type Session } from "./session.ts";

export interface Composer {
  /** Sends `text` without changing the draft. */
  sendText(text: string): Promise<unknown>;
  quoteMessage(message: ChatMessage): void;
  editMessage(message: ChatMessage): void;
  /** Displays the draft of the current member and room. */
  restoreDraft(): void;
}

interface Draft {
  text: string;
  files: { file: File; isPasted: boolean }[];
  /** The message that is being quoted or edited. */
  target?: { mode: "quote" | "edit"; message: ChatMessage };
}

function readAsBase64(file: File): Promise<string> {
  const { promise, resolve, reject } = Promise.withResolvers<string>();
  const reader = new FileReader();
  reader.onload = () => resolve(String(reader.result).split(",").at(-1) ?? "");
  reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
  reader.readAsDataURL(file);
  return promise;
}

const renderTag = (iconName: string, text: string, removeLabel: string, onRemove: () => void): HTMLElement =>
  createElement(
    "p",
    "tag",
    createIcon(iconName),
    createElement("span", "", text),
    createIconButton("close", removeLabel, onRemove),
  );

export function createComposer(getSession: () => Session): Composer {
  const form = getElement<HTMLFormElement>("composer");
  const textInput = getElement<HTMLTextAreaElement>("text-input");
  const fileInput = getElement<HTMLInputElement>("file-input");
  const isChecked = (id: string): boolean =>
    getSession().room.kind !== "personal" && getElement<HTMLInputElement>(id).checked;
  const drafts = new Map<string, Draft>();
  const getDraftKey = (): string => `${getSession().member.id} ${getSession().room.id}`;
  const getDraft = (): Draft => drafts.get(getDraftKey()) ?? { text: "", files: [] };

  const commandMenu = createCommandMenu(textInput, (command) => {
    updateDraft({ text: "" });
    return sendText(command);
  });

  function updateDraft(changes: Partial<Draft>): void {
    const draft = { ...getDraft(), ...changes };
    const { target, files } = draft;
    drafts.set(getDraftKey(), draft);
    if (textInput.value !== draft.text) textInput.value = draft.text;
    const tags = files.map(({ file }, index) =>
      renderTag("file", file.name, `Remove ${file.name}`, () => updateDraft({ files: files.toSpliced(index, 1) })),
    );
    if (target) {
      const { mode, message } = target;
      const text =
        mode === "edit" ? "Editing your message" : `${getSenderName(getSession(), message.senderId)}: ${message.text}`;
      tags.unshift(renderTag(mode, text, `Cancel ${mode}`, clearTarget));
    }
    getElement("draft-tags").replaceChildren(...tags);
    commandMenu.update(target ? {} : getSession().config.commands);
    textInput.focus();
  }

  function clearTarget(): void {
    updateDraft({ target: undefined, ...(getDraft().target?.mode === "edit" && { text: "" }) });
  }

  function attachFiles(fileList: FileList | null | undefined, isPasted: boolean): void {
    const newFiles = [...(fileList ?? [])].map((file) => ({
      file,
      isPasted: isPasted && file.type.startsWith("image/"),
    }));
    const files = [...getDraft().files, ...newFiles];
    const { maxUploadBytes } = getSession().config;
    if (files.reduce((byteCount, { file }) => byteCount + file.size, 0) <= maxUploadBytes) updateDraft({ files });
    else showToast(`This page sends up to ${maxUploadBytes / 1e6} MB of files in one message.`);
  }

  function sendText(text: string): Promise<unknown> {
    textInput.focus();
    return postAction(getSession(), {
      type: "send",
      text,
      mentionsBot: true,
      isPrivate: isChecked("private"),
      files: [],
    });
  }

  async function submitDraft({ text, files, target }: Draft): Promise<unknown> {
    const session = getSession();
    if (target?.mode === "edit") return postAction(session, { type: "edit", messageId: target.message.id, text });
    return postAction(session, {
      type: "send",
      text,
      mentionsBot: isChecked("mention"),
      isPrivate: isChecked("private"),
      quotedMessageId: target?.message.id,
      files: await Promise.all(
        files.map(async ({ file, isPasted }) => ({ name: file.name, isPasted, base64: await readAsBase64(file) })),
      ),
    });
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    const [draftKey, draft] = [getDraftKey(), getDraft()];
    if (!draft.text.trim() && !draft.files.length) return;
    updateDraft({ text: "", files: [], target: undefined });
    const result = await submitDraft(draft).catch((error: Error) => showToast(error.message));
    // A rejected draft is restored, unless the user has started another.
    if (result || drafts.get(draftKey)?.text) return;
    drafts.set(draftKey, draft);
    updateDraft({});
  };
  textInput.oninput = () => updateDraft({ text: textInput.value });
  textInput.onkeydown = (event) => {
    if (event.isComposing || event.shiftKey) return;
    if (commandMenu.handleKey(event.key)) return event.preventDefault();
    if (event.key === "Escape") clearTarget();
    if (event.key !== "Enter") return;
    event.preventDefault();
    form.requestSubmit();
  };
  textInput.onpaste = ({ clipboardData }) => attachFiles(clipboardData?.files, true);
  getElement("attach").onclick = () => fileInput.click();
  fileInput.onchange = () => {
    attachFiles(fileInput.files, false);
    fileInput.value = "";
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    attachFiles(event.dataTransfer.files, false);
  };

  return {
    sendText,
    quoteMessage: (message) => updateDraft({ target: { mode: "quote", message } }),
    editMessage: (message) => updateDraft({ target: { mode: "edit", message }, text: message.text, files: [] }),
    restoreDraft: () => updateDraft({}),
  };
}
