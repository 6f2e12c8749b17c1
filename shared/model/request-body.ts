// Serializes request parameters in place of the SDK, whose `JSON.stringify` call would keep lone surrogates and would
// copy every image and PDF several times.
import { randomUUID } from "node:crypto";
import type { ContentPart } from "../domain/messages.ts";

type MediaPart = Exclude<ContentPart, { type: "text" }>;

const CHUNK_LENGTH = 256 * 1024;
const PLACEHOLDER = randomUUID();

/** The media that the current `serializeParams` call has visited, in order. */
const visitedMedia: MediaPart[] = [];

/** Returns a value that `serializeParams` writes as the data URL of `media`. It is not a string until then. */
export function createDataUrl(media: MediaPart): string {
  function toJSON(): string {
    visitedMedia.push(media);
    return `data:${media.type === "pdf" ? "application/pdf" : media.mediaType};base64,${PLACEHOLDER}`;
  }
  return { toJSON } as unknown as string;
}

/** Slices share the memory of `base64`. They are escaped because a tool's "base64" can contain any character. */
function splitBase64({ base64 }: MediaPart): string[] {
  return Array.from({ length: Math.ceil(base64.length / CHUNK_LENGTH) }, (_, index) => {
    const chunk = base64.slice(index * CHUNK_LENGTH, (index + 1) * CHUNK_LENGTH);
    return /[^\w+/=]/.test(chunk) ? JSON.stringify(chunk).slice(1, -1) : chunk;
  });
}

/** Services reject a request that contains a lone surrogate, which a tool produces by truncating inside an emoji. */
function replaceLoneSurrogates(json: string): string {
  if (!json.includes("\\ud")) return json;
  // `JSON.stringify` escapes only lone surrogates. Matching `\\` first skips text that spells out such an escape.
  return json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (match) => (match.length === 2 ? match : "\uFFFD"));
}

/** Returns the JSON text of `params` in chunks. There is exactly one chunk if `params` contains no media. */
export function serializeParams(params: object): string[] {
  visitedMedia.length = 0;
  const json = replaceLoneSurrogates(JSON.stringify(params));
  const media = visitedMedia.splice(0);
  if (!media.length) return [json];
  return json
    .split(PLACEHOLDER)
    .flatMap((text, index) => [text, ...media.slice(index, index + 1).flatMap(splitBase64)]);
}
