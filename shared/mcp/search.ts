// Ranks tools by BM25F. Search libraries index one collection, but each user has a different set of servers, so each
// toolset has one shared index, and a search combines the indexes of the user's toolsets.

import { createCache } from "../lib/cache.ts";
import { isJsonObject } from "../lib/json.ts";
import { truncateText } from "../lib/text.ts";
import { splitWords } from "./names.ts";
import { findPhrases, getRelatedTerms, normalizeTerm } from "./thesaurus.ts";
import type { ToolDefinition, Toolset } from "./toolset.ts";

const MAX_INDEX_CACHE_BYTES = 32_000_000;
/** The approximate heap size of a string and its entry in a `Map` or an array. */
const ENTRY_BYTES = 80;
const MAX_QUERY_LENGTH = 1000;
const MAX_QUERY_TERMS = 32;
/** A long description states the tool's purpose at its start. */
const MAX_FIELD_WORDS = 120;
const RELATED_TERM_WEIGHT = 0.6;
const TOPICS_PER_SERVER = 6;
/** Words that occur in the tool names of most servers, and so are not topics. */
const GENERIC_WORD = /^(get|list|create|update|delete|add|remove|set|read|find|id|graph|\d+)$/;
const BM25_K1 = 1.2;
const BM25_B = 0.7;

const FIELDS: readonly { weight: number; getFieldText(tool: ToolDefinition): string }[] = [
  {
    weight: 2,
    getFieldText: ({ id, title, originalName }) =>
      title === splitWords(originalName).join(" ") ? id : `${id} ${title}`,
  },
  { weight: 1, getFieldText: ({ description }) => description },
  {
    weight: 0.3,
    getFieldText: ({ parameters: { properties } }) =>
      isJsonObject(properties) ? Object.keys(properties).join(" ") : "",
  },
];

interface Match {
  name: string;
  score: number;
}

interface SearchIndex {
  names: string[];
  /** The offset of each term in `postings`. */
  offsets: Map<string, number>;
  /** For each term, the number of tools that contain it, followed by each one's index in `names` and term score. */
  postings: Float64Array;
}

/** Chinese and Japanese have no spaces, so each pair of their characters counts as a word. */
const tokenize = (text: string): string[] =>
  splitWords(text).flatMap((word) =>
    /[\u3040-\u9fff]/.test(word)
      ? Array.from({ length: Math.max(1, word.length - 1) }, (_, index) => word.slice(index, index + 2))
      : word,
  );

function computeTermWeights(query: string): Map<string, number> {
  // In a long message, the question precedes or follows pasted text, so the middle is skipped.
  const text =
    query.length > MAX_QUERY_LENGTH
      ? `${truncateText(query, MAX_QUERY_LENGTH / 2)} ${query.slice(-MAX_QUERY_LENGTH / 2)}`
      : query;
  const words = tokenize(text);
  const terms = [...new Set(words.flatMap((word) => normalizeTerm(word) ?? []))];
  if (terms.length > MAX_QUERY_TERMS) terms.splice(MAX_QUERY_TERMS / 2, terms.length - MAX_QUERY_TERMS);
  return new Map([
    ...[...terms, ...findPhrases(words)].flatMap(getRelatedTerms).map((term) => [term, RELATED_TERM_WEIGHT] as const),
    ...terms.map((term) => [term, 1] as const),
  ]);
}

function buildIndex({ definitions }: Toolset): SearchIndex {
  const tools = [...definitions.values()];
  const stems = new Map<string, string | undefined>();
  const getCachedTerm = (word: string): string | undefined =>
    (stems.has(word) ? stems : stems.set(word, normalizeTerm(word))).get(word);
  const fields = FIELDS.map(({ weight, getFieldText }) => {
    const texts = tools.map((tool) => tokenize(getFieldText(tool)).slice(0, MAX_FIELD_WORDS).map(getCachedTerm));
    return { weight, texts, averageLength: texts.reduce((sum, { length }) => sum + length, 0) / texts.length };
  });
  const terms = new Map<string, number[]>();
  for (const toolIndex of tools.keys()) {
    const counts = new Map<string, number>();
    for (const { weight, texts, averageLength } of fields) {
      const words = texts[toolIndex] ?? [];
      const normalizedWeight = weight / (1 - BM25_B + (BM25_B * words.length) / averageLength);
      for (const term of words) if (term) counts.set(term, (counts.get(term) ?? 0) + normalizedWeight);
    }
    for (const [term, count] of counts) {
      const posting = [toolIndex, count / (count + BM25_K1)];
      if (!terms.get(term)?.push(...posting)) terms.set(term, posting);
    }
  }
  const offsets = new Map<string, number>();
  const postings = new Float64Array(terms.values().reduce((sum, { length }) => sum + length + 1, 0));
  let offset = 0;
  for (const [term, values] of terms) {
    offsets.set(term, offset);
    postings[offset] = values.length / 2;
    postings.set(values, offset + 1);
    offset += values.length + 1;
  }
  return { names: tools.map(({ name }) => name), offsets, postings };
}

const NO_POSTINGS = new Float64Array();

function getPostings({ offsets, postings }: SearchIndex, term: string): Float64Array {
  const offset = offsets.get(term);
  return offset === undefined ? NO_POSTINGS : postings.subarray(offset + 1, offset + 1 + 2 * (postings[offset] ?? 0));
}

/** A toolset is not itself the key of `indexes`, which would keep it in memory after its own eviction. */
const indexKeys = new WeakMap<Toolset, symbol>();
const indexes = createCache<symbol, SearchIndex>({
  maxSize: MAX_INDEX_CACHE_BYTES,
  sizeCalculation: ({ names, offsets, postings }) =>
    1000 + (names.length + offsets.size) * ENTRY_BYTES + postings.byteLength,
});

function getIndex(toolset: Toolset): SearchIndex {
  const key = indexKeys.get(toolset) ?? Symbol();
  const cached = indexes.get(key);
  if (cached) return cached;
  const index = buildIndex(toolset);
  indexKeys.set(toolset, key);
  indexes.set(key, index);
  return index;
}

/** Returns the best match first. The result can include tools that were removed after their toolset was indexed. */
export function rankTools(toolsets: readonly Toolset[], query: string): Match[] {
  const lists = toolsets.map(getIndex).map((index) => ({ ...index, scores: new Float64Array(index.names.length) }));
  const toolCount = lists.reduce((sum, { names }) => sum + names.length, 0);
  for (const [term, weight] of computeTermWeights(query)) {
    const documentFrequency = lists.reduce((sum, index) => sum + getPostings(index, term).length / 2, 0);
    const weightedIdf = weight * Math.log(1 + (toolCount - documentFrequency + 0.5) / (documentFrequency + 0.5));
    for (const list of lists) {
      const postings = getPostings(list, term);
      for (let offset = 0; offset < postings.length; offset += 2) {
        const toolIndex = postings[offset] ?? 0;
        list.scores[toolIndex] = (list.scores[toolIndex] ?? 0) + weightedIdf * (postings[offset + 1] ?? 0);
      }
    }
  }
  return lists
    .flatMap(({ names, scores }) => names.map((name, toolIndex) => ({ name, score: scores[toolIndex] ?? 0 })))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score);
}

/** Returns the most frequent words in the tool names of `toolset`, separated by commas. */
export function getTopics(toolset: Toolset): string {
  if (toolset.topics !== undefined) return toolset.topics;
  const counts = new Map<string, { word: string; count: number }>();
  for (const { originalName } of toolset.definitions.values()) {
    for (const word of splitWords(originalName).map((part) => part.toLowerCase())) {
      const term = GENERIC_WORD.test(word) ? undefined : normalizeTerm(word);
      if (term) counts.set(term, { word, count: (counts.get(term)?.count ?? 0) + 1 });
    }
  }
  const mostFrequent = [...counts.values()].sort((a, b) => b.count - a.count).slice(0, TOPICS_PER_SERVER);
  toolset.topics = mostFrequent.map(({ word }) => word).join(", ");
  return toolset.topics;
}
