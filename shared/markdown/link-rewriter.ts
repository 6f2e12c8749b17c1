// Rewrites one line of Markdown so that only allowed URLs are links.
import { scanCodeSpans } from "./scanner.ts";
import { breakUrl, decodeUrlCharacters, findUrls, WORD_JOINER } from "./urls.ts";

export type UrlPredicate = (url: string) => boolean;

/**
 * How far renderers agree about a line.
 * - `prose`: it is prose, and they pair its backticks alike.
 * - `ambiguous-prose`: a code span may fail, so a URL in one is also broken with word joiners.
 * - `ambiguous-code`: it may be code, so only word joiners are inserted.
 */
export type LineContext = "prose" | "ambiguous-prose" | "ambiguous-code";

/** `](destination "title")`, with at most one level of parentheses in the destination. */
const DESTINATION =
  /\]\( ?(?:<([^\s<>`|]{1,2048})>|((?:[^\s()<>`|]|\([^\s()<>`|]{0,256}\)){1,2048}))(?: +"[^"`|]{0,256}")? ?\)/g;
/** A line up to the colon of a link reference definition, whose label may have started on an earlier line. */
const DEFINITION_LABEL = /^(?:(?:[\s>*+\d.)-]|\[[ xX]\])*\[)?(?:\\.|[^[\]\\])*\](?=:)/;
const SIMPLE_DEFINITION = /^ {0,3}\[[\w -]+\]: +([^\s<>`|\\]+)(?: +"[\w ,-]*")? *$/;
/** What may follow a bare URL without becoming part of it. */
const URL_BOUNDARY = /^\)?[.,:!?*_~]{0,4}(?:[ \t]|$)/;
/** An `@` before a domain. In an email autolink, the domain needs no dot. */
const ADDRESS_AT_SIGN = /(?<!\u2060)@(?=[\w.-]+>|[\w.-]*\.[\w-]*[a-z])/gi;

/** Whether a bare URL that ends at `index` of `line` ends there in every renderer. */
const isUrlBoundary = (line: string, index: number): boolean => URL_BOUNDARY.test(line.slice(index, index + 7));

/** Decodes each word in which that reveals or changes a URL. */
function decodeUrlWords(text: string): string {
  if (!/[\\&]/.test(text)) return text;
  return text.replace(/[!-~]+/g, (word) => {
    const decoded = decodeUrlCharacters(word);
    return decoded !== word && findUrls(decoded).length ? decoded : word;
  });
}

/** Breaks link syntax and every URL in `text` that `isAllowed` rejects, without a visible change to other text. */
export function breakLinks(text: string, isAllowed: UrlPredicate): string {
  return rewriteUrls(text, "", "ambiguous-code", isAllowed);
}

function formatAsCode(url: string, context: LineContext): string {
  if (context === "ambiguous-code") return breakUrl(url);
  return `\`${context === "prose" ? url : breakUrl(url)}\``;
}

/** Rewrites `source`, which contains no allowed link destination. `nextText` is the start of what follows it. */
function rewriteUrls(source: string, nextText: string, context: LineContext, isAllowed: UrlPredicate): string {
  const text = decodeUrlWords(source);
  const extendedText = text + nextText;
  const breakSyntax = (plainText: string): string =>
    plainText.replaceAll("](", `]${WORD_JOINER}(`).replace(ADDRESS_AT_SIGN, `${WORD_JOINER}@`);
  let output = "";
  let offset = 0;
  for (const { url, index } of findUrls(text)) {
    const end = index + url.length;
    const isAutolink = text[index - 1] === "<" && text[end] === ">" && text[index - 2] !== "\\";
    const isLabel = text[index - 1] === "[" && text[index - 2] !== "\\" && end === text.length && nextText === "](";
    const isDelimited = isUrlBoundary(extendedText, end) || (isLabel && context === "prose");
    const isWebUrl = /^https?:\/\/[^'()]+$/i.test(url);
    const isAddress = /^[^:/]+@[^/]+$/.test(url);
    let replacement = url;
    let margin = 0;
    // The preceding characters can become part of an address, as in `_ada@example.com` or `<1*ada@example.com>`.
    const isExtendedAddress = isAddress && /[\w.+-]$|<[^\s<>]+$/.test(text.slice(Math.max(0, index - 256), index));
    if (!isAllowed(url) || isExtendedAddress) {
      margin = Number(isAutolink && context !== "ambiguous-code");
      replacement = formatAsCode(context === "prose" ? url : breakSyntax(url), context);
    } else if (!isDelimited && !isAutolink) {
      // The following text would extend the URL.
      const canDelimit = isWebUrl && context !== "ambiguous-code" && text[index - 1] !== "\\";
      if (canDelimit) replacement = `<${url}>`;
      else if (!isAddress || /^[\w.@+-]/.test(extendedText.slice(end, end + 1))) {
        replacement = formatAsCode(url, context);
      }
    }
    output += breakSyntax(text.slice(offset, index - margin));
    offset = end + margin;
    if (replacement.startsWith("`")) {
      // An adjacent backtick or backslash would change the delimiters of the new code span.
      if (/[`\\]/.test(text.charAt(index - margin - 1))) replacement = WORD_JOINER + replacement;
      if (extendedText[offset] === "`") replacement += WORD_JOINER;
    }
    // The start of a broken URL must not complete an address that precedes it.
    if (replacement.includes(WORD_JOINER) && /[\w.-]/.test(text.charAt(index - 1))) output += WORD_JOINER;
    output += replacement;
  }
  return output + breakSyntax(text.slice(offset));
}

/** Rewrites `text`, which lies between code spans. */
function rewriteProse(text: string, nextText: string, context: LineContext, isAllowed: UrlPredicate): string {
  const extendedText = text + nextText;
  let output = "";
  let offset = 0;
  for (const { 0: match, 1: bracketed, 2: plain, index } of text.matchAll(DESTINATION)) {
    const url = decodeUrlCharacters(bracketed ?? plain ?? "");
    const isLink = isAllowed(url) && !url.includes("](");
    // The `](` of any other link is broken, together with its URL.
    if (!isLink && context === "ambiguous-code") continue;
    output += rewriteUrls(text.slice(offset, index), isLink ? "](" : "]", context, isAllowed);
    offset = index + match.length;
    // If the label turns out to be invalid, the destination is a bare URL, which the space then ends.
    if (isLink) output += `](${url}${isUrlBoundary(extendedText, offset - 1) ? "" : " "})`;
    else output += `] (${formatAsCode(context === "prose" ? url : url.replaceAll("](", "] ("), context)})`;
  }
  return output + rewriteUrls(text.slice(offset), nextText, context, isAllowed);
}

/** Returns the index of the first backtick in `line` that renderers can pair differently, or -1. */
export function findAmbiguousBacktick(line: string): number {
  if (!line.includes("`")) return -1;
  // In a table, `|` ends the cell even inside backticks.
  const span = scanCodeSpans(line).spans.find(({ start, end }) => !end || line.slice(start, end).includes("|"));
  return span?.start ?? -1;
}

/** Returns `line` with each URL that `isAllowed` rejects as code. The words before the first URL or link are unchanged. */
export function rewriteLinks(source: string, context: LineContext, isAllowed: UrlPredicate): string {
  const definedUrl = SIMPLE_DEFINITION.exec(source)?.[1];
  if (definedUrl && isAllowed(definedUrl)) return source;
  const line = source.replace(DEFINITION_LABEL, `$&${WORD_JOINER}`);
  if (context === "ambiguous-code") return rewriteProse(line, "", context, isAllowed);

  const ambiguousIndex = findAmbiguousBacktick(line);
  let output = "";
  let offset = 0;
  const appendProse = (end: number): void => {
    const isBeforeAmbiguity = ambiguousIndex < 0 || end <= ambiguousIndex;
    const proseContext = isBeforeAmbiguity ? context : "ambiguous-prose";
    const prose = rewriteProse(line.slice(offset, end), line.charAt(end), proseContext, isAllowed);
    output += offset && prose.startsWith("`") ? WORD_JOINER + prose : prose;
  };
  for (const { start, end = line.length } of scanCodeSpans(line).spans) {
    appendProse(start);
    const code = line.slice(start, end);
    const isCertain = context === "prose" && (ambiguousIndex < 0 || start < ambiguousIndex);
    output += isCertain ? code : rewriteProse(code, line.charAt(end), "ambiguous-code", isAllowed);
    offset = end;
  }
  appendProse(line.length);
  return output;
}
