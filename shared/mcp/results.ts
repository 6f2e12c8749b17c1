// Converts the result of `tools/call` into the parts that the model reads, without duplicate content.
import { isDeepStrictEqual } from "node:util";
import type { ResultPart, ToolResult } from "../agent/tools.ts";
import { isJsonObject, type JsonObject, parseJson, parseJsonLossless } from "../lib/json.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { getText } from "./json.ts";
import {
  createCitedPassage,
  createPassage,
  extractJsonPassages,
  extractTextPassages,
  isWebUrl,
  type Passage,
} from "./sources.ts";

const MAX_BLOCKS = 500;
const MAX_IMAGES = 4;
const MAX_IMAGE_BASE64_LENGTH = 4_000_000;
/** A shorter value is cheap to repeat, and may depend on its key for its meaning. */
const MIN_REPEATED_LENGTH = 200;

const createOmissionMarker = (kind: string, type: unknown): Passage =>
  createPassage(`[${kind} left out${typeof type === "string" ? `: ${truncateWithEllipsis(type, 60)}` : ""}]`);

function convertImage(base64: unknown, mediaType: unknown): ResultPart {
  const type = String(mediaType).toLowerCase().replace("image/jpg", "image/jpeg");
  if (!/^image\/(png|jpeg|gif|webp)$/.test(type) || typeof base64 !== "string")
    return createOmissionMarker("image", mediaType);
  if (base64.length > MAX_IMAGE_BASE64_LENGTH) return createOmissionMarker("image", "too large");
  const data = base64.replace(/\s/g, "");
  return data && !/[^A-Za-z0-9+/=]/.test(data)
    ? { type: "image", mediaType: type, base64: data }
    : createOmissionMarker("image", "damaged");
}

function convertResource({ uri, mimeType, text, blob }: JsonObject): ResultPart {
  const type = String(mimeType);
  if (type.startsWith("image/") && blob !== undefined) return convertImage(blob, type);
  const isText = /^text\/|[/+](json|xml)\b/.test(type) && typeof blob === "string";
  const body = isText ? Buffer.from(blob, "base64").toString() : text;
  if (typeof body !== "string") return createCitedPassage(createOmissionMarker("file", mimeType).text, uri, "", "");
  return isWebUrl(uri) || typeof uri !== "string"
    ? createCitedPassage(body, uri)
    : createPassage(`${truncateWithEllipsis(uri, 300)}\n${body}`);
}

function convertLink(block: JsonObject): Passage {
  const title = getText(block, "title", "name");
  const description = getText(block, "description") ?? "";
  if (isWebUrl(block.uri)) return createCitedPassage(description, block.uri, title);
  return createPassage([title, getText(block, "uri"), description].filter(Boolean).join(" | "));
}

function convertBlock(block: unknown, fetchedUrl?: string): ResultPart[] {
  if (!isJsonObject(block)) return [];
  switch (block.type) {
    case "text":
      return typeof block.text === "string" && block.text ? extractTextPassages(block.text, fetchedUrl) : [];
    case "image":
      return [convertImage(block.data, block.mimeType)];
    case "resource_link":
      return [convertLink(block)];
    case "resource":
      return isJsonObject(block.resource) ? [convertResource(block.resource)] : [];
    default:
      return [createOmissionMarker("content", block.mimeType ?? block.type)];
  }
}

const getBlockText = (block: unknown): string | undefined =>
  isJsonObject(block) && block.type === "text" ? getText(block, "text") : undefined;

/** Removes the members whose value is one of `texts`, such as a file's content. Returns undefined if none remains. */
function omitRepeatedMembers(structuredContent: unknown, texts: readonly string[]): unknown {
  if (!isJsonObject(structuredContent)) return structuredContent;
  const entries = Object.entries(structuredContent);
  const remainingEntries = entries.filter(
    ([, value]) => typeof value !== "string" || value.length < MIN_REPEATED_LENGTH || !texts.includes(value),
  );
  return entries.length && !remainingEntries.length ? undefined : Object.fromEntries(remainingEntries);
}

/** Omits `structuredContent` if the text is a copy of it. Prose is no copy, since it may lack keys or values. */
function mergeContent(blocks: unknown[], structuredContent: unknown, fetchedUrl?: string): ResultPart[] {
  const convertBlocks = (selectedBlocks: unknown[]): ResultPart[] =>
    selectedBlocks.flatMap((block) => convertBlock(block, fetchedUrl));
  if (structuredContent == null) return convertBlocks(blocks);
  const texts = blocks.map(getBlockText).filter((text) => text !== undefined);
  // Python servers wrap what is not an object in `result`, and send a list as one block for each item.
  const unwrapped =
    isJsonObject(structuredContent) && Object.keys(structuredContent).join() === "result"
      ? structuredContent.result
      : structuredContent;
  const isCopy = (value: unknown): boolean =>
    isDeepStrictEqual(value, structuredContent) || isDeepStrictEqual(value, unwrapped);
  const containsCopy = (parse: typeof parseJson): boolean => {
    const values = texts.map((text) => parse(text) ?? text);
    return [values, texts, ...values, ...texts].some(isCopy);
  };
  // A server may round the long numbers in `structuredContent`, and keep their digits in the text.
  if (texts.length && [parseJson, parseJsonLossless].some(containsCopy)) return convertBlocks(blocks);

  const remainder = omitRepeatedMembers(structuredContent, texts);
  if (remainder === undefined) return convertBlocks(blocks);
  const passages = extractJsonPassages(remainder);
  return [
    ...convertBlocks(blocks),
    ...(passages ?? [createCitedPassage(JSON.stringify(remainder), fetchedUrl, "", "")]),
  ];
}

/** Pass `args` for a read only. Its `url` or `uri` is then cited as the page that was fetched. */
export function convertResult(result: JsonObject, args: JsonObject = {}): ToolResult {
  if (result.resultType === "input_required") {
    return {
      status: "error",
      parts: [createPassage("The tool wants to ask the user for more, which this client cannot do.")],
    };
  }
  const status = result.isError === true ? "error" : "ok";
  const blocks = Array.isArray(result.content) ? result.content : [];
  const fetchedUrl = status === "ok" && blocks.length <= 1 ? [args.url, args.uri].find(isWebUrl) : undefined;
  let imageCount = 0;
  const parts = mergeContent(blocks.slice(0, MAX_BLOCKS), result.structuredContent, fetchedUrl).map((part) =>
    part.type === "image" && ++imageCount > MAX_IMAGES ? createOmissionMarker("image", "too many") : part,
  );
  if (blocks.length > MAX_BLOCKS) parts.push(createPassage(`[cut: ${blocks.length - MAX_BLOCKS} more blocks]`));
  return { status, parts };
}
