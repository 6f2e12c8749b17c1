// Splits a tool result into passages, one for each web page that it cites.
import type { ResultPart } from "../agent/tools.ts";
import { isJsonObject, type JsonObject, parseJson } from "../lib/json.ts";
import { truncateText } from "../lib/text.ts";
import { findTextKey, getText } from "./json.ts";

export type Passage = Extract<ResultPart, { type: "text" }>;

const URL_KEYS = ["contentUrl", "webUrl", "webLink", "html_url", "web_url", "permalink", "link", "url", "uri"];
const TITLE_KEYS = ["title", "subject", "name", "displayName"];
const BODY_KEYS = ["content", "text", "codeSnippet", "snippet", "bodyPreview", "summary", "description"];
/** The members in which search APIs such as Microsoft Graph's nest the URL of a hit. */
const HIT_RESOURCE_KEYS = ["resource", "metadata", "source"];
/** Members that hold a result's records without saying anything about them. */
const WRAPPER_KEYS = new Set(["results", "result", "value", "data", "items", "hits", "hitsContainers"]);
const MAX_DEPTH = 6;
const MAX_PASSAGES = 500;
/** These bound the CPU time for one result. The model reads only the start of a longer one. */
const MAX_VISITS = 20_000;
const MAX_MINIFIED_LENGTH = 1_000_000;

export function isWebUrl(value: unknown): value is string {
  if (typeof value !== "string" || value.length > 2048 || !/^https?:\/\/\S+$/i.test(value)) return false;
  const url = URL.parse(value);
  return url !== null && !url.username && !url.password;
}

export const createPassage = (text: string): Passage => ({ type: "text", text });

/** A citation shows its snippet as plain text, so Markdown syntax is removed. */
const createSnippet = (text: string): string =>
  truncateText(text, 500)
    .replace(/!?\[([^[\]]*)\]\([^()]*\)/g, "$1")
    .replace(/^ {0,3}(```.*|#{1,6} |> ?)|`|\*\*/gm, "")
    .trim();

export function createCitedPassage(text: string, url: unknown, title = "", snippet = text): Passage {
  if (!isWebUrl(url)) return createPassage(text);
  const fallbackTitle = url.replace(/^https?:\/\/|[?#].*/gi, "");
  return {
    type: "text",
    text,
    source: { url, title: truncateText(title.trim(), 400) || fallbackTitle, snippet: createSnippet(snippet) },
  };
}

const findUrlKey = (record: JsonObject): string | undefined => URL_KEYS.find((key) => isWebUrl(record[key]));

function createRecordPassage(record: JsonObject, urlKey: string): Passage {
  const { [urlKey]: url, ...rest } = record;
  const takeText = (keys: readonly string[]): string => {
    const key = findTextKey(rest, keys);
    if (!key) return "";
    const text = String(rest[key]);
    delete rest[key];
    return text;
  };
  const title = takeText(TITLE_KEYS);
  const body = takeText(BODY_KEYS);
  // Microsoft Learn's code samples have no title, and a description made of labeled lines.
  const description = (getText(rest, "description") ?? "")
    .replace(/^(package|language):.*$|^description: */gim, "")
    .trim();
  const sampleDescription = "codeSnippet" in record ? description : "";
  if (sampleDescription) rest.description = sampleDescription;
  const fields = Object.entries(rest).filter(([key]) => !/^@odata\./.test(key));
  // A long title and the other fields, such as ids, precede the body so that they survive truncation.
  const lines = [title.length > 80 && title, fields.length > 0 && JSON.stringify(Object.fromEntries(fields)), body];
  return createCitedPassage(
    lines.filter(Boolean).join("\n"),
    url,
    title || sampleDescription.split("\n")[0],
    sampleDescription || body,
  );
}

const containsRecords = (record: JsonObject): boolean =>
  [record.results, record.value].some((list) => Array.isArray(list) && isJsonObject(list[0]) && findUrlKey(list[0]));

/** Merges `hit` with the nested resource that has its URL, unless their keys collide. */
function mergeSearchHit(hit: JsonObject): JsonObject {
  const resourceKey = findUrlKey(hit)
    ? undefined
    : HIT_RESOURCE_KEYS.find((key) => isJsonObject(hit[key]) && findUrlKey(hit[key]));
  if (!resourceKey) return hit;
  const { [resourceKey]: resource, ...hitFields } = hit;
  return isJsonObject(resource) && !Object.keys(resource).some((key) => key in hitFields)
    ? { ...hitFields, ...resource }
    : hit;
}

/** A URL nested in such a record, such as its author's profile, is not the record's source. */
const isRecordWithoutUrl = (record: JsonObject): boolean =>
  findTextKey(record, ["title", "subject"]) !== undefined &&
  !HIT_RESOURCE_KEYS.some((key) => key in record) &&
  !Object.values(record).some(Array.isArray);

/** The position of an extracted record in its document. It is serialized as the record's URL. */
class RecordReference {
  readonly #url: unknown;

  constructor(url: unknown) {
    this.#url = url;
  }

  toJSON(): unknown {
    return this.#url;
  }
}

/** Removes `RecordReference` instances from `value`, and each container that they leave empty. */
function removeReferences(value: unknown, depth = 0): unknown {
  if (value instanceof RecordReference) return undefined;
  if (depth > MAX_DEPTH || !(Array.isArray(value) || isJsonObject(value))) return value;
  const entries = Object.entries(value).map(([key, child]) => [key, removeReferences(child, depth + 1)]);
  const remainingEntries = entries.filter(([, child]) => child !== undefined);
  if (entries.length && !remainingEntries.length) return undefined;
  return Array.isArray(value) ? remainingEntries.map(([, child]) => child) : Object.fromEntries(remainingEntries);
}

/**
 * Returns a passage for each record with a web URL, then one for the remainder; undefined if there is no such record.
 * If the records are grouped, or listed under a meaningful key, the remainder has each one's URL in its position.
 */
export function extractJsonPassages(document: unknown): Passage[] | undefined {
  const passages: Passage[] = [];
  const parents = new Set<unknown>();
  let hasMeaningfulKey = false;
  let visitCount = 0;

  /** Moves records from `value` to `passages`, and returns `value` with references in their place. */
  function extractRecords(value: unknown, parent: unknown, depth: number): unknown {
    if (typeof value !== "object" || depth > MAX_DEPTH || passages.length >= MAX_PASSAGES || visitCount++ > MAX_VISITS)
      return value;
    if (Array.isArray(value)) return value.map((item) => extractRecords(item, value, depth + 1));
    if (!isJsonObject(value)) return value;
    const record = mergeSearchHit(value);
    const urlKey = findUrlKey(record);
    if (urlKey && !containsRecords(record)) {
      passages.push(createRecordPassage(record, urlKey));
      parents.add(parent);
      return new RecordReference(record[urlKey]);
    }
    if (depth > 0 && isRecordWithoutUrl(value)) return value;
    const entries = Object.entries(value).map(([key, child]) => {
      const passageCount = passages.length;
      const extracted = extractRecords(child, value, depth + 1);
      hasMeaningfulKey ||= passages.length > passageCount && !WRAPPER_KEYS.has(key);
      return [key, extracted];
    });
    return Object.fromEntries(entries);
  }

  const outline = extractRecords(document, undefined, 0);
  if (!passages.length) return undefined;
  const isGrouped = hasMeaningfulKey || parents.size > 1 || (passages.length > 1 && ![...parents].some(Array.isArray));
  const remainder = isGrouped ? outline : removeReferences(outline);
  return remainder === undefined ? passages : [...passages, createPassage(JSON.stringify(remainder))];
}

/** Rewrites the matches of `pattern` outside string literals. A regex that matches a whole literal overflows the stack. */
function replaceOutsideStrings(json: string, pattern: RegExp, rewrite: (token: string) => string): string {
  let isInString = false;
  return json.replace(new RegExp(`\\\\["\\\\]|"|${pattern.source}`, "g"), (token) => {
    if (token === '"') isInString = !isInString;
    return isInString || token === '"' ? token : rewrite(token);
  });
}

const LONG_INTEGER = /(?<![\d.eE+-])-?\d{16,400}(?![\d.eE])/;

const minifyJson = (json: string): string =>
  json.length > MAX_MINIFIED_LENGTH ? json : replaceOutsideStrings(json, /\s+/, () => "");

/** Parses a JSON object or array. Integers of 16 or more digits become strings, so that ids are not rounded. */
function parseDocument(text: string): unknown {
  const value = /^\s*[[{]/.test(text) ? parseJson(text) : undefined;
  if (value === undefined || !LONG_INTEGER.test(text)) return value;
  return JSON.parse(replaceOutsideStrings(text, LONG_INTEGER, (digits) => `"${digits}"`));
}

/** Parses search hits in the format of Tavily and Exa: a `Title:` line, a `URL:` line and a body. */
function extractLabeledPassages(text: string): Passage[] | undefined {
  if (!/^URL: *https?:/m.test(text)) return undefined;
  const blocks = text.split(/^(?=Title:)/m);
  const passages = blocks.slice(0, MAX_PASSAGES).map((block) => {
    const [titleLine, title] = /^Title:(.*)/.exec(block) ?? [];
    const [urlLine = "", url] = /^URL: *(\S+)/m.exec(block) ?? [];
    if (!titleLine || !isWebUrl(url)) return createPassage(block.trim());
    const body = block
      .slice(titleLine.length)
      .replace(urlLine, "")
      .trim()
      .replace(/\n---$/, "")
      .trim();
    const snippet = /^(?:Content|Highlights|Text):(.*)/ms.exec(body)?.[1] ?? body;
    return createCitedPassage(body, url, title?.trim() === "N/A" ? "" : title, snippet.trim());
  });
  return [...passages, createPassage(blocks.slice(MAX_PASSAGES).join(""))].filter(({ text, source }) => text || source);
}

/** Returns the passages of one text block. `fetchedUrl` is the URL argument of the call, if it has one. */
export function extractTextPassages(text: string, fetchedUrl?: string): Passage[] {
  const document = parseDocument(text);
  if (document !== undefined)
    return extractJsonPassages(document) ?? [createCitedPassage(minifyJson(text), fetchedUrl, "", "")];
  if (!fetchedUrl) return extractLabeledPassages(text) ?? [createPassage(text)];
  const heading = /^#{1,3} +(.+)/m.exec(truncateText(text, 20_000));
  return [
    createCitedPassage(
      text,
      fetchedUrl,
      heading?.[1],
      text.slice(heading ? heading.index + heading[0].length : 0).trim(),
    ),
  ];
}
