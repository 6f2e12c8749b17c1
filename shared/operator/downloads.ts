// The dashboard's metrics and ratings as JSON and CSV.
import type { AdminStore } from "../conversation/admin-store.ts";
import { loadUsageSummary, METRIC_NAMES, type RatedExchange, toRatedExchange } from "./metrics.ts";
import { type Period, parseParameter, parsePeriod } from "./parameters.ts";
import { createAttachmentHeaders, createCsvResponse, createJsonResponse } from "./responses.ts";
import type { OperatorResponse } from "./types.ts";

type DownloadFormat = "json" | "csv";
type DownloadHandler = (
  adminStore: AdminStore,
  query: URLSearchParams,
  format: DownloadFormat,
) => Promise<OperatorResponse>;

const TOOL_COLUMNS = ["tool", "calls", "failures", "meanMs"];
const RATING_COLUMNS = ["at", "reaction", "comment", "question", "answer", "sources", "tools", "traceId"];

const RATINGS_PAGE_SIZE = 250;
const MAX_RATING_COUNT = 5000;
/** The total length of the questions and answers in one download, which bounds its memory. */
const MAX_RATING_CHARACTERS = 20_000_000;

const createDownloadHeaders = (name: string, { from, to }: Period, format: DownloadFormat): object =>
  createAttachmentHeaders(`${name}-${from}-to-${to}.${format}`);

const downloadUsage: DownloadHandler = async (adminStore, query, format) => {
  const summary = await loadUsageSummary(adminStore, parsePeriod(query));
  const headers = createDownloadHeaders("usage", summary, format);
  if (format === "json") return createJsonResponse(summary, 200, headers);
  return createCsvResponse(summary.days, ["day", ...METRIC_NAMES], headers);
};

const downloadTools: DownloadHandler = async (adminStore, query, format) => {
  const { from, to, tools } = await loadUsageSummary(adminStore, parsePeriod(query));
  const headers = createDownloadHeaders("tools", { from, to }, format);
  if (format === "json") return createJsonResponse({ from, to, tools }, 200, headers);
  return createCsvResponse(tools, TOOL_COLUMNS, headers);
};

const downloadRatings: DownloadHandler = async (adminStore, query, format) => {
  const period = parsePeriod(query);
  const reaction = parseParameter(query, "reaction");
  const ratings: RatedExchange[] = [];
  let after = parseParameter(query, "after");
  let characterCount = 0;
  do {
    const page = await adminStore.listRatings({ ...period, reaction, after, limit: RATINGS_PAGE_SIZE });
    for (const exchange of page.ratings.map(toRatedExchange)) {
      ratings.push(exchange);
      characterCount += exchange.question.length + exchange.answer.length;
    }
    after = page.next;
  } while (after && ratings.length < MAX_RATING_COUNT && characterCount < MAX_RATING_CHARACTERS);
  const headers = createDownloadHeaders("ratings", period, format);
  if (format === "json") return createJsonResponse({ ...period, ratings, after }, 200, headers);
  const rows: object[] = ratings.map((exchange) => ({
    ...exchange,
    sources: exchange.sources.map(({ number, url }) => `[${number}] ${url}`).join("\n"),
    tools: exchange.tools.map(({ tool, status }) => `${tool} (${status})`).join("\n"),
  }));
  // A saved file has no HTTP headers, so the last row carries the cursor.
  if (after) rows.push({ comment: `More ratings follow. Repeat the request with after=${after}` });
  return createCsvResponse(rows, RATING_COLUMNS, headers);
};

/** By route name, without the extension. */
export const DOWNLOAD_HANDLERS = { usage: downloadUsage, tools: downloadTools, ratings: downloadRatings };
