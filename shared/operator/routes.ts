import type { AdminStore } from "../conversation/admin-store.ts";
import { type Store, StoreError } from "../conversation/store.ts";
import { log } from "../lib/log.ts";
import { SECOND } from "../lib/time.ts";
import { countSubjectData, eraseSubjectData, type ReplyDiscarder } from "./data-subjects.ts";
import { DOWNLOAD_HANDLERS } from "./downloads.ts";
import { exportSubjectData } from "./export.ts";
import { loadUsageSummary, toRatedExchange } from "./metrics.ts";
import { MAX_REPORT_COUNT, renderDashboard } from "./page/dashboard.ts";
import { type DialogContent, renderErasureConfirmation, renderNotice } from "./page/dialogs.ts";
import { createUrlBuilder } from "./page/layout.ts";
import { type DataSubject, ParameterError, parseParameter, parsePeriod, parseSubject } from "./parameters.ts";
import { createAttachmentHeaders, createJsonResponse } from "./responses.ts";
import type { OperatorRequest, OperatorResponse } from "./types.ts";

type RouteHandler = (query: URLSearchParams) => Promise<OperatorResponse>;
/** Handlers by path, then by HTTP method. */
type Routes = ReadonlyMap<string, Record<string, RouteHandler>>;

const RATINGS_PAGE_SIZE = 20;
/** For erasure and replay. Azure's load balancer ends a request after 230 s. */
const OPERATION_TIMEOUT_MS = 150 * SECOND;

/** Renders `dialog` if the query has `view=page`, as the dashboard's forms send, and otherwise returns `json`. */
function createResultResponse(
  query: URLSearchParams,
  dialog: DialogContent,
  json: object,
  status?: number,
): OperatorResponse {
  return query.get("view") === "page"
    ? renderNotice(dialog, createUrlBuilder(query.get("code")), status)
    : createJsonResponse(json, status);
}

async function showDashboard(adminStore: AdminStore, query: URLSearchParams): Promise<OperatorResponse> {
  const period = parsePeriod(query);
  const filter = { reaction: parseParameter(query, "reaction"), after: parseParameter(query, "after") };
  const [summary, { ratings, next }, undeliveredReportCount] = await Promise.all([
    loadUsageSummary(adminStore, period),
    adminStore.listRatings({ ...period, ...filter, limit: RATINGS_PAGE_SIZE }),
    adminStore.countUndeliveredReports(MAX_REPORT_COUNT),
  ]);
  const data = { summary, ratings: ratings.map(toRatedExchange), next, undeliveredReportCount, ...filter };
  return renderDashboard(data, query.get("code"));
}

async function exportSubject(
  adminStore: AdminStore,
  store: Store,
  subject: DataSubject,
  cursor?: string,
): Promise<OperatorResponse> {
  const exportedData = await exportSubjectData(adminStore, store, subject, cursor);
  log.info("operator.exported", { [subject.kind]: subject.key });
  return createJsonResponse(exportedData, 200, createAttachmentHeaders(`${subject.kind}-export.json`));
}

async function exportFile(adminStore: AdminStore, query: URLSearchParams): Promise<OperatorResponse> {
  const id = parseParameter(query, "file");
  if (!id) throw new ParameterError("file", "file is missing");
  const [key = "", seq, index] = id.split("-");
  const bytes = await adminStore.getFile(key, Number(seq), Number(index));
  return bytes
    ? createJsonResponse({ id, base64: bytes.toString("base64") })
    : createJsonResponse({ error: "no such file", field: "file" }, 404);
}

async function countReports(adminStore: AdminStore): Promise<OperatorResponse> {
  return createJsonResponse({ undelivered: await adminStore.countUndeliveredReports(MAX_REPORT_COUNT) });
}

async function replayReports(adminStore: AdminStore, query: URLSearchParams): Promise<OperatorResponse> {
  const replayed = await adminStore.replayReports(Date.now() + OPERATION_TIMEOUT_MS);
  const counts = { replayed, undelivered: await adminStore.countUndeliveredReports(MAX_REPORT_COUNT) };
  log.info("operator.replayed", counts);
  return createResultResponse(query, { title: "Threat reports queued again", counts }, counts);
}

/** `defaultTenantId` applies to a `conversation` parameter without `tenant`. */
export function createRoutes(
  adminStore: AdminStore,
  store: Store,
  defaultTenantId: string,
  replyService?: ReplyDiscarder,
): Routes {
  const confirmErasure: RouteHandler = async (query) => {
    const subject = parseSubject(query, defaultTenantId);
    return renderErasureConfirmation(subject, await countSubjectData(adminStore, store, subject), query);
  };
  const eraseSubject: RouteHandler = async (query) => {
    const subject = parseSubject(query, defaultTenantId);
    const deadline = Date.now() + OPERATION_TIMEOUT_MS;
    const { complete, ...erased } = await eraseSubjectData(adminStore, store, subject, deadline, replyService);
    log.info("operator.erased", { [subject.kind]: subject.key, ...erased, complete });
    const dialog = complete ? { title: "Erased" } : { title: "Partly erased", text: "Erase again to remove the rest." };
    return createResultResponse(query, { ...dialog, counts: erased }, { erased, complete }, complete ? 200 : 202);
  };
  const routes = new Map<string, Record<string, RouteHandler>>([
    ["", { GET: (query) => showDashboard(adminStore, query) }],
    [
      "export",
      {
        GET: (query) =>
          exportSubject(adminStore, store, parseSubject(query, defaultTenantId), parseParameter(query, "cursor")),
      },
    ],
    ["export/file", { GET: (query) => exportFile(adminStore, query) }],
    ["erase", { GET: confirmErasure, POST: eraseSubject, DELETE: eraseSubject }],
    ["reports", { GET: () => countReports(adminStore) }],
    ["reports/replay", { POST: (query) => replayReports(adminStore, query) }],
  ]);
  for (const [name, handleDownload] of Object.entries(DOWNLOAD_HANDLERS)) {
    for (const format of ["json", "csv"] as const) {
      routes.set(`${name}.${format}`, { GET: (query) => handleDownload(adminStore, query, format) });
    }
  }
  return routes;
}

/** Maps `ParameterError` to 400, and `StoreError` to 503, or to 500 for an unreadable row. */
export async function routeRequest(routes: Routes, request: OperatorRequest): Promise<OperatorResponse> {
  const path = request.path.replace(/\/$/, "");
  const handlers = routes.get(path);
  if (!handlers) return createJsonResponse({ error: "no such route", routes: [...routes.keys()] }, 404);
  const handler = handlers[request.method.toUpperCase()];
  const allow = Object.keys(handlers).join(", ");
  if (!handler) return createJsonResponse({ error: `this route accepts ${allow}` }, 405, { allow });
  const query = new URLSearchParams(request.query);
  // The dashboard has no JSON form, so its errors are pages too.
  if (!path) query.set("view", "page");
  try {
    return await handler(query);
  } catch (error) {
    if (!(error instanceof ParameterError || error instanceof StoreError)) throw error;
    const { code, message } = error;
    if (error instanceof ParameterError) {
      return createResultResponse(
        query,
        { title: "Check the request", text: message },
        { error: message, field: code },
        400,
      );
    }
    log.error("operator.failed", { path, error });
    const status = code === "unreadable" ? 500 : 503;
    return createResultResponse(query, { title: "Storage failed", text: message }, { error: message }, status);
  }
}
