// The citation syntaxes that models were trained on, and emit whatever their instructions say.

/** Replaces a marker. `numbers` are cited if they identify sources, and are dropped otherwise. */
export interface VendorMarker {
  /** The marker as the model wrote it. */
  raw: string;
  /** The part of the sentence that the marker contains, such as the name of an entity. */
  label: string;
  numbers: number[];
}

interface Syntax {
  opening: string;
  closing: string;
  /** Matches every prefix of a body that is followed by `closing`. */
  prefixPattern: RegExp;
  /** Returns undefined if `body` is ordinary text. */
  parseBody(body: string): Partial<VendorMarker> | undefined;
  /** Whether `opening` never occurs in ordinary text, so that a marker which the stream's end truncates is dropped. */
  isReserved?: boolean;
}

const MAX_BODY_LENGTH = 1000;

const discardBody = (): Partial<VendorMarker> => ({});

const parseNumberList = (body: string): Partial<VendorMarker> | undefined =>
  /\d/.test(body) ? { numbers: body.match(/\d+/g)?.map(Number) } : undefined;

/** A kind and its arguments, separated by U+E202. A reference such as `turn0search0` is not a source number. */
function parsePrivateUseBody(body: string): Partial<VendorMarker> {
  const [kind = "", ...args] = body.split("\uE202");
  if (kind === "url") return { label: args[0] };
  // The argument is a JSON array of a type, a name and further fields.
  if (kind.endsWith("entity")) return { label: /^\[\s*"[^"]*",\s*"([^"]*)"/.exec(args[0] ?? "")?.[1] };
  return { numbers: args.flatMap((argument) => /^\[?(\d+)\]?$/.exec(argument)?.[1] ?? []).map(Number) };
}

/** In `3†L1-L9` the number is a source's. `4:0†file.pdf` and `turn0search0` index the vendor's own tools. */
function parseLenticularBody(body: string): Partial<VendorMarker> | undefined {
  if (/^\d+†/.test(body)) return { numbers: [Number.parseInt(body, 10)] };
  return /^(\d+:\d+†|turn\d+[a-z]+\d)/.test(body) ? {} : undefined;
}

const SYNTAXES: readonly Syntax[] = [
  // OpenAI
  {
    opening: "\uE200",
    closing: "\uE201",
    prefixPattern: /^[^\uE200\n]*$/,
    parseBody: parsePrivateUseBody,
    isReserved: true,
  },
  { opening: "【", closing: "】", prefixPattern: /^([\dt][^【\n]{0,200})?$/, parseBody: parseLenticularBody },
  {
    opening: ":contentReference[",
    closing: "}",
    prefixPattern: /^\S{0,40}$/,
    parseBody: discardBody,
    isReserved: true,
  },
  // Gemini
  { opening: "[cite_start", closing: "]", prefixPattern: /^$/, parseBody: discardBody },
  { opening: "[cite_end", closing: "]", prefixPattern: /^$/, parseBody: discardBody },
  // Gemini, DeepSeek and Grok, in this order
  ...["[cite:", "[citation:", "[web:"].map((opening) => ({
    opening,
    closing: "]",
    prefixPattern: /^[\d, ]{0,80}$/,
    parseBody: parseNumberList,
  })),
  { opening: "<grok:render", closing: "</grok:render>", prefixPattern: /^/, parseBody: discardBody, isReserved: true },
];

/** The first character of each `opening`, and the private-use delimiters, which are dropped outside a marker too. */
const MARKER_START = /[\uE200-\uE206【:[<]/;
const MARKER_STARTS = new RegExp(MARKER_START, "g");

/** `text` begins with a `MARKER_START`. Returns "incomplete" if the result depends on text that has not arrived. */
function matchMarker(text: string, isFinal: boolean): VendorMarker | "incomplete" | undefined {
  for (const { opening, closing, prefixPattern, parseBody, isReserved } of SYNTAXES) {
    if (!text.startsWith(opening)) {
      if (!isFinal && opening.startsWith(text)) return "incomplete";
      continue;
    }
    const window = text.slice(opening.length, opening.length + MAX_BODY_LENGTH);
    const closingIndex = window.indexOf(closing);
    const body = closingIndex < 0 ? window : window.slice(0, closingIndex);
    if (body.length === MAX_BODY_LENGTH || !prefixPattern.test(body)) continue;
    if (closingIndex < 0 && !isFinal) return "incomplete";
    const fields = closingIndex < 0 ? isReserved && {} : parseBody(body);
    if (!fields) continue;
    const raw = closingIndex < 0 ? text : opening + body + closing;
    return { raw, label: fields.label ?? "", numbers: fields.numbers ?? [] };
  }
  return /^[\uE200-\uE206]/.test(text) ? { raw: text.charAt(0), label: "", numbers: [] } : undefined;
}

/** Splits streamed text into text and markers. No result depends on the chunk boundaries. */
export class VendorMarkerTokenizer {
  #buffer = "";

  /** Whether `push(chunk)` would only return `chunk`. */
  isPlainText(chunk: string): boolean {
    return !this.#buffer && !MARKER_START.test(chunk);
  }

  /** Buffers a suffix that can become a marker, unless `isFinal` is true. */
  push(chunk: string, isFinal = false): (string | VendorMarker)[] {
    const text = this.#buffer + chunk;
    const tokens: (string | VendorMarker)[] = [];
    let offset = 0;
    this.#buffer = "";
    for (const { index } of text.matchAll(MARKER_STARTS)) {
      const marker = index < offset ? undefined : matchMarker(text.slice(index), isFinal);
      if (!marker) continue;
      tokens.push(text.slice(offset, index));
      if (marker === "incomplete") {
        this.#buffer = text.slice(index);
        return tokens;
      }
      tokens.push(marker);
      offset = index + marker.raw.length;
    }
    return [...tokens, text.slice(offset)];
  }
}
