// The `PromptShield` port, on Prompt Shields in Azure AI Content Safety.
import * as z from "zod";
import type { PromptShield } from "../agent/shield.ts";
import type { Credentials } from "../domain/credentials.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import { AppError } from "../lib/errors.ts";
import { HttpError, type HttpResponse, parseRetryAfterMs, sendRequest } from "../lib/http.ts";
import { retry } from "../lib/retry.ts";
import { truncateText } from "../lib/text.ts";
import { SECOND } from "../lib/time.ts";
import { withSpan } from "../lib/tracing.ts";
import type { Settings } from "../settings.ts";

class ShieldError extends AppError<"unavailable" | "rejected"> {
  retryAfterMs?: number;
}

const SCOPE = "https://cognitiveservices.azure.com/.default";
/** The service's limit for a prompt, and for all documents of one request together. */
const MAX_CHUNK_LENGTH = 10_000;
/** Any substring of up to this length is entirely inside some chunk. */
export const CHUNK_OVERLAP_LENGTH = 1000;
const REQUEST_CONCURRENCY = 6;
const REQUEST_TIMEOUT_MS = 4 * SECOND;
const RETRY_OPTIONS = {
  isRetryable: (error: unknown): boolean => error instanceof ShieldError,
  maxAttempts: 3,
  initialDelayMs: 200,
  maxDelayMs: SECOND,
  maxRetryAfterMs: 3 * SECOND,
};

const analysisSchema = z.object({ attackDetected: z.boolean() });

const INPUT_KINDS = {
  prompt: {
    buildBody: (chunk: string): object => ({ userPrompt: chunk, documents: [] }),
    responseSchema: z.object({ userPromptAnalysis: analysisSchema }).transform((body) => body.userPromptAnalysis),
  },
  document: {
    buildBody: (chunk: string): object => ({ userPrompt: "", documents: [chunk] }),
    responseSchema: z
      .object({ documentsAnalysis: z.tuple([analysisSchema]) })
      .transform((body) => body.documentsAnalysis[0]),
  },
};

type InputKind = keyof typeof INPUT_KINDS;

/** Yields overlapping chunks that split no surrogate pair. Blank chunks, which the service rejects, are skipped. */
export function* splitIntoChunks(text: string): Generator<string> {
  for (let remaining = text; ;) {
    const chunk = truncateText(remaining, MAX_CHUNK_LENGTH);
    if (chunk.trim()) yield chunk;
    if (chunk.length === remaining.length) return;
    remaining = remaining.slice(truncateText(chunk, chunk.length - CHUNK_OVERLAP_LENGTH).length);
  }
}

/** Returns undefined if CONTENT_SAFETY_ENDPOINT is not set. */
export function createShield(settings: Settings, credentials: Credentials): PromptShield | undefined {
  const { CONTENT_SAFETY_ENDPOINT: endpoint, CONTENT_SAFETY_API_KEY: key } = settings;
  if (!endpoint) return undefined;
  const url = new URL(`${endpoint}/contentsafety/text:shieldPrompt?api-version=2024-09-01`);

  async function postWithRetry(json: object, signal: AbortSignal): Promise<HttpResponse> {
    const headers: Record<string, string> = key
      ? { "ocp-apim-subscription-key": key }
      : { authorization: `Bearer ${await credentials.getAppToken(SCOPE)}` };
    async function postOnce(): Promise<HttpResponse> {
      const response = await sendRequest(url, { headers, json, signal, timeoutMs: REQUEST_TIMEOUT_MS }).catch(
        (cause) => {
          if (!(cause instanceof HttpError)) throw cause;
          throw new ShieldError("unavailable", "Prompt Shields did not respond", { cause });
        },
      );
      const { status } = response;
      if (status !== 408 && status !== 429 && status < 500) return response;
      const error = new ShieldError("unavailable", `Prompt Shields returned status ${status}`);
      error.retryAfterMs = parseRetryAfterMs(response.headers);
      throw error;
    }
    return retry(postOnce, { ...RETRY_OPTIONS, signal });
  }

  async function analyzeChunk(kind: InputKind, chunk: string, signal: AbortSignal): Promise<boolean> {
    const response = await postWithRetry(INPUT_KINDS[kind].buildBody(chunk), signal);
    const analysis = INPUT_KINDS[kind].responseSchema.safeParse(response.json()).data;
    if (response.ok && analysis) return analysis.attackDetected;
    throw new ShieldError(
      "rejected",
      `Prompt Shields returned no analysis (${response.status}). Check CONTENT_SAFETY_ENDPOINT, and CONTENT_SAFETY_API_KEY or that the app's identity has the Cognitive Services User role`,
    );
  }

  /** A detection in one chunk overrides an error in another, so that failing open cannot admit a detected attack. */
  function detectAttack(kind: InputKind, text: string, signal: AbortSignal): Promise<boolean> {
    return withSpan(`shield ${kind}`, { "shield.characters": text.length }, async (span) => {
      // The requests of several texts would exceed the listener limit of `signal`.
      const childSignal = AbortSignal.any([signal]);
      const errors: unknown[] = [];
      let isFlagged = false;
      await mapConcurrently(splitIntoChunks(text), REQUEST_CONCURRENCY, async (chunk) => {
        if (isFlagged || errors.length) return;
        try {
          if (await analyzeChunk(kind, chunk, childSignal)) isFlagged = true;
        } catch (error) {
          errors.push(error);
        }
      });
      if (errors.length && !isFlagged) throw errors[0];
      span.setAttribute("shield.flagged", isFlagged);
      return isFlagged;
    });
  }

  return {
    detectPromptAttack: (text, signal) => detectAttack("prompt", text, signal),
    detectDocumentAttack: (text, signal) => detectAttack("document", text, signal),
  };
}
