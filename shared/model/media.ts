import type { Message, ToolMessage } from "../domain/messages.ts";

export const hasToolImages = (message: Message): message is ToolMessage =>
  message.role === "tool" && Boolean(message.images?.length);

export const hasMedia = (message: Message): boolean =>
  message.role === "user" ? message.parts.some(({ type }) => type !== "text") : hasToolImages(message);

export const removeToolImages = (message: Message): Message =>
  hasToolImages(message)
    ? { ...message, images: undefined, text: `${message.text}\n[images left out: they could not be read]` }
    : message;
