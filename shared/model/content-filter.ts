// Reads the categories that Azure's content filter reports. Each API has its own fields for them.
import type { ContentFilterResultOutput } from "@azure/openai/types";
import { isJsonObject } from "../lib/json.ts";

const CATEGORY_PATTERN = /^\w{1,40}$/;

/** `results` is a `content_filter_results` object: a verdict for each category. */
function listFilteredCategories(results: unknown): string[] {
  return Object.entries(
    (isJsonObject(results) ? results : {}) as Record<string, Partial<ContentFilterResultOutput> | null>,
  )
    .filter(([category, verdict]) => verdict?.filtered && CATEGORY_PATTERN.test(category))
    .map(([category]) => category);
}

/** Returns the distinct categories in `source`, which is an error, a response or a Chat Completions choice. */
export function findFilteredCategories(source: unknown): string[] {
  if (!isJsonObject(source)) return [];
  const { content_filter_result, content_filter_results, content_filters, innererror } = source;
  const blockedFilters = [content_filters].flat().filter((filter) => isJsonObject(filter) && filter.blocked);
  const categories = [
    ...[content_filter_result, content_filter_results].flatMap(listFilteredCategories),
    ...[innererror, ...blockedFilters].flatMap(findFilteredCategories),
  ];
  return [...new Set(categories)];
}
