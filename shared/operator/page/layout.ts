// The layout of every page. Pages run no script and load no resource.
import { createHash } from "node:crypto";
import { PRODUCT } from "../../lib/product.ts";
import { createResponse } from "../responses.ts";
import type { OperatorResponse } from "../types.ts";
import { Html, html } from "./html.ts";
import { STYLE } from "./style.ts";

type QueryParameters = Record<string, string | null | undefined>;

export type UrlBuilder = (path: string, parameters?: QueryParameters) => string;

export const BASE_PATH = "/api/operator/";

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'`,
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join("; ");

const getNonEmptyEntries = (parameters: QueryParameters): [string, string][] =>
  Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : []));

/** Every URL carries `functionKey` as `code`, because a browser cannot send it in a header. */
export const createUrlBuilder =
  (functionKey: string | null): UrlBuilder =>
  (path, parameters) =>
    `${BASE_PATH}${path}?${new URLSearchParams(getNonEmptyEntries({ ...parameters, code: functionKey }))}`;

export const renderHiddenInputs = (parameters: QueryParameters): Html[] =>
  getNonEmptyEntries(parameters).map(([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`);

export function renderPage(title: string, content: Html, status?: number): OperatorResponse {
  const { markup } = html`<!doctype html><html lang="en"><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${title} · ${PRODUCT.name}</title><style>${new Html(STYLE)}</style><main>${content}</main></html>`;
  return createResponse("text/html", markup, status, { "content-security-policy": CONTENT_SECURITY_POLICY });
}
