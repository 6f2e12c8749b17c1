// Classifies the failures of Bot Connector requests.
import { TokenError } from "../domain/credentials.ts";
import { type Address, isShared } from "../domain/inbound.ts";
import { AppError } from "../lib/errors.ts";
import { HttpError, type HttpResponse } from "../lib/http.ts";

const CONVERSATION_GONE =
  /BotDisabledByAdmin|BotNotInConversationRoster|ConversationBlockedByUser|MessageWritesBlocked|ConversationNotFound/;

type ConnectorErrorCode =
  /** Throttled, failing or unreachable. The request may have been processed, and may succeed later. */
  | "unavailable"
  /** The user pressed Stop in a personal chat. */
  | "cancelled"
  /** The bot was blocked or removed. */
  | "gone"
  /** The stream already has its final message. */
  | "completed"
  /** The activity's content was rejected. A simpler activity may be accepted. */
  | "content"
  | "forbidden"
  | "refused";

export class ConnectorError extends AppError<ConnectorErrorCode> {
  /** The response's HTTP status, if there was a response. */
  status: number | undefined;
}

/** The connector did not process the request, so a retry cannot create a duplicate. */
export class NotProcessedError extends ConnectorError {}

/** Teams responded with 429, or the request was not sent because of an earlier 429. */
export class ThrottledError extends NotProcessedError {}

export const isConnectorError = (error: unknown, ...codes: ConnectorErrorCode[]): error is ConnectorError =>
  error instanceof ConnectorError && codes.includes(error.code);

/** Whether Teams rejected this request permanently, but may accept a different one in the same conversation. */
export const isRejection = (error: unknown): error is ConnectorError =>
  isConnectorError(error, "completed", "content", "forbidden", "refused");

/** Whether the request timed out, here or at a gateway, so that Teams may still process it at any later time. */
export const isConnectorTimeout = (error: unknown): boolean =>
  error instanceof ConnectorError &&
  (error.status === 504 || (error.cause instanceof HttpError && error.cause.code === "timeout"));

function classifyFailure({ status, ok, bytes }: HttpResponse, address: Address): ConnectorErrorCode {
  // A 202 with an error body means that a stream update arrived out of order and was discarded.
  if (ok || status >= 500 || [408, 412, 429].includes(status)) return "unavailable";
  const body = bytes.toString();
  if (CONVERSATION_GONE.test(body)) return "gone";
  // Any member can press Stop, and Teams does not say who did. In a group it ends the stream, but not the answer.
  if (status === 403 && /cancell?ed/i.test(body)) return isShared(address) ? "forbidden" : "cancelled";
  if (/already completed/i.test(body)) return "completed";
  if (status === 400 || status === 413 || /size too large/i.test(body)) return "content";
  return status === 403 ? "forbidden" : "refused";
}

export function mapErrorResponse(response: HttpResponse, address: Address, message: string): ConnectorError {
  const { status } = response;
  const ErrorClass = status === 429 ? ThrottledError : [412, 503].includes(status) ? NotProcessedError : ConnectorError;
  return Object.assign(new ErrorClass(classifyFailure(response, address), message), { status });
}

/** Maps a failure to get a token or a response. Returns `cause` itself if it is not transient. */
export function mapTransportError(cause: unknown): unknown {
  const isTransient = cause instanceof HttpError || (cause instanceof TokenError && cause.code === "unavailable");
  if (!isTransient) return cause;
  const ErrorClass = cause instanceof HttpError && cause.code !== "unreachable" ? ConnectorError : NotProcessedError;
  return new ErrorClass("unavailable", "the connector request got no response", { cause });
}
