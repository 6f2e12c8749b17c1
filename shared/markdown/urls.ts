// Finds the text that a renderer can turn into a link without any link syntax: URLs and email addresses.

export const WORD_JOINER = "\u2060";

const SCHEME_START = String.raw`(?<![a-z])[a-z]{0,16}:\/\/|(?:https?|ftp):\/\/|\/\/(?=[\w-]{1,63}\.\w)|www\.(?=\S)`;
/** Without a scheme, a host can carry data only in a subdomain or a path. `Node.js/Express` is no host. */
const HOST_START = String.raw`(?<![\w.@-])(?:[\w-]+\.(?!js\/)[a-z]{2,24}(?::\d+)?[/?#]\w|(?:[\w-]+\.){2,}[a-z]{2,24}(?![\w@-]))`;
const EMAIL_ADDRESS = String.raw`(?:mailto:|xmpp:|(?<![\w.+-]))[\w.+-]+@(?:[\w-]+\.)+[\w-]*[a-z]`;
const URL_START = new RegExp(`(${EMAIL_ADDRESS})|${SCHEME_START}|${HOST_START}`, "gi");
/** A bracket, or what ends a URL: whitespace, a delimiter, a citation marker or non-ASCII punctuation. */
const URL_DELIMITER = /\[\d+\]|[()[\]\s<>"`|\\]|[^\P{P}!-~]/gu;
const TRAILING_PUNCTUATION = ".,:;!?*_~'";

const ENCODED_CHARACTER = /\\([^\w\s]|_)|&#(\d{1,8});|&#x([\da-f]{1,8});|&([a-z]{2,9});/gi;
const NAMED_ENTITIES = new Map(
  Object.entries({ amp: "&", colon: ":", sol: "/", period: ".", commat: "@", quest: "?", equals: "=", num: "#" }),
);

export interface UrlMatch {
  url: string;
  index: number;
}

function findUrlEnd(text: string, start: number): number {
  let depth = 0;
  let end = text.length;
  URL_DELIMITER.lastIndex = start;
  for (let match = URL_DELIMITER.exec(text); match; match = URL_DELIMITER.exec(text)) {
    const [delimiter] = match;
    if (delimiter === "(" || delimiter === "[") depth++;
    else if ((delimiter !== ")" && delimiter !== "]") || depth-- === 0) {
      end = match.index;
      break;
    }
  }
  while (end > start && TRAILING_PUNCTUATION.includes(text.charAt(end - 1))) end--;
  return end;
}

/** Returns the URLs and email addresses in `text`, without the punctuation that follows them. Linear in its length. */
export function findUrls(text: string): UrlMatch[] {
  const matches: UrlMatch[] = [];
  URL_START.lastIndex = 0;
  for (let match = URL_START.exec(text); match; match = URL_START.exec(text)) {
    const { index, 0: start, 1: address } = match;
    // Only an address with a scheme has a query or a resource.
    const end = address && !address.includes(":") ? index + start.length : findUrlEnd(text, index + start.length);
    // An underscore before an address or a host is emphasis.
    const urlStart = index + start.search(/[^_]/);
    matches.push({ url: text.slice(urlStart, end), index: urlStart });
    URL_START.lastIndex = end;
  }
  return matches;
}

/** Decodes the backslash escapes and character references in `text` that stand for a character of a URL. */
export function decodeUrlCharacters(text: string): string {
  return text.replace(ENCODED_CHARACTER, (match, escaped, decimal, hexadecimal, name, index: number) => {
    const code = decimal ? Number(decimal) : Number.parseInt(hexadecimal, 16);
    const character = escaped ?? (name ? NAMED_ENTITIES.get(name) : code < 128 && String.fromCharCode(code));
    // A decoded colon must not complete a link definition, and a decoded ampersand must not start another reference.
    if (character === ":" && text[index - 1] === "]") return match;
    const startsReference = character === "&" && /^#?\w+;/.test(text.slice(index + match.length).slice(0, 16));
    return character && !startsReference && /[\w:/.@?=&#%+~-]/.test(character) ? character : match;
  });
}

/** Inserts invisible word joiners, after which no renderer recognizes `url` or a part of it. */
export const breakUrl = (url: string): string => url.replace(/(?=[.@])|(?<=[:/])(?=\/)|(?<=@)/g, WORD_JOINER);
