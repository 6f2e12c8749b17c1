// Converts a message to plain text. It mixes the client's HTML with unescaped user input: `List<string>` is not a tag.
import { Parser } from "htmlparser2";
import type { Quote } from "../domain/inbound.ts";
import { delimitScripts, formatNotation, type Notation } from "../lib/notation.ts";

const BLOCK_TAGS = new Set("p div ul ol li table tr pre codeblock blockquote h1 h2 h3 h4 h5 h6".split(" "));
const INLINE_TAGS = new Set(
  "a at b i u s em strong strike del sub sup mark font span code thead tbody td th emoji attachment".split(" "),
);
const VOID_TAGS = new Set("br hr img quoted".split(" "));
const NOTATIONS: Record<string, Notation> = {
  sup: "superscript",
  sub: "subscript",
  s: "strikethrough",
  strike: "strikethrough",
  del: "strikethrough",
};
const TAG_OR_ENTITY = /<\/?([a-z][a-z\d]*)(\s[^<>]*|\/)?>|&#?\w+;|[<&]/g;
const CODE_TAG_OR_ENTITY = new RegExp(`${/```[\s\S]*?```|`[^`\n]*`/.source}|${TAG_OR_ENTITY.source}`, "g");
const REPLY_TYPE = "schema.skype.com/Reply";
/** Parsing is quadratic in the nesting depth, so tags beyond this count are treated as text. */
const MAX_TAGS = 10_000;
const MAX_NOTATION_DEPTH = 4;
const MAX_LINKS = 50;

interface ParsedHtml {
  text: string;
  quotes: Quote[];
}

interface Link {
  label: string;
  href: string;
}

/** Clients autolink "example.com" and email addresses, whose labels then differ from their URLs only by these parts. */
const stripUrlScheme = (url: string): string => url.replace(/^(https?:\/\/|mailto:)|\/$/g, "");

const collectNames = (text: string, pattern: RegExp): Set<string | undefined> =>
  new Set(Array.from(text.matchAll(pattern), ([, name]) => name));

/** Escapes everything in `text` but the client's markup. A tag or entity that `htmlCopy` escapes is user input. */
function escapeTypedText(text: string, htmlCopy: string): string {
  const typedTags = collectNames(htmlCopy, /&lt;\/?([a-z][a-z\d]*)/g);
  const typedEntities = collectNames(htmlCopy, /&amp;(#?\w+;)/g);
  const closedTags = collectNames(text, /<\/([a-z][a-z\d]*)>/g);
  const firstTag = /^\s*<(p|div)[\s>]/.exec(text)?.[1];
  // If the whole text is client HTML, tags between backticks are markup too.
  const isHtml = firstTag && closedTags.has(firstTag) && !typedTags.has(firstTag) && text.trimEnd().endsWith(">");
  let tagCount = 0;
  return text.replace(
    isHtml ? TAG_OR_ENTITY : CODE_TAG_OR_ENTITY,
    (match, name: string | undefined, attributes = "") => {
      if (match.startsWith("&"))
        return match === "&" || typedEntities.has(match.slice(1)) ? `&amp;${match.slice(1)}` : match;
      const isKnownTag =
        name && (VOID_TAGS.has(name) || ((BLOCK_TAGS.has(name) || INLINE_TAGS.has(name)) && closedTags.has(name)));
      const isMarkup = isKnownTag && !typedTags.has(name) && /=|^[\s/]*$/.test(attributes) && ++tagCount <= MAX_TAGS;
      return isMarkup ? match : match.replace(/&(?!#?\w+;)/g, "&amp;").replaceAll("<", "&lt;");
    },
  );
}

function convertToText(html: string): ParsedHtml & { links: Link[] } {
  const body: string[] = [];
  const quotes: { messageId?: string; author: string[]; preview: string[] }[] = [];
  /** The buffer that receives text: `body`, or a field of a quote. */
  let output = body;
  /** One for each open element. */
  const closeHandlers: (() => void)[] = [];
  const links: Link[] = [];
  /** For each open list, the number of its next item; undefined for bullets. */
  const listCounters: (number | undefined)[] = [];
  let notationDepth = 0;
  let isInCodeBlock = false;
  let isAtBlockBoundary = false;

  const writeText = (text: string): unknown => text && output.push(text);
  const endLine = (): unknown => !/\n$|^(-|>|\d+\.) $/.test(output.at(-1) ?? "\n") && writeText("\n");

  function redirectOutput(target: string[]): () => void {
    const previousOutput = output;
    output = target;
    return () => {
      output = previousOutput;
    };
  }

  function openLink(href: string): () => void {
    const start = output.length;
    return () => {
      const label = delimitScripts(output.slice(start, start + 20).join(""));
      if (stripUrlScheme(label) === stripUrlScheme(href)) return;
      if (output === body) links.push({ label, href });
      writeText(` (${href})`);
    };
  }

  function openNotation(notation: Notation): (() => void) | undefined {
    // Each level rewrites its content, so the depth is bounded.
    if (notationDepth === MAX_NOTATION_DEPTH) return undefined;
    const start = output.length;
    notationDepth++;
    return () => {
      notationDepth--;
      const lines = output.splice(start).join("").split("\n");
      writeText(lines.map((line) => formatNotation(notation, line)).join("\n"));
    };
  }

  function takeListMarker(): string {
    const number = listCounters.at(-1);
    if (number === undefined) return "- ";
    listCounters[listCounters.length - 1] = number + 1;
    return `${number}. `;
  }

  function openElement(name: string, attributes: Record<string, string>): (() => void) | undefined {
    const { href, alt, itemid, itemtype, itemprop, messageid, start } = attributes;
    if (name === "blockquote" && itemtype?.endsWith(REPLY_TYPE)) {
      const quote = { messageId: itemid, author: [], preview: [] };
      quotes.push(quote);
      return redirectOutput(quote.preview);
    }
    if (name === "quoted" && messageid) quotes.push({ messageId: messageid, author: [], preview: [] });
    if (itemprop === "mri" && output !== body) return redirectOutput(quotes.at(-1)?.author ?? []);
    if (BLOCK_TAGS.has(name)) endLine();
    if ((name === "pre" || name === "codeblock") && !isInCodeBlock) {
      isInCodeBlock = true;
      writeText("```\n");
      return () => {
        isInCodeBlock = false;
        endLine();
        writeText("```");
      };
    }
    if (name === "code" && !isInCodeBlock) {
      writeText("`");
      return () => writeText("`");
    }
    if (name === "a" && href) return openLink(href);
    if (name === "ul" || name === "ol") {
      listCounters.push(name === "ol" ? Number(start) || 1 : undefined);
      return () => listCounters.pop();
    }
    if (name === "td" || name === "th") return () => writeText("\t");
    if (name === "br" || name === "hr") writeText("\n");
    if (name === "li") writeText(takeListMarker());
    if (name === "blockquote") writeText("> ");
    if (name === "emoji" || itemtype?.endsWith("/Emoji")) writeText(alt ?? "");
    const notation = attributes.style?.includes("line-through") ? "strikethrough" : NOTATIONS[name];
    return notation && openNotation(notation);
  }

  new Parser(
    {
      ontext(text) {
        // Whitespace at a block boundary is the client's formatting, not user input.
        if (isInCodeBlock || !isAtBlockBoundary || /[^\r\n\t ]/.test(text)) writeText(text);
        isAtBlockBoundary = false;
      },
      onopentag(name, attributes) {
        closeHandlers.push(openElement(name, attributes) ?? (() => {}));
        isAtBlockBoundary = BLOCK_TAGS.has(name);
      },
      onclosetag(name) {
        closeHandlers.pop()?.();
        isAtBlockBoundary = BLOCK_TAGS.has(name);
        if (isAtBlockBoundary) endLine();
      },
    },
    { recognizeSelfClosing: true },
  ).end(html);

  return {
    text: delimitScripts(body.join("")),
    links,
    quotes: quotes.map(({ messageId, author, preview }) => ({
      messageId,
      author: delimitScripts(author.join("")) || undefined,
      preview: delimitScripts(preview.join("")),
    })),
  };
}

/** Inserts each link's URL after its label, unless `text` already contains the URL. */
function insertLinkUrls(text: string, links: readonly Link[]): string {
  let result = "";
  let offset = 0;
  for (const { label, href } of links.slice(0, MAX_LINKS)) {
    const index = label && !text.includes(href) ? text.indexOf(label, offset) : -1;
    if (index < 0) continue;
    result += `${text.slice(offset, index + label.length)} (${href})`;
    offset = index + label.length;
  }
  return result + text.slice(offset);
}

/** Whether `whole` has all letters and digits of `part`, in order. */
function containsLetters(whole: string, part: string): boolean {
  const normalized = whole.normalize("NFKD");
  let offset = 0;
  for (const [letter] of part.normalize("NFKD").matchAll(/[\p{L}\p{N}]/gu)) {
    offset = normalized.indexOf(letter, offset) + 1;
    if (!offset) return false;
  }
  return true;
}

/**
 * Emoji, line breaks, formatting, links, quotes and forwarded text may be only in `htmlCopy`. With `isCopyRich`, the
 * copy therefore replaces `text`, unless it lacks part of it.
 */
export function parseMessageHtml(text: string, htmlCopy: string, isCopyRich = false): ParsedHtml {
  const parsed = convertToText(escapeTypedText(text, htmlCopy));
  if (!htmlCopy || !isCopyRich) return parsed;
  const copy = convertToText(escapeTypedText(htmlCopy, ""));
  return {
    text: containsLetters(copy.text, parsed.text) ? copy.text : insertLinkUrls(parsed.text, copy.links),
    quotes: parsed.quotes.length ? parsed.quotes : copy.quotes,
  };
}
