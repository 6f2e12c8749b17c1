// The connector's look-ups about a sender: their tenant, and the id of their personal chat. Results are cached.
import * as z from "zod";
import type { Caller } from "../domain/inbound.ts";
import { createCache } from "../lib/cache.ts";
import { AppError } from "../lib/errors.ts";
import { type HttpResponse, parseRetryAfterMs, sendRequest } from "../lib/http.ts";
import { type RetryOptions, retry } from "../lib/retry.ts";
import { HOUR, SECOND } from "../lib/time.ts";
import type { BotIdentity } from "./bot-identity.ts";

const CACHE_OPTIONS = { max: 10_000, ttl: HOUR, ignoreFetchAbort: true };
const REQUEST_TIMEOUT_MS = 4 * SECOND;
/** Ends before Teams redelivers the activity. */
const RETRY_OPTIONS: RetryOptions = {
  isRetryable: () => true,
  initialDelayMs: 400,
  maxDelayMs: 2 * SECOND,
  maxElapsedMs: 8 * SECOND,
};

const memberSchema = z.object({ tenantId: z.string().nullish(), userRole: z.string().nullish() });
const conversationSchema = z.object({ id: z.string().min(1) });

export type Member = z.infer<typeof memberSchema>;

/** Both methods resolve to undefined if the connector refuses the request, and reject if it is unavailable. */
export interface Roster {
  getMember(caller: Caller): Promise<Member | undefined>;
  getPersonalChatId(caller: Caller): Promise<string | undefined>;
}

export function createRoster(identity: BotIdentity): Roster {
  function callConnector({ address }: Caller, path: string, json?: unknown): Promise<HttpResponse> {
    const url = `${address.serviceUrl.replace(/\/?$/, "/")}v3/conversations${path}`;
    return retry(async () => {
      const headers = await identity.getHeaders(address);
      const response = await sendRequest(url, { headers, json, timeoutMs: REQUEST_TIMEOUT_MS });
      if (response.status < 500 && ![408, 412, 429].includes(response.status)) return response;
      const error = new AppError("unavailable", `the connector responded to a look-up with ${response.status}`);
      throw Object.assign(error, { retryAfterMs: parseRetryAfterMs(response.headers) });
    }, RETRY_OPTIONS);
  }

  const members = createCache<string, Member, Caller>({
    ...CACHE_OPTIONS,
    async fetchMethod(userId, _stale, { context: caller }) {
      const path = `/${encodeURIComponent(caller.address.conversationId)}/members/${encodeURIComponent(userId)}`;
      const response = await callConnector(caller, path);
      return response.ok ? memberSchema.safeParse(response.json()).data : undefined;
    },
  });

  const personalChatIds = createCache<string, string, Caller>({
    ...CACHE_OPTIONS,
    async fetchMethod(_key, _stale, { context: caller }) {
      const { address, user } = caller;
      // This route returns the existing chat, and posts nothing.
      const response = await callConnector(caller, "", {
        isGroup: false,
        bot: { id: address.botId },
        members: [{ id: user.id }],
        channelData: { tenant: { id: address.tenantId } },
      });
      return response.ok ? conversationSchema.safeParse(response.json()).data?.id : undefined;
    },
  });

  return {
    getMember: (caller) => members.fetch(caller.user.id, { context: caller }),
    getPersonalChatId: (caller) =>
      personalChatIds.fetch(`${caller.address.botId} ${caller.user.id}`, { context: caller }),
  };
}
