// Calls one tool, and maps every failure to a result that the model can act on.
import { createTextResult } from "../agent/local-tool.ts";
import type { CallContext, ToolResult } from "../agent/tools.ts";
import { isJsonObject, type JsonObject } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { collapseWhitespace, truncateText, truncateWithEllipsis } from "../lib/text.ts";
import { SECOND } from "../lib/time.ts";
import type { Connection, ResolvedServer } from "./connections.ts";
import { getErrorCode, getErrorDetails, isHandshakeError } from "./errors.ts";
import { getText } from "./json.ts";
import { buildParamHeaders } from "./param-headers.ts";
import { convertResult } from "./results.ts";
import type { ToolDefinition } from "./toolset.ts";

const MAX_ROUNDS = 10;
const UNKNOWN_TOOL_PATTERN = /unknown.{0,20}tool|tool .{0,200}not found/i;

function formatProgress(params: JsonObject): string | undefined {
  const message = getText(params, "message");
  if (message) return truncateWithEllipsis(collapseWhitespace(truncateText(message, 400)), 120);
  const fraction = Number(params.progress) / Number(params.total);
  return fraction >= 0 && fraction <= 1 ? `${Math.round(fraction * 100)}%` : undefined;
}

/** Whether the server has returned unfinished work that needs only `requestState`, and no user input, to continue. */
const needsOnlyRequestState = ({ resultType, requestState, inputRequests }: JsonObject): boolean =>
  resultType === "input_required" &&
  typeof requestState === "string" &&
  !(isJsonObject(inputRequests) && Object.keys(inputRequests).length);

/** Whether the server certainly did not run the request. */
function isRejection(error: unknown): boolean {
  const { httpStatus = 500 } = getErrorDetails(error);
  const isClientError = httpStatus >= 400 && httpStatus < 500 && httpStatus !== 408;
  return isClientError || isHandshakeError(error) || ["unreachable", "insecure"].includes(getErrorCode(error));
}

function formatErrorForModel(error: unknown): string {
  const { rpcError, httpStatus, retryAfterMs } = getErrorDetails(error);
  const serverMessage = rpcError?.message ? ` It said: ${truncateWithEllipsis(rpcError.message, 2000)}` : "";
  switch (getErrorCode(error)) {
    case "denied":
      return `The server refused access.${serverMessage}`;
    case "throttled":
      return `The server is busy and did not run the call. Try again ${retryAfterMs ? `in ${Math.ceil(retryAfterMs / SECOND)} s` : "later"}.`;
    case "rpc":
    case "status":
      return `The server answered with error ${httpStatus ?? rpcError?.code}.${serverMessage}`;
    case "too-large":
      return "The result is too large. Ask for less.";
    case "timeout":
      return "The server did not answer in time.";
    case "unreachable":
      return "The server cannot be reached.";
    case "broken":
      return "The connection to the server broke.";
    default:
      return "The server's answer could not be read.";
  }
}

const isUnknownToolResult = ({ status, parts: [firstPart] }: ToolResult): boolean =>
  status === "error" && firstPart?.type === "text" && UNKNOWN_TOOL_PATTERN.test(truncateText(firstPart.text, 1000));

/** Rejects only with `signal.reason`. The status is `unknown` if a write may have reached the server and then failed. */
export async function callTool(
  { server, connection }: { server: ResolvedServer; connection: Connection },
  { id, originalName, access, headerParams }: ToolDefinition,
  args: JsonObject,
  { signal, onProgress }: CallContext,
): Promise<ToolResult> {
  const isIdempotent = access === "read";
  const sendCall = (extraParams?: JsonObject): Promise<JsonObject> =>
    connection.session.sendRequest(server, {
      method: "tools/call",
      params: { name: originalName, arguments: args, ...extraParams },
      paramHeaders: headerParams && buildParamHeaders(headerParams, args),
      isIdempotent,
      signal,
      onProgress(params) {
        const text = formatProgress(params);
        if (text) onProgress(text);
      },
    });
  let hasStarted = false;
  try {
    let rawResult = await sendCall();
    hasStarted = true;
    for (let round = 1; round < MAX_ROUNDS && needsOnlyRequestState(rawResult); round++) {
      rawResult = await sendCall({ requestState: rawResult.requestState });
    }
    const result = convertResult(rawResult, isIdempotent ? args : undefined);
    if (isUnknownToolResult(result)) connection.markStale();
    return result;
  } catch (error) {
    signal.throwIfAborted();
    log.warn("mcp.call.failed", { tool: id, error });
    const code = getErrorCode(error);
    if (["unreachable", "broken", "timeout", "denied"].includes(code)) connection.clearToolset();
    else if (code !== "throttled") connection.markStale();
    const text = formatErrorForModel(error);
    if (isIdempotent) return createTextResult("error", text);
    if (isRejection(error) && !hasStarted) return { ...createTextResult("error", text), wasRejected: true };
    return createTextResult(isRejection(error) || code === "rpc" ? "error" : "unknown", text);
  }
}
