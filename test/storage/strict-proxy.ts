// A proxy for Azurite that enforces the real table service's entity limits and injects faults.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { sendRequest } from "../../shared/lib/http.ts";

const SYSTEM_PROPERTIES = ["PartitionKey", "RowKey", "Timestamp"];

/** Returns the service's error code, if any. Sizes follow "Understanding the Table service data model". */
function validateEntity(entity) {
  const properties = Object.entries(entity).filter(
    ([name]) => !SYSTEM_PROPERTIES.includes(name) && !name.includes("odata."),
  );
  if (properties.length > 252) return "TooManyProperties";
  if (properties.some(([name]) => !/^[A-Za-z_]\w{0,254}$/.test(name))) return "PropertyNameInvalid";
  if (properties.some(([, value]) => typeof value === "string" && !value.isWellFormed())) return "InvalidInput";
  if (properties.some(([, value]) => Number.isInteger(value) && Math.abs(value) >= 2 ** 31)) return "InvalidInput";
  const sizes = properties.map(
    ([name, value]) => 8 + name.length * 2 + (typeof value === "string" ? 4 + value.length * 2 : 8),
  );
  const keySize = 4 + (entity.PartitionKey.length + entity.RowKey.length) * 2;
  return sizes.reduce((sum, size) => sum + size, keySize) > 2 ** 20 ? "EntityTooLarge" : undefined;
}

const formatODataError = (code) => JSON.stringify({ "odata.error": { code, message: { value: `0:${code}` } } });

function createErrorResponse(service, status, code) {
  const [type, body] =
    service === "table" ? ["json", formatODataError(code)] : ["xml", `<Error><Code>${code}</Code></Error>`];
  return { status, headers: { "x-ms-error-code": code, "content-type": `application/${type}` }, body };
}

const createThrottledTransaction = (body) => ({
  status: 202,
  headers: { "content-type": "multipart/mixed; boundary=batchresponse_a" },
  body: `--changesetresponse_a\r\n\r\nHTTP/1.1 503 Server Busy\r\n\r\n${body}\r\n--changesetresponse_a--`,
});

function createEmptyPage({ searchParams }) {
  const tokens = ["NextPartitionKey", "NextRowKey"].map((name) => [
    `x-ms-continuation-${name}`,
    searchParams.get(name) ?? "first",
  ]);
  return {
    status: 200,
    headers: { "content-type": "application/json", ...Object.fromEntries(tokens) },
    body: '{"value":[]}',
  };
}

/** The faults that respond without forwarding the request. */
const FAULT_RESPONSES = {
  throttle: (service) => createErrorResponse(service, 503, "ServerBusy"),
  forbidden: (service) => createErrorResponse(service, 403, "AuthorizationPermissionMismatch"),
  "throttle-transaction": () => createThrottledTransaction(formatODataError("ServerBusy")),
  "throttle-transaction-without-json": () => createThrottledTransaction(""),
  "malformed-transaction": () => ({ status: 202, headers: { "content-type": "multipart/mixed" }, body: "" }),
  "empty-page": (_service, url) => createEmptyPage(url),
};

/**
 * `proxy.fault = (request) => ...` can return a key of `FAULT_RESPONSES`, a response `{ status, headers, body }`, "down",
 * "hang" or "lose-response". It can be async, to act before the request is forwarded.
 */
export async function startStrictProxy(connectionString) {
  const servers = [];
  const proxy = {
    connectionString,
    requests: [],
    fault: undefined,
    /** Applies `fault` to the next `count` requests that match. */
    fail(fault, count = 1, matches = (_request) => true) {
      proxy.fault = (request) => (matches(request) && count-- > 0 ? fault : undefined);
    },
    close() {
      for (const server of servers) server.close().closeAllConnections();
    },
  };

  /** Returns undefined to close the connection. */
  async function handleRequest(service, origin, incoming) {
    const body = await buffer(incoming);
    const { method, headers } = incoming;
    const request = { service, method, url: decodeURIComponent(incoming.url), headers, body: body.toString() };
    proxy.requests.push(request);
    const url = new URL(incoming.url, origin);
    const fault = await proxy.fault?.(request);
    if (fault === "down") return undefined;
    if (fault === "hang") return new Promise(() => {});
    if (fault?.status) return fault;
    if (fault && fault !== "lose-response") return FAULT_RESPONSES[fault](service, url);
    if (url.searchParams.get("NextRowKey") === "first") url.search = url.search.replace(/&Next\w+=first/g, "");
    const entities = service === "table" ? request.body.split("\r\n").filter((line) => line.includes('"RowKey"')) : [];
    const errorCode = entities.map((line) => validateEntity(JSON.parse(line))).find(Boolean);
    if (errorCode) return createErrorResponse(service, 400, errorCode);
    const response = await sendRequest(url, { method, headers, body, maxBytes: 1e9, timeoutMs: 60_000 });
    return fault ? undefined : { ...response, body: response.bytes };
  }

  for (const [, service, origin] of connectionString.matchAll(/(\w+)Endpoint=(http:\/\/[^/]+)/g)) {
    const server = createServer(async (incoming, outgoing) => {
      const response = await handleRequest(service.toLowerCase(), origin, incoming).catch(() => undefined);
      if (response) outgoing.writeHead(response.status, response.headers).end(response.body);
      else incoming.socket.destroy();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    proxy.connectionString = proxy.connectionString.replace(origin, `http://127.0.0.1:${server.address().port}`);
    servers.push(server);
  }
  return proxy;
}
