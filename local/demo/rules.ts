// The demo model: regular expressions select a tool, and the answer quotes the tool's result.
import { collapseWhitespace, truncateWithEllipsis } from "../../shared/lib/text.ts";
import { createExcerpt, describeAttachments, escapeMarkdown, parsePassages } from "./formatting.ts";
import { extractKeywords } from "./manual.ts";

/** The parts of a model request that the rules read. */
export interface DemoPrompt {
  /** The user's previous messages, oldest first. */
  previousMessages: string[];
  /** The latest user message, including the context and files that the bot adds. */
  message: string;
  /** The kind of each part of that message that is not text. */
  mediaKinds: string[];
  toolNames: string[];
  /** The latest tool call of the current turn. */
  lastToolCall?: { toolName: string; result: string };
}

/** An answer or a tool call. */
export type DemoResponse = { text: string } | { name: string; arguments: Record<string, unknown> };

export const CALENDAR_TITLE = "My calendar";

export const EXAMPLE_PROMPTS = {
  citation: "How does streaming work in Teams?",
  clarification: "How do I set it up?",
  approval: "Create a ticket: the printer is jammed",
  signIn: "What is on my calendar?",
  history: "What did I ask before?",
  longAnswer: "Read me the page on tools",
};

/** Each option is also a search query for the manual. */
export const CLARIFICATION_OPTIONS = ["Running locally", "Deploying to Azure", "Tools", "Sign-in"];

const HELP_TEXT = `I'm a **demo model**: a few fixed rules, not AI. The bot around me is the real one. Try these:

| Say | To see |
|---|---|
| ${EXAMPLE_PROMPTS.citation} | an answer cited from this project's docs |
| ${EXAMPLE_PROMPTS.clarification} | a clarification card |
| ${EXAMPLE_PROMPTS.approval} | approval before a write |
| ${EXAMPLE_PROMPTS.signIn} | sign-in for a personal tool |
| ${EXAMPLE_PROMPTS.history} | memory |
| ${EXAMPLE_PROMPTS.longAnswer} | a long answer that you can stop |

You can also attach a file, paste an image or quote a message. For real answers, set a model in \`local.settings.json\`.`;

const NO_RESULTS_TEXT = "I found nothing on that in this project's docs, and as a demo model I know nothing else.";
const GATEWAY_TITLE = "Agent 365";
const EXCERPT_LENGTH = 600;
const MAX_PREVIEW_LENGTH = 160;
const MAX_QUERY_LENGTH = 300;
const MAX_SUMMARY_LENGTH = 1000;
const MAX_LISTED_MESSAGES = 5;

/** The context and the files that the bot puts before the user's text. */
const PREAMBLE_PATTERN =
  /^[\s\S]*(<\/context>|<\/file>|Do not guess what it holds\.|answer from an earlier file\.)\s*(Attached earlier: .*\s*)?/;
const QUOTE_PATTERN = /^<quote(?: from="(.*)")?>\n([\s\S]*?)\n<\/quote>\n/;
const FILE_REFERENCE_PATTERN = /\b(this|that|the|my) (file|image|picture|document|sheet|attachment)|\battached\b/i;

/**
 * Returns a call of the tool, or its formatted result once the call has been made.
 * `nameSuffix` omits the server name, which the bot uses as a prefix.
 */
function callTool(
  prompt: DemoPrompt,
  nameSuffix: string,
  args: Record<string, unknown>,
  formatResult = escapeMarkdown,
): DemoResponse {
  const name = prompt.toolNames.find((toolName) => toolName.endsWith(nameSuffix));
  if (!name) return { text: `I have no \`${nameSuffix}\` tool right now.` };
  if (prompt.lastToolCall?.toolName !== name) return { name, arguments: args };
  const { result } = prompt.lastToolCall;
  return { text: result.startsWith("The user declined") ? "All right, I haven't done that." : formatResult(result) };
}

const getSectionHeading = (sourceTitle: string): string => sourceTitle.split(" › ").at(-1) ?? sourceTitle;

const formatPreview = (text: string): string =>
  escapeMarkdown(truncateWithEllipsis(collapseWhitespace(text), MAX_PREVIEW_LENGTH));

function formatCitedAnswer(toolResult: string): string {
  const [best, ...others] = parsePassages(toolResult);
  if (!best) return NO_RESULTS_TEXT;
  const references = others.map(({ marker, title }) => `*${escapeMarkdown(getSectionHeading(title))}* ${marker}`);
  const footer = references.length ? `\n\nThere is more in ${references.join(" and ")}.` : "";
  return `From **${escapeMarkdown(best.title)}** ${best.marker}:\n\n${createExcerpt(best.text, EXCERPT_LENGTH)}${footer}`;
}

function formatPage(toolResult: string): string {
  const [page] = parsePassages(toolResult);
  return page
    ? `Here is **${escapeMarkdown(page.title)}** ${page.marker}.\n\n${createExcerpt(page.text, Number.POSITIVE_INFINITY)}`
    : NO_RESULTS_TEXT;
}

/** Like `callTool`, but first requests a sign-in to `server` if the tool is missing. */
function callPersonalTool(
  prompt: DemoPrompt,
  server: string,
  nameSuffix: string,
  args: Record<string, unknown> = {},
): DemoResponse {
  const { toolNames, lastToolCall } = prompt;
  const isMissing = !toolNames.some((name) => name.endsWith(nameSuffix));
  return isMissing && toolNames.includes("request_sign_in") && !lastToolCall
    ? { name: "request_sign_in", arguments: { server } }
    : callTool(prompt, nameSuffix, args);
}

function listPreviousMessages({ previousMessages }: DemoPrompt): DemoResponse {
  const items = previousMessages
    .slice(-MAX_LISTED_MESSAGES)
    .map((text) => `- ${formatPreview(text.replace(QUOTE_PATTERN, ""))}`);
  return { text: items.length ? `Earlier in this conversation:\n\n${items.join("\n")}` : "I recall nothing earlier." };
}

const requestClarification = (): DemoResponse => ({
  name: "request_clarification",
  arguments: { question: "What would you like to set up?", options: CLARIFICATION_OPTIONS },
});

/** The first rule whose pattern matches applies. `remainder` is the text after the match. */
const RULES: [pattern: RegExp, respond: (prompt: DemoPrompt, remainder: string) => DemoResponse][] = [
  [/^(hi|hello|hey|help|thanks|thank you)\W*$|what can you do|who are you/i, () => ({ text: HELP_TEXT })],
  [/\b(set (it|this) up|get started)\W*$/i, requestClarification],
  [
    /^(please )?(create|open|file|raise) a ticket\b[:,]?/i,
    (prompt, title) => callPersonalTool(prompt, GATEWAY_TITLE, "create_ticket", { title: title || "Untitled" }),
  ],
  [
    /\b(list|show|which|open|my) (the )?tickets\b/i,
    (prompt) => callPersonalTool(prompt, GATEWAY_TITLE, "list_tickets"),
  ],
  [/\bmy (calendar|meetings|schedule|agenda)\b/i, (prompt) => callPersonalTool(prompt, CALENDAR_TITLE, "list_events")],
  [/\bwhat (did|have) (i|we) (ask|say|said|talk|discuss)|\bdo you remember\b/i, listPreviousMessages],
  [/^remember\b/i, () => ({ text: `Noted. Ask "${EXAMPLE_PROMPTS.history}", even after a restart.` })],
  [/\bwhat time is it\b|\bwhat day is it\b/i, (prompt) => callTool(prompt, "current_time", {})],
  [/^read me (the page (on|about))?/i, (prompt, query) => callTool(prompt, "read_page", { query }, formatPage)],
];

export function chooseResponse(prompt: DemoPrompt): DemoResponse {
  const body = prompt.message.replace(PREAMBLE_PATTERN, "");
  const [, quotedAuthor, quotedText] = QUOTE_PATTERN.exec(body) ?? [];
  const [prefixedText = "", attachmentList] = body.replace(QUOTE_PATTERN, "").split(/(?:^|\n)\[attached: /);
  // In a shared conversation, the bot prefixes the text with the user's name.
  const namePrefix = `${/^User: ([^,\n]+)/m.exec(prompt.message)?.[1]}: `;
  const text = (prefixedText.startsWith(namePrefix) ? prefixedText.slice(namePrefix.length) : prefixedText).trim();

  const attachments = describeAttachments(prompt.message, prompt.mediaKinds);
  if (attachments && (attachmentList || FILE_REFERENCE_PATTERN.test(text))) return { text: attachments };
  for (const [pattern, respond] of RULES) {
    const match = pattern.exec(text);
    if (match) return respond(prompt, text.slice(match.index + match[0].length).trim());
  }
  const query = truncateWithEllipsis(extractKeywords(text).length ? text : (quotedText ?? ""), MAX_QUERY_LENGTH);
  if (!extractKeywords(query).length) return { text: HELP_TEXT };
  const header = quotedText
    ? `You quoted ${escapeMarkdown(quotedAuthor ?? "a message")}:\n\n> ${formatPreview(quotedText)}\n\n`
    : "";
  return callTool(prompt, "search_docs", { query }, (result) => header + formatCitedAnswer(result));
}

/** `first` asks about the second source in `input`, if there is one. The other suggestions are the next example prompts. */
export function suggestFollowUps(input: string): { first: string; second: string } {
  const examples = Object.values(EXAMPLE_PROMPTS);
  const index = examples.findIndex((example) => input.includes(example));
  const getExample = (offset: number): string =>
    examples[(index + offset) % examples.length] ?? EXAMPLE_PROMPTS.citation;
  const sourceTitle = [...input.matchAll(/^- ([^:\n]+):/gm)][1]?.[1];
  return {
    first: sourceTitle ? `Tell me about "${getSectionHeading(sourceTitle)}"` : getExample(1),
    second: getExample(2),
  };
}

export const summarizeHistory = (input: string): string =>
  truncateWithEllipsis(collapseWhitespace(input.match(/^(User|Summary): .*/gm)?.join(" ") ?? ""), MAX_SUMMARY_LENGTH);
