// Parses the tool results and files in the demo model's prompt, and formats them as Markdown.
import { marked } from "marked";
import { truncateWithEllipsis } from "../../shared/lib/text.ts";

const MAX_PREVIEW_LINES = 5;
const MAX_PREVIEW_LINE_LENGTH = 120;

export interface Passage {
  /** The citation marker, such as `[1]`. */
  marker: string;
  title: string;
  text: string;
}

export const escapeMarkdown = (text: string): string => text.replace(/[\\`*_[\]<>~|]/g, "\\$&");

/** The manual's relative links do not resolve in a chat. */
const removeRelativeLinks = (markdown: string): string => markdown.replace(/!?\[([^[\]]+)\]\((?!http)[^()]*\)/g, "$1");

/** Splits `toolResult` at the header line `[n] title <url>` that the bot puts before each source. */
export function parsePassages(toolResult: string): Passage[] {
  const headers = [...toolResult.matchAll(/^(\[\d+\]) (.*) <http\S+>$/gm)];
  return headers.map(({ 0: line, 1: marker = "", 2: title = "", index: offset }, index) => ({
    marker,
    title,
    text: toolResult.slice(offset + line.length, headers[index + 1]?.index).trim(),
  }));
}

/**
 * Returns the first blocks of `markdown`, about `targetLength` characters, with paragraphs unwrapped.
 * It does not split a block, and does not end on one that ends with a colon.
 */
export function createExcerpt(markdown: string, targetLength: number): string {
  let text = "";
  for (const { type, raw } of marked.lexer(markdown)) {
    const isTooLong = text.length + raw.length > targetLength;
    if (isTooLong && text.length > targetLength / 4 && !text.trimEnd().endsWith(":")) break;
    text += type === "paragraph" ? raw.replace(/\n(?=.)/g, " ") : raw;
  }
  return removeRelativeLinks(text).trim();
}

/** Returns "" if `message` contains no file and `mediaKinds` is empty. */
export function describeAttachments(message: string, mediaKinds: readonly string[]): string {
  const files = [...message.matchAll(/<file name="(.*)">\n([\s\S]*?)\n<\/file>/g)];
  const fileDescriptions = files.map(([, name = "", content = ""]) => {
    const lines = content.trimEnd().split("\n");
    const preview = lines
      .slice(0, MAX_PREVIEW_LINES)
      .map((line) => `    ${truncateWithEllipsis(line, MAX_PREVIEW_LINE_LENGTH)}`);
    const lineCount = `${lines.length} line${lines.length === 1 ? "" : "s"}`;
    return `I was shown ${lineCount} of **${escapeMarkdown(name)}**. It begins:\n\n${preview.join("\n")}`;
  });
  const mediaDescriptions = mediaKinds.map(
    (kind) => `Your ${kind} reached me. A real model would read it; a demo model cannot.`,
  );
  return [...fileDescriptions, ...mediaDescriptions].join("\n\n");
}
