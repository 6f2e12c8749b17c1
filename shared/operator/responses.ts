import { stringify } from "csv-stringify/sync";
import type { OperatorResponse } from "./types.ts";

/** The URL contains the function key and the body contains users' messages, so neither may be forwarded or cached. */
const SECURITY_HEADERS = {
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
};

export function createResponse(mediaType: string, body: string, status = 200, headers = {}): OperatorResponse {
  return { status, headers: { ...SECURITY_HEADERS, "content-type": `${mediaType}; charset=utf-8`, ...headers }, body };
}

export const createJsonResponse = (value: unknown, status?: number, headers?: object): OperatorResponse =>
  createResponse("application/json", JSON.stringify(value, undefined, 2), status, headers);

export const createAttachmentHeaders = (fileName: string): object => ({
  "content-disposition": `attachment; filename="${fileName}"`,
});

export function createCsvResponse(rows: object[], columns: readonly string[], headers: object): OperatorResponse {
  const body = stringify(rows, {
    columns: [...columns],
    header: true,
    // Excel needs a byte order mark to read UTF-8, and in some locales splits unquoted text at semicolons.
    bom: true,
    quoted_string: true,
    record_delimiter: "windows",
    escape_formulas: true,
  });
  return createResponse("text/csv", body, 200, headers);
}
