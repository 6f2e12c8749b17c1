// The Bot Connector REST client: routes, retries and throttling.
import * as z from "zod";
import type { Address, Caller } from "../domain/inbound.ts";
import { HttpError, type HttpResponse, parseRetryAfterMs, sendRequest } from "../lib/http.ts";
import { log } from "../lib/log.ts";
import { retry } from "../lib/retry.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import { sleep, withTimeout } from "../lib/timeout.ts";
import { isMessageId } from "./activity.ts";
import type { BotIdentity } from "./bot-identity.ts";
import {
  isConnectorError,
  mapErrorResponse,
  mapTransportError,
  NotProcessedError,
  ThrottledError,
} from "./connector-errors.ts";
import type { OutgoingActivity } from "./outgoing-activity.ts";
import { Throttle } from "./throttle.ts";

const MAX_ATTEMPTS = 5;
const REQUEST_TIMEOUT_MS = 10 * SECOND;
/** How long the response to a placeholder's POST is still read, in order to delete a message that arrived too late. */
const LATE_RESPONSE_TIMEOUT_MS = MINUTE;
const MAX_THROTTLED_MS = MINUTE;
const DEFAULT_RETRY_AFTER_MS = SECOND;
/** The documented minimum between the requests of a stream. Microsoft's own SDK does not keep to it. */
const STREAM_INTERVAL_MS = SECOND;
/** How long `STREAM_INTERVAL_MS` applies to first texts and finals after Teams has enforced it. */
const STREAM_PACING_TTL_MS = 10 * MINUTE;

export interface SendOptions {
  /** A 429 does not count as an attempt. */
  maxAttempts?: number;
  /** Disables retries of a request that may have been processed. */
  atMostOnce?: boolean;
  /** Under throttling, a `final` (the default) goes before a `placeholder`, and a `draft` fails without being sent. */
  priority?: "final" | "placeholder" | "draft";
  /** A placeholder whose final message is ready goes before other placeholders. */
  isFinalReady?(): boolean;
  /** How long the request may wait under throttling before it fails with `ThrottledError`. */
  maxThrottledMs?: number;
  /** The message has no content yet, so it is deleted if its id arrives after the request has timed out. */
  isPlaceholder?: boolean;
  /** Epoch milliseconds at which Teams accepted the previous request of the same stream. */
  previousStreamRequestAt?: number;
  /** Awaited before each attempt. Its rejection fails the request. */
  beforeAttempt?(): Promise<void>;
  /** Aborts a wait under throttling. Does not cancel a request in flight, whose response may hold a message id. */
  signal?: AbortSignal;
}

/** A request with `address.isPrivate` is a targeted message, which only `recipient.user` sees. */
export interface Connector {
  /** Resolves to the new message's id, if the response has one. A retry can create a duplicate. */
  postActivity(recipient: Caller, activity: OutgoingActivity, options?: SendOptions): Promise<string | undefined>;
  updateActivity(recipient: Caller, id: string, activity: OutgoingActivity, options?: SendOptions): Promise<unknown>;
  deleteActivity(recipient: Caller, id: string, options?: SendOptions): Promise<unknown>;
  /** Deletes a placeholder that no attempt will fill. Never rejects. */
  discardPlaceholder(recipient: Caller, id: string): Promise<void>;
  /** Whether drafts to `recipient` are suspended. */
  isThrottled(recipient: Caller): boolean;
  /** Returns the remainder of the conversation's latest `Retry-After`. */
  getRetryAfterMs(recipient: Pick<Caller, "address">): number;
}

interface ConnectorRequest {
  method: "POST" | "PUT" | "DELETE";
  activityId?: string;
  json?: unknown;
}

/** Makes messages targeted in a group or channel. A personal chat is unaffected. */
export const toPrivateRecipient = ({ address, user }: Caller): Caller => ({
  address: { ...address, isPrivate: address.scope !== "personal" },
  user,
});

const responseSchema = z
  .object({ id: z.string().nullish(), error: z.object({ code: z.string().nullish() }).nullish() })
  .catch({});

function buildActivityUrl({ serviceUrl, conversationId, isPrivate }: Address, activityId?: string): string {
  const conversation = `${serviceUrl.replace(/\/?$/, "/")}v3/conversations/${encodeURIComponent(conversationId)}`;
  const activity = activityId ? `/${encodeURIComponent(activityId)}` : "";
  return `${conversation}/activities${activity}${isPrivate ? "?isTargetedActivity=true" : ""}`;
}

function getRank({ priority = "final", isFinalReady }: SendOptions): number {
  if (priority === "final") return 0;
  return isFinalReady?.() ? 1 : 2;
}

export function createConnector(identity: BotIdentity): Connector {
  const throttle = new Throttle();
  let streamPacingExpiresAt = 0;

  async function discardPlaceholder(address: Address, activityId: string): Promise<void> {
    await sendWithRetry(address, { method: "DELETE", activityId }, { priority: "placeholder" }).catch((error) =>
      log.warn("teams.placeholder_not_deleted", { error }),
    );
  }

  async function fetchResponse(
    address: Address,
    request: ConnectorRequest,
    options: SendOptions,
  ): Promise<HttpResponse> {
    const { method, activityId, json } = request;
    const headers = await identity.getHeaders(address);
    const timeoutMs = options.isPlaceholder ? LATE_RESPONSE_TIMEOUT_MS : REQUEST_TIMEOUT_MS;
    const pendingResponse = sendRequest(buildActivityUrl(address, activityId), { method, json, headers, timeoutMs });
    const response = await (options.isPlaceholder ? withTimeout(REQUEST_TIMEOUT_MS, pendingResponse) : pendingResponse);
    if (response) return response;
    pendingResponse
      .then((lateResponse) => responseSchema.parse(lateResponse.json()).id)
      .then((id) => (id ? discardPlaceholder(address, id) : undefined))
      .catch(() => {});
    throw new HttpError("timeout", `the connector request timed out after ${REQUEST_TIMEOUT_MS} ms`);
  }

  /** Waits until the rate limits allow the request. Rejects with `ThrottledError` for a draft, and at `deadline`. */
  async function waitForSlot({ conversationId }: Address, options: SendOptions, deadline: number): Promise<void> {
    const waitOptions = { getRank: (): number => getRank(options), deadline, signal: options.signal };
    if (options.priority !== "draft" && (await throttle.waitForSlot(conversationId, waitOptions))) return;
    throw new ThrottledError("unavailable", "the request was not sent, because Teams is throttling");
  }

  async function sendOnce(
    address: Address,
    request: ConnectorRequest,
    options: SendOptions,
    deadline: number,
  ): Promise<string | undefined> {
    const { conversationId } = address;
    const getStreamDelayMs = (): number => (options.previousStreamRequestAt ?? 0) + STREAM_INTERVAL_MS - Date.now();
    if (Date.now() < streamPacingExpiresAt && getStreamDelayMs() > 0) await sleep(getStreamDelayMs(), options.signal);
    if (throttle.isActive(conversationId)) await waitForSlot(address, options, deadline);
    await options.beforeAttempt?.();
    const isUnpaced = getStreamDelayMs() > 0 && Date.now() >= streamPacingExpiresAt;
    const response = await fetchResponse(address, request, options).catch((cause) => {
      throw mapTransportError(cause);
    });
    const body = responseSchema.parse(response.json());
    if (response.ok && !body.error) {
      throttle.recordAccepted(conversationId);
      return body.id ?? undefined;
    }
    const retryAfterMs = parseRetryAfterMs(response.headers);
    if (response.status === 429 && isUnpaced) streamPacingExpiresAt = Date.now() + STREAM_PACING_TTL_MS;
    if (response.status === 429 || retryAfterMs) {
      throttle.recordThrottled(conversationId, retryAfterMs || DEFAULT_RETRY_AFTER_MS, isUnpaced);
    }
    const serviceCode = body.error?.code?.match(/^[\w ]{1,60}$/)?.[0] ?? "";
    const message = `the connector responded to ${request.method} with ${response.status} ${serviceCode}`.trim();
    throw mapErrorResponse(response, address, message);
  }

  function sendWithRetry(
    address: Address,
    request: ConnectorRequest,
    options: SendOptions = {},
  ): Promise<string | undefined> {
    const { maxAttempts = MAX_ATTEMPTS, maxThrottledMs = MAX_THROTTLED_MS, atMostOnce, priority } = options;
    const deadline = Date.now() + maxThrottledMs;
    const send = (): Promise<string | undefined> => sendOnce(address, request, options, deadline);
    const isRequeued = (error: unknown): boolean =>
      error instanceof ThrottledError && error.status === 429 && priority !== "draft";
    // After a 429 the throttle determines the delay, so that the request keeps its priority while it waits.
    const runAttempt = (): Promise<string | undefined> =>
      send().catch((error) => {
        if (!isRequeued(error)) throw error;
        return retry(send, { isRetryable: isRequeued, initialDelayMs: 2, maxDelayMs: 2 });
      });
    const isRetryable = (error: unknown): boolean =>
      isConnectorError(error, "unavailable") &&
      !(error instanceof ThrottledError) &&
      (!atMostOnce || error instanceof NotProcessedError);
    return retry(runAttempt, { isRetryable, maxAttempts, initialDelayMs: 400, maxDelayMs: 4 * SECOND });
  }

  return {
    postActivity(caller, activity, options) {
      const { address, user } = caller;
      const replyToId = isMessageId(address.activityId) ? address.activityId : undefined;
      // Both a targeted message and a sign-in card's silent sign-on require `recipient`.
      const needsRecipient = address.isPrivate || activity.attachments;
      const recipient = needsRecipient && { id: user.id, ...(address.isPrivate && { isTargeted: true }) };
      return sendWithRetry(address, { method: "POST", json: { ...activity, replyToId, recipient } }, options);
    },
    updateActivity: ({ address }, id, activity, options) =>
      sendWithRetry(address, { method: "PUT", activityId: id, json: { ...activity, id } }, options),
    deleteActivity: ({ address }, id, options) => sendWithRetry(address, { method: "DELETE", activityId: id }, options),
    discardPlaceholder: ({ address }, id) => discardPlaceholder(address, id),
    isThrottled: ({ address }) => throttle.isActive(address.conversationId),
    getRetryAfterMs: ({ address }) => throttle.getRetryAfterMs(address.conversationId),
  };
}
