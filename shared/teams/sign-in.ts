// The activities that complete a sign-in. Each one that succeeds resumes the requests that were waiting for it.
import * as z from "zod";
import { TokenError } from "../domain/credentials.ts";
import type { InboundEvent } from "../domain/inbound.ts";
import { log } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import type { ReplyService } from "../turns/delivery/reply.ts";
import type { AcceptedTurn, Inbox } from "../turns/intake/inbox.ts";
import { wording } from "../wording.ts";
import { toPrivateRecipient } from "./connector.ts";
import { type ActivityHandler, type EndpointResponse, OK_RESPONSE, respondAfterTurn } from "./handler.ts";
import type { TokenService } from "./token-service.ts";

const tokenExchangeSchema = z.object({ id: z.string(), connectionName: z.string(), token: z.string() });
const verifyStateSchema = z.object({ state: z.string().min(1) });
const failureSchema = z.object({ code: z.string().regex(/^\w{1,40}$/) });

interface SignInDependencies {
  inbox: Pick<Inbox, "completeSignIn" | "listPendingConnections" | "runOnce">;
  tokenService: Pick<TokenService, "getToken" | "exchangeToken">;
  replies: Pick<ReplyService, "sendNotice">;
  /** The names of all configured OAuth connections. */
  connections: readonly string[];
}

export interface SignInHandlers {
  /** Silent sign-on. Each of the user's open clients sends the same exchange. */
  handleTokenExchange: ActivityHandler;
  /** The sign-in window closed. Its code does not identify the connection. */
  handleVerifyState: ActivityHandler;
  handleFailure: ActivityHandler;
  /** Resolves to undefined unless `text` is a six-digit code and a sign-in is pending. A code never becomes a turn. */
  handleTypedCode(text: string, event: InboundEvent): Promise<EndpointResponse | undefined>;
}

export function listOAuthConnections({ BOT_OAUTH_CONNECTION, BOT_SSO_CONNECTION, MCP_SERVERS }: Settings): string[] {
  const serverConnections = MCP_SERVERS.map(({ auth }) => (auth.type === "oauth" ? auth.connection : undefined));
  const names = new Set([BOT_OAUTH_CONNECTION, BOT_SSO_CONNECTION, ...serverConnections]);
  return [...names].filter((name) => name !== undefined);
}

export function createSignInHandlers({
  inbox,
  tokenService,
  replies,
  connections,
}: SignInDependencies): SignInHandlers {
  /** Derives a new `eventId`, since `inbox.runOnce` has recorded the original. */
  const resumeRequest = (event: InboundEvent, connection: string): Promise<AcceptedTurn> =>
    inbox.completeSignIn({ ...event, eventId: `signed-in:${event.eventId}` }, connection);

  const notifyUser = (event: InboundEvent, text: string): Promise<void> =>
    replies.sendNotice(toPrivateRecipient(event), text);

  async function hasToken(event: InboundEvent, connection: string, code?: string): Promise<boolean> {
    try {
      return Boolean(await tokenService.getToken(event, connection, code));
    } catch (error) {
      log.warn("teams.sign_in_failed", { connection, error });
      return false;
    }
  }

  /**
   * Returns those of `candidates` that the user is signed in to once `code` has been tried on each. A code works once,
   * so a connection that rejects it may have been signed in to by an earlier click.
   */
  async function redeemCode(event: InboundEvent, candidates: readonly string[], code: string): Promise<string[]> {
    const signedIn: string[] = [];
    for (const connection of candidates) {
      if ((await hasToken(event, connection, code)) || (await hasToken(event, connection))) signedIn.push(connection);
    }
    return signedIn;
  }

  async function resumeRequests(event: InboundEvent, signedIn: readonly string[]): Promise<AcceptedTurn> {
    const completions: Promise<void>[] = [];
    for (const connection of signedIn) completions.push((await resumeRequest(event, connection)).done);
    return { done: Promise.all(completions).then(() => {}) };
  }

  return {
    async handleTokenExchange({ value }, event) {
      const request = tokenExchangeSchema.safeParse(value).data;
      if (!request) return { status: 400 };
      const { id, connectionName, token } = request;
      const exchangeEvent = { ...event, eventId: `exchange:${event.user.id}:${id}` };
      try {
        await inbox.runOnce(exchangeEvent, async () => {
          await tokenService.exchangeToken(event, connectionName, token);
          await resumeRequest(exchangeEvent, connectionName);
        });
        return OK_RESPONSE;
      } catch (error) {
        if (!(error instanceof TokenError)) throw error;
        log.info("teams.exchange_refused", { error });
        // On 412, Teams prompts for consent or shows the card's button.
        return { status: 412, jsonBody: { id, connectionName, failureDetail: error.message } };
      }
    },

    async handleVerifyState({ value }, event) {
      const code = verifyStateSchema.safeParse(value).data?.state;
      if (!code) return { status: 404 };
      try {
        // A double click sends one code twice. The second invoke must not overtake the first, which is redeeming it.
        await inbox.runOnce({ ...event, eventId: `verify:${event.user.id}:${code}` }, async () => {
          const pending = await inbox.listPendingConnections(event);
          // A card still signs its user in after the question has expired.
          const signedIn = await redeemCode(event, pending.length ? pending : connections, code);
          if (!signedIn.length) throw new TokenError("denied", "the sign-in code yielded no token");
          if (pending.length) await resumeRequests(event, signedIn);
        });
        return OK_RESPONSE;
      } catch (error) {
        if (!(error instanceof TokenError)) throw error;
        await notifyUser(event, wording.signIn.incomplete);
        return { status: 412 };
      }
    },

    async handleFailure({ value, replyToId }, event) {
      const code = failureSchema.safeParse(value).data?.code.toLowerCase() ?? "unknown";
      log.warn("teams.sign_in_failed", { code });
      const eventId = `sign-in-failure:${event.user.id}:${replyToId ?? event.eventId}`;
      await inbox.runOnce({ ...event, eventId }, () => notifyUser(event, wording.signIn.failed(code)));
      return OK_RESPONSE;
    },

    async handleTypedCode(text, event) {
      const pending = /^\d{6}$/.test(text) ? await inbox.listPendingConnections(event) : [];
      if (!pending.length) return undefined;
      let turn: AcceptedTurn | undefined;
      // Records the message's own `eventId`, so that a redelivery is a duplicate even when no sign-in is pending.
      await inbox.runOnce(event, async () => {
        const signedIn = await redeemCode(event, pending, text);
        if (signedIn.length) turn = await resumeRequests(event, signedIn);
        else await notifyUser(event, wording.signIn.wrongCode);
      });
      return respondAfterTurn(turn);
    },
  };
}
