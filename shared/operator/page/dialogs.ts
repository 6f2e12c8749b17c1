import type { DataCounts } from "../data-subjects.ts";
import type { DataSubject } from "../parameters.ts";
import type { OperatorResponse } from "../types.ts";
import { formatCount } from "./format.ts";
import { type Html, html } from "./html.ts";
import { createUrlBuilder, renderPage, type UrlBuilder } from "./layout.ts";

export interface DialogContent {
  title: string;
  text?: string;
  counts?: Record<string, number>;
}

function renderDialog({ title, text, counts }: DialogContent, actions: Html, status?: number): OperatorResponse {
  const tiles = Object.entries(counts ?? {}).map(
    ([name, value]) => html`<div><dt>${name}</dt><dd class="figure">${formatCount(value)}</dd></div>`,
  );
  const content = html`<section class="card dialog"><h1>${title}</h1>${text && html`<p>${text}</p>`}
    ${counts && html`<dl class="tiles">${tiles}</dl>`}${actions}</section>`;
  return renderPage(title, content, status);
}

export const renderNotice = (content: DialogContent, buildUrl: UrlBuilder, status?: number): OperatorResponse =>
  renderDialog(content, html`<a href="${buildUrl("")}">Back to the overview</a>`, status);

export function renderErasureConfirmation(
  { kind, id }: DataSubject,
  counts: DataCounts,
  query: URLSearchParams,
): OperatorResponse {
  const buildUrl = createUrlBuilder(query.get("code"));
  const parameters = { [kind]: id, tenant: query.get("tenant"), view: "page" };
  const text = `All that is stored about ${id} will be erased. This cannot be undone.`;
  const actions = html`<form method="post" action="${buildUrl("erase", parameters)}"><button class="danger">Erase for good</button>
    <a href="${buildUrl("export", parameters)}">Export first</a><a href="${buildUrl("")}">Cancel</a></form>`;
  return renderDialog({ title: `Erase this ${kind}?`, text, counts: { ...counts } }, actions);
}
