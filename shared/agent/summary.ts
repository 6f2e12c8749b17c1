// Merges any number of exchanges into a summary, with as many model calls as their size and the content filter require.
import type { Exchange } from "../domain/messages.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import { log } from "../lib/log.ts";
import { truncateWithMarker } from "./budget.ts";
import { ModelError } from "./model.ts";

const MAX_BATCH_CHARACTERS = 60_000;
const BATCH_CONCURRENCY = 4;
/** Bounds the cost of a rebuild. Answers are most of a history's text, and their start says what they were about. */
const MAX_REBUILT_ANSWER_CHARACTERS = 1500;
/** More than one summarization of a history that is up to date receives. */
const MIN_REBUILD_EXCHANGES = 50;

/** One model call. Resolves to undefined if the content filter rejects it. */
export type GenerateSummary = (summary: string, exchanges: readonly Exchange[]) => Promise<string | undefined>;

function splitIntoBatches(exchanges: readonly Exchange[]): Exchange[][] {
  const maxAnswerLength = exchanges.length < MIN_REBUILD_EXCHANGES ? Infinity : MAX_REBUILT_ANSWER_CHARACTERS;
  const batches: Exchange[][] = [];
  let batchLength = Infinity;
  for (const exchange of exchanges) {
    const assistant = truncateWithMarker(exchange.assistant, maxAnswerLength);
    const length = exchange.user.length + assistant.length;
    if (batchLength + length > MAX_BATCH_CHARACTERS) {
      batches.push([]);
      batchLength = 0;
    }
    batches.at(-1)?.push({ ...exchange, assistant });
    batchLength += length;
  }
  return batches;
}

/** Returns `summary` merged with `exchanges`. It omits only an exchange that the content filter rejects on its own. */
export async function mergeSummary(
  generateSummary: GenerateSummary,
  summary: string,
  exchanges: readonly Exchange[],
): Promise<string> {
  const generate: GenerateSummary = async (...args) => {
    const text = await generateSummary(...args);
    if (text === "") throw new ModelError("rejected", "the model returned an empty summary");
    return text;
  };

  /** Bisects `batch`, which the content filter has rejected, and returns the summaries of the parts that it accepts. */
  async function summarizeHalves(batch: readonly Exchange[]): Promise<string[]> {
    const middle = Math.ceil(batch.length / 2);
    return [...(await summarizeBatch(batch.slice(0, middle))), ...(await summarizeBatch(batch.slice(middle)))];
  }

  async function summarizeBatch(batch: readonly Exchange[]): Promise<string[]> {
    if (!batch.length) return [];
    const text = await generate("", batch);
    if (text !== undefined) return [text];
    if (batch.length > 1) return summarizeHalves(batch);
    log.warn("summary.filtered");
    return [];
  }

  const batches = splitIntoBatches(exchanges);
  const isSingleBatch = batches.length === 1;
  const merged = isSingleBatch ? await generate(summary, batches.flat()) : undefined;
  if (merged !== undefined) return merged;
  const parts = await mapConcurrently(batches, BATCH_CONCURRENCY, isSingleBatch ? summarizeHalves : summarizeBatch);
  const summaries = [summary, ...parts.flat()].filter(Boolean);
  const concatenated = summaries.join("\n\n");
  return summaries.length > 1 ? ((await generate(concatenated, [])) ?? concatenated) : concatenated;
}
