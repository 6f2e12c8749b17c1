// Sample tools and texts for the benchmarks and the soak test.
import { formatSearchResults, type McpTool } from "../../local/mocks/index.ts";
import { sleep } from "../../shared/lib/timeout.ts";

const SENTENCES = [
  "Requests are approved by the budget holder within five working days.",
  "Receipts must show the date, the supplier and the tax paid.",
  "Rail is preferred for journeys under four hours.",
  "Anything over the limit needs a second signature.\n\n",
];

/** Returns exactly `length` characters of sentences and paragraphs. */
export const generateText = (length: number): string =>
  `${"".padEnd(length - 1, SENTENCES.join(" ").replace("\n ", "\n"))}.`;

export const SEARCH_TOOL_DESCRIPTION = "Search the staff handbook";

/** The tool returns five pages of 800 characters after `delayMs`. */
export function createHandbookSearchTool(delayMs = 0): McpTool {
  const pages = ["Travel", "Expenses", "Leave", "Equipment", "Training"].map((title) => ({
    title,
    url: `https://handbook.example/${title.toLowerCase()}`,
    content: generateText(800),
  }));
  return {
    name: "search_handbook",
    description: SEARCH_TOOL_DESCRIPTION,
    readOnly: true,
    inputSchema: { type: "object", properties: { query: { type: "string" } }, required: ["query"] },
    async run() {
      if (delayMs) await sleep(delayMs);
      return formatSearchResults(pages);
    },
  };
}

const FILTER_PROPERTIES = Object.fromEntries(
  ["assignee", "department", "priority", "createdAfter", "createdBefore", "tag"].map((field) => [
    field,
    {
      type: "string",
      description: `Narrows the result by ${field}. When it is omitted, entries of any ${field} are returned.`,
    },
  ]),
);

/** Creates tools that are irrelevant to every sample question. Each definition is about 1 KB. */
export const createUnusedTools = (serverIndex: number, toolCount: number): McpTool[] =>
  Array.from({ length: toolCount }, (_, toolIndex) => ({
    name: `query_register_${serverIndex}_${toolIndex}`,
    description: `Returns the entries of register ${toolIndex} in back-office system ${serverIndex}.`,
    readOnly: true,
    inputSchema: { type: "object", properties: FILTER_PROPERTIES },
  }));
