// The built-in tool that reads or searches an attached text file, one page at a time.
import * as z from "zod";
import { defineTool } from "../agent/local-tool.ts";
import type { Tool, ToolAttachment } from "../agent/tools.ts";
import { truncateText } from "../lib/text.ts";

const PAGE_LENGTH = 20_000;
const MAX_LISTED_FILES = 20;

const input = z.object({
  name: z.string(),
  offset: z.int().min(0).default(0).describe("In characters"),
  find: z.string().optional().describe("Return only the lines that hold this text"),
});

/** Returns up to `maxLength` characters of `text` from `offset`, with a marker if more follow. */
export function formatPage(text: string, offset: number, maxLength: number): string {
  const page = truncateText(text.slice(offset), maxLength);
  const end = offset + page.length;
  return end < text.length ? `${page}\n[cut at ${end} of ${text.length} characters; read_file reads on]` : page;
}

function findLines(text: string, query: string): string {
  const lines = text.split("\n");
  const lowerCaseQuery = query.toLowerCase();
  const matches = lines.flatMap((line, index) =>
    line.toLowerCase().includes(lowerCaseQuery) ? `${index + 1}: ${line}` : [],
  );
  return `${matches.length} of ${lines.length} lines match.\n${matches.join("\n")}`;
}

/** Returns undefined if no attachment is a text file. Of two files with the same name, the tool reads the newer. */
export function createReadFileTool(attachments: readonly ToolAttachment[]): Tool | undefined {
  const textFiles = attachments.filter(({ type }) => type === "text");
  if (!textFiles.length) return undefined;
  const names = [...new Set(textFiles.map(({ name }) => name))].slice(-MAX_LISTED_FILES);
  return defineTool({
    name: "read_file",
    description: truncateText(`Read or search an attached text file: ${names.join(", ")}`, 1000),
    input,
    readOnly: true,
    async run({ name, offset, find }) {
      const text = (await textFiles.findLast((file) => file.name === name)?.read())?.toString();
      if (text === undefined) return "There is no text file of that name. Ask the user to attach it again.";
      return formatPage(find ? findLines(text, find) : text, offset, PAGE_LENGTH);
    },
  });
}
