// The Bot Framework token service, which stores users' tokens for the bot's OAuth connections.
import * as z from "zod";
import { TokenError, type UserTokenService } from "../domain/credentials.ts";
import type { Caller } from "../domain/inbound.ts";
import { type HttpRequest, type HttpResponse, parseRetryAfterMs } from "../lib/http.ts";
import { sendWithIdleTimeout } from "../lib/idle-timeout.ts";
import { type RetryOptions, retry } from "../lib/retry.ts";
import { SECOND } from "../lib/time.ts";
import type { Settings } from "../settings.ts";
import { wording } from "../wording.ts";
import { getChannelId } from "./activity.ts";
import type { BotIdentity } from "./bot-identity.ts";
import type { Attachment } from "./outgoing-activity.ts";

const IDLE_TIMEOUT_MS = 4 * SECOND;
/** One short retry, since a user is waiting. An attempt rejects only on a transient failure. */
const RETRY_OPTIONS: RetryOptions = {
  isRetryable: () => true,
  maxAttempts: 2,
  initialDelayMs: 200,
  maxDelayMs: SECOND,
  maxRetryAfterMs: 2 * SECOND,
};

const tokenSchema = z.object({ token: z.string().min(1) });
const signInResourceSchema = z.object({
  signInLink: z.string(),
  tokenExchangeResource: z.unknown().optional(),
  tokenPostResource: z.unknown().optional(),
});

/** Every method rejects with `TokenError`. */
export interface TokenService extends UserTokenService {
  /** With `code`, completes a sign-in. */
  getToken(caller: Caller, connection: string, code?: string): Promise<string | undefined>;
  exchangeToken(caller: Caller, connection: string, ssoToken: string): Promise<void>;
  createSignInCard(caller: Caller, connection: string): Promise<Attachment>;
}

const isTransientStatus = (status: number): boolean => status >= 500 || status === 429;

const createStatusError = ({ status }: HttpResponse): TokenError =>
  new TokenError(isTransientStatus(status) ? "unavailable" : "denied", `the token service responded with ${status}`);

const createUserQuery = ({ user, address }: Caller): Record<string, string> => ({
  userId: user.id,
  channelId: getChannelId(address),
});

export function createTokenService(settings: Settings, identity: BotIdentity): TokenService {
  function callService(path: string, query: Record<string, string>, request?: HttpRequest): Promise<HttpResponse> {
    const url = `${settings.BOT_TOKEN_SERVICE_URL}/api/${path}?${new URLSearchParams(query)}`;
    return retry(async () => {
      let response: HttpResponse;
      try {
        const headers = await identity.getHeaders();
        response = await sendWithIdleTimeout("token service", url, {
          ...request,
          headers,
          idleTimeoutMs: IDLE_TIMEOUT_MS,
        });
      } catch (cause) {
        throw new TokenError("unavailable", "the token service request got no response", { cause });
      }
      if (!isTransientStatus(response.status)) return response;
      throw Object.assign(createStatusError(response), { retryAfterMs: parseRetryAfterMs(response.headers) });
    }, RETRY_OPTIONS);
  }

  return {
    async getToken(caller, connectionName, code) {
      const query = { ...createUserQuery(caller), connectionName, ...(code && { code }) };
      const response = await callService("usertoken/GetToken", query);
      if (!response.ok && response.status !== 404) throw createStatusError(response);
      return tokenSchema.safeParse(response.json()).data?.token;
    },

    async exchangeToken(caller, connectionName, token) {
      const query = { ...createUserQuery(caller), connectionName };
      const response = await callService("usertoken/exchange", query, { json: { token } });
      if (!response.ok || !tokenSchema.safeParse(response.json()).success) throw createStatusError(response);
    },

    async signOut(caller) {
      const response = await callService("usertoken/SignOut", createUserQuery(caller), { method: "DELETE" });
      if (!response.ok && response.status !== 404) throw createStatusError(response);
    },

    async createSignInCard({ address, user }, connectionName) {
      const conversation = {
        activityId: address.activityId,
        channelId: getChannelId(address),
        serviceUrl: address.serviceUrl,
        bot: { id: address.botId },
        user: { id: user.id, aadObjectId: user.objectId },
        conversation: { id: address.conversationId, tenantId: address.tenantId },
      };
      // Without `msAppId`, the response has no `tokenExchangeResource`, which silent sign-on requires.
      const state = JSON.stringify({ connectionName, msAppId: settings.BOT_APP_ID, conversation });
      const response = await callService("botsignin/GetSignInResource", {
        state: Buffer.from(state).toString("base64"),
      });
      const resource = signInResourceSchema.safeParse(response.json()).data;
      if (!resource) throw createStatusError(response);
      return {
        contentType: "application/vnd.microsoft.card.oauth",
        content: {
          text: wording.signIn.card,
          connectionName,
          // Teams does not support silent sign-on in a channel.
          tokenExchangeResource: address.scope === "channel" ? undefined : resource.tokenExchangeResource,
          tokenPostResource: resource.tokenPostResource,
          buttons: [{ type: "signin", title: wording.signIn.button, value: resource.signInLink }],
        },
      };
    },
  };
}
