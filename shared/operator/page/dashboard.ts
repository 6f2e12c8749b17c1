import { PRODUCT } from "../../lib/product.ts";
import { truncateWithEllipsis } from "../../lib/text.ts";
import { DAY, formatUtcDate } from "../../lib/time.ts";
import type { Metrics, RatedExchange, ToolMetrics, UsageSummary } from "../metrics.ts";
import type { OperatorResponse } from "../types.ts";
import { renderChart, type Series } from "./chart.ts";
import { formatCompactCount, formatCount, formatDuration, formatPercentage } from "./format.ts";
import { type Html, html } from "./html.ts";
import { BASE_PATH, createUrlBuilder, renderHiddenInputs, renderPage, type UrlBuilder } from "./layout.ts";

export interface DashboardData {
  summary: UsageSummary;
  ratings: readonly RatedExchange[];
  reaction: string | undefined;
  after: string | undefined;
  next: string | undefined;
  undeliveredReportCount: number;
}

/** The count of undelivered threat reports is capped at this value. */
export const MAX_REPORT_COUNT = 1000;
const MAX_TOOL_ROWS = 10;
const MAX_TEXT_LENGTH = 6000;

function renderTiles(total: Metrics): Html {
  const { likes = 0, dislikes = 0, inputTokens = 0, outputTokens = 0 } = total;
  const tiles = [
    ["Turns", formatCount(total.turns), `${formatPercentage(total.failedTurns, total.turns)} failed`],
    [
      "First text, median",
      formatDuration(total.firstTextMedianMs),
      `95% within ${formatDuration(total.firstTextP95Ms)}`,
    ],
    ["Whole answer, median", formatDuration(total.answerMedianMs), `95% within ${formatDuration(total.answerP95Ms)}`],
    [
      "Tokens",
      formatCompactCount(inputTokens + outputTokens),
      `${formatPercentage(total.cachedInputTokens, inputTokens)} of input cached, ${formatPercentage(total.cacheWriteTokens, inputTokens)} written to the cache`,
    ],
    ["Tool calls", formatCount(total.toolCalls), `${formatPercentage(total.toolFailures, total.toolCalls)} failed`],
    ["Rated helpful", formatPercentage(likes, likes + dislikes), `of ${formatCount(likes + dislikes)} rated`],
  ];
  return html`<dl class="tiles">${tiles.map(
    ([name, value, note]) =>
      html`<div class="card"><dt>${name}</dt><dd class="figure">${value}</dd><dd class="soft">${note}</dd></div>`,
  )}</dl>`;
}

function renderCharts({ days: dailyMetrics }: UsageSummary): Html[] {
  const days = dailyMetrics.map(({ day }) => day);
  const createSeries = (
    name: string,
    color: Series["color"],
    metric: keyof Metrics,
    subtractedMetric?: keyof Metrics,
  ): Series => ({
    name,
    color,
    values: dailyMetrics.map((day) =>
      subtractedMetric ? (day[metric] ?? 0) - (day[subtractedMetric] ?? 0) : day[metric],
    ),
  });
  const turns = [
    createSeries("Completed", "brand", "turns", "failedTurns"),
    createSeries("Failed", "bad", "failedTurns"),
  ];
  const latency = [
    createSeries("First text", "teal", "firstTextMedianMs"),
    createSeries("Answer", "brand", "answerMedianMs"),
    createSeries("Answer, 95%", "pale", "answerP95Ms"),
  ];
  const tokens = [
    createSeries("Input", "brand", "inputTokens", "cachedInputTokens"),
    createSeries("Cached input", "pale", "cachedInputTokens"),
    createSeries("Output", "teal", "outputTokens"),
  ];
  const ratings = [createSeries("Helpful", "good", "likes"), createSeries("Not helpful", "bad", "dislikes")];
  return [
    renderChart({ title: "Turns", type: "bars", days, series: turns, formatValue: formatCount }),
    renderChart({ title: "Latency", type: "lines", days, series: latency, formatValue: formatDuration }),
    renderChart({ title: "Tokens", type: "bars", days, series: tokens, formatValue: formatCompactCount }),
    renderChart({ title: "Ratings", type: "bars", days, series: ratings, formatValue: formatCount }),
  ];
}

function renderToolTable(tools: readonly ToolMetrics[]): Html {
  if (!tools.length) return html`<p class="soft">No tool was called in this period.</p>`;
  const rows = tools.slice(0, MAX_TOOL_ROWS).map(
    ({ tool, calls, failures, meanMs }) => html`<tr><td>${tool}</td><td>${formatCount(calls)}</td>
      <td class="${failures > 0 && "bad"}">${formatCount(failures)}</td><td>${formatPercentage(failures, calls)}</td><td>${formatDuration(meanMs)}</td></tr>`,
  );
  return html`<table><tr><th>Tool</th><th>Calls</th><th>Failures</th><th>Failure rate</th><th>Mean time</th></tr>${rows}</table>
    ${tools.length > MAX_TOOL_ROWS && html`<p class="soft">The download lists all ${tools.length}.</p>`}`;
}

function renderExchange({ at, reaction, comment, question, answer, sources, tools, traceId }: RatedExchange): Html {
  const renderText = (text: string): Html =>
    html`<p class="text" dir="auto">${truncateWithEllipsis(text, MAX_TEXT_LENGTH)}</p>`;
  const renderList = (title: string, items: Html[]): Html | false =>
    items.length > 0 && html`<h3>${title}</h3><ul>${items}</ul>`;
  const links = sources.map(({ number, title, url }) => {
    const anchor =
      /^https?:\/\//i.test(url) && html`<a href="${url}" rel="noreferrer" target="_blank">${title || url}</a>`;
    return html`<li>[${number}] ${anchor || title}</li>`;
  });
  const calls = tools.map(
    ({ tool, status }) => html`<li>${tool} ${status !== "ok" && html`<b class="bad">${status}</b>`}</li>`,
  );
  return html`<article>
    <div><h3>${at.slice(0, 16).replace("T", " ")} UTC</h3>
      ${reaction === "like" ? html`<b class="good">Helpful</b>` : html`<b class="bad">Not helpful</b>`}${renderText(comment)}</div>
    <div><h3>Question</h3>${renderText(question)}</div>
    <div><h3>Answer</h3>${renderText(answer)}</div>
    <div>${renderList("Sources", links)}${renderList("Tools", calls)}<h3>Trace id</h3><code>${traceId}</code></div>
  </article>`;
}

function renderSubjectForm(name: string, label: string, functionKey: string | null): Html {
  return html`<form class="subject" action="${BASE_PATH}export">${renderHiddenInputs({ code: functionKey, view: "page" })}
    <label class="wide">${label}<input name="${name}" required autocomplete="off" spellcheck="false"></label>
    <button>Export</button><button class="danger" formaction="${BASE_PATH}erase">Erase…</button></form>`;
}

function renderReportAlert(undeliveredReportCount: number, buildUrl: UrlBuilder): Html {
  return html`<section class="card alert"><form class="bar" method="post" action="${buildUrl("reports/replay", { view: "page" })}">
    <p><b>Undelivered threat reports: ${formatCount(undeliveredReportCount)}${undeliveredReportCount === MAX_REPORT_COUNT && " or more"}.</b>
    They ran out of retries. Replay them once threat protection is reachable.</p><button>Replay</button></form></section>`;
}

export function renderDashboard(data: DashboardData, functionKey: string | null): OperatorResponse {
  const { summary, ratings, reaction, after, next, undeliveredReportCount } = data;
  const { from, to } = summary;
  const buildUrl = createUrlBuilder(functionKey);
  const renderNavigationLink = (name: string, href: string, isCurrent: boolean): Html =>
    html`<a href="${href}" ${isCurrent && html`aria-current="true"`}>${name}</a>`;
  const periodLinks = [7, 30, 90].map((dayCount) => {
    const firstDay = formatUtcDate(Date.now() - (dayCount - 1) * DAY);
    return renderNavigationLink(
      `${dayCount} days`,
      buildUrl("", { from: firstDay }),
      from === firstDay && summary.days.length === dayCount,
    );
  });
  const buildRatingsUrl = (parameters: Record<string, string | undefined>): string =>
    `${buildUrl("", { from, to, reaction, ...parameters })}#ratings`;
  const filterLinks = Object.entries({ All: undefined, Helpful: "like", "Not helpful": "dislike" }).map(
    ([name, value]) => renderNavigationLink(name, buildRatingsUrl({ reaction: value }), value === reaction),
  );
  const renderDownloadLinks = (name: string, parameters = {}): Html[] =>
    ["csv", "json"].map(
      (format) =>
        html`<a href="${buildUrl(`${name}.${format}`, { from, to, ...parameters })}">${format.toUpperCase()}</a>`,
    );

  const content = html`<header><div><h1>Agent overview</h1><p class="soft">${PRODUCT.name} ${PRODUCT.version} · days are in UTC</p></div>
      <form action="${BASE_PATH}"><nav>${periodLinks}</nav>${renderHiddenInputs({ code: functionKey })}
        <label>From <input type="date" name="from" value="${from}"></label>
        <label>To <input type="date" name="to" value="${to}"></label><button>Show</button>${renderDownloadLinks("usage")}</form></header>
    ${undeliveredReportCount > 0 && renderReportAlert(undeliveredReportCount, buildUrl)}
    ${renderTiles(summary.total)}
    <div class="pair">${renderCharts(summary)}</div>
    <div class="pair">
      <section class="card" id="tools"><div class="bar"><h2>Tool failures</h2><nav>${renderDownloadLinks("tools")}</nav></div>
        ${renderToolTable(summary.tools)}</section>
      <section class="card"><h2>Export or erase stored data</h2>
        ${renderSubjectForm("person", "Person: Entra object id or channel id", functionKey)}
        ${renderSubjectForm("conversation", "Conversation id", functionKey)}</section>
    </div>
    <section class="card" id="ratings">
      <div class="bar"><nav><h2>Rated answers</h2>${filterLinks}</nav><nav>${renderDownloadLinks("ratings", { reaction })}</nav></div>
      ${ratings.length || next ? ratings.map(renderExchange) : html`<p class="soft">No ratings in this period.</p>`}
      <nav>${after && html`<a href="${buildRatingsUrl({})}">Newest</a>`}${next && html`<a href="${buildRatingsUrl({ after: next })}">Older</a>`}</nav>
    </section>`;
  return renderPage("Overview", content);
}
