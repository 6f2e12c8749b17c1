// The official MCP client. Load this module with `import()` only.
//
// A connected `Client` retains about 6 KB and its transport has fixed headers, whereas an instance holds 10,000
// sessions and each turn has its own token. So a session keeps only its `SessionState`, and each request gets a new
// `Client`, which resumes the session without a round trip.
import {
  Client,
  type ConnectOptions,
  type jsonSchemaValidator,
  type Progress,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import { AppError } from "../../lib/errors.ts";
import { HttpError } from "../../lib/http.ts";
import { isJsonObject, type JsonObject } from "../../lib/json.ts";
import { PRODUCT } from "../../lib/product.ts";
import { MINUTE } from "../../lib/time.ts";
import { createStatusError, getErrorDetails, McpError, RPC_ERROR_CODES } from "../errors.ts";
import {
  type Endpoint,
  type HeaderMap,
  type RequestContext,
  type SessionState,
  STATELESS_VERSION,
} from "../protocol.ts";
import { RequestAdapter, sendOneWay } from "./request-adapter.ts";

/** Each progress notification restarts it. */
const REQUEST_TIMEOUT_MS = MINUTE;
/** A server that supports only the stateless revision rejects `initialize` with any of these. */
const STATELESS_REJECTION_CODES = Object.values(RPC_ERROR_CODES);

/** Skips `server/discover`, which would cost a round trip. */
const STATELESS_CONNECT_OPTIONS: ConnectOptions = {
  prior: { kind: "modern", discover: { supportedVersions: [STATELESS_VERSION], capabilities: { tools: {} } } },
};

/** The default validator would instantiate ajv. Output schemas are never checked. */
const NO_OP_VALIDATOR: jsonSchemaValidator = {
  getValidator: () => (input) => ({ valid: true, data: input as never, errorMessage: undefined }),
};

/** The SDK's own schemas reject a whole list for one malformed tool, and a whole result for one unknown block. */
const resultSchema = z.custom<JsonObject>(isJsonObject);

export interface RpcRequest {
  method: "tools/list" | "tools/call";
  params: JsonObject;
  /** Sent in the stateless revision only. */
  paramHeaders?: HeaderMap;
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
}

const createClient = (): Client => new Client(PRODUCT, { jsonSchemaValidator: NO_OP_VALIDATOR });

function translateError(error: unknown): AppError {
  if (error instanceof AppError) return error;
  if (error instanceof ProtocolError) {
    const { code, message } = error;
    return new McpError("rpc", `the server responded with JSON-RPC error ${code}`, { rpcError: { code, message } });
  }
  if (error instanceof SdkHttpError) return createStatusError(error.status);
  if (error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout) {
    return new HttpError("timeout", `no response or progress within ${REQUEST_TIMEOUT_MS} ms`);
  }
  return new McpError("malformed", "the response does not conform to a supported protocol version", { cause: error });
}

/**
 * Tries `initialize` first and falls back to the stateless revision. The SDK's `auto` negotiation does the reverse,
 * which costs every server with sessions one more round trip.
 */
export async function initializeSession(context: RequestContext): Promise<SessionState> {
  const client = createClient();
  const adapter = new RequestAdapter(context);
  try {
    await client.connect(adapter, { timeout: REQUEST_TIMEOUT_MS });
    return adapter.state as SessionState;
  } catch (cause) {
    const error = translateError(cause);
    const isRejected = STATELESS_REJECTION_CODES.includes(getErrorDetails(error).rpcError?.code ?? 0);
    if (isRejected || adapter.state?.protocolVersion === STATELESS_VERSION)
      return { protocolVersion: STATELESS_VERSION };
    throw error;
  } finally {
    await client.close();
  }
}

/** Sends `request` once and returns its unvalidated result. Rejects with an `AppError`, or with `signal.reason`. */
export async function sendRpcRequest(
  context: RequestContext,
  state: SessionState,
  { method, params, paramHeaders, signal, onProgress }: RpcRequest,
): Promise<JsonObject> {
  const isStateless = state.protocolVersion === STATELESS_VERSION;
  const client = createClient();
  // An accepted result type is checked against `resultSchema` only.
  client.acceptResultType(method, "complete");
  client.acceptResultType(method, "input_required");
  client.setNotificationHandler("notifications/tools/list_changed", context.hooks.onToolListChanged);
  try {
    await client.connect(new RequestAdapter(context, state), isStateless ? STATELESS_CONNECT_OPTIONS : undefined);
    return await client.request({ method, params }, resultSchema, {
      signal,
      headers: isStateless ? paramHeaders : undefined,
      onprogress: onProgress,
      timeout: REQUEST_TIMEOUT_MS,
      resetTimeoutOnProgress: true,
    });
  } catch (error) {
    signal?.throwIfAborted();
    throw translateError(error);
  } finally {
    await client.close();
  }
}

export const terminateSession = (endpoint: Endpoint, state: SessionState): Promise<void> =>
  sendOneWay(endpoint, state, "terminate", (transport) => transport.terminateSession());
