// The Bot Framework token service, which holds each user's token for each OAuth connection.
import { randomInt, randomUUID } from "node:crypto";
import * as z from "zod";
import { parseJson } from "../../../shared/lib/json.ts";
import { HOUR } from "../../../shared/lib/time.ts";
import type { Entra } from "../entra.ts";
import {
  createNotFoundError,
  type KeyValueStore,
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
  parseOrReject,
} from "../service.ts";
import { AGENT365_AUDIENCE, CONNECTOR_AUDIENCE, getObjectId, SSO_AUDIENCE } from "../tenant.ts";

export const CONNECTIONS = { agent365: "agent365", sso: "sso" };

const signInStateSchema = z.object({
  connectionName: z.string(),
  msAppId: z.string().optional(),
  conversation: z.object({ user: z.object({ id: z.string() }) }),
});

type User = { id: string };

export class MockTokenService extends MockService {
  readonly settings = { BOT_TOKEN_SERVICE_URL: `${this.origin}/tokens` };
  /** The audience of each connection's tokens. Add one for a server that has its own connection. */
  readonly connections = new Map([
    [CONNECTIONS.agent365, AGENT365_AUDIENCE],
    [CONNECTIONS.sso, SSO_AUDIENCE],
  ]);
  /** The state of a user for whom neither `signIn` nor `signOut` has been called. */
  signedInByDefault = true;
  /** The connections to which `signedInByDefault` does not apply. */
  readonly initiallySignedOutConnections = new Set<string>();
  /** By user id and connection. */
  signInStates: KeyValueStore<boolean> = new Map();
  readonly #entra: Entra;
  readonly #signInCodes = new Map<string, string>();

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  /** `connection` defaults to all connections. */
  signIn(user: User, connection?: string): void {
    this.#setSignedIn(user, connection, true);
  }

  signOut(user: User, connection?: string): void {
    this.#setSignedIn(user, connection, false);
  }

  isSignedIn({ id }: User, connection: string): boolean {
    const defaultState = this.signedInByDefault && !this.initiallySignedOutConnections.has(connection);
    return this.signInStates.get(`${id} ${connection}`) ?? defaultState;
  }

  /** Returns the single-use, six-digit code that the sign-in page shows. */
  createSignInCode({ id }: User, connection: string): string {
    const code = String(randomInt(100_000, 1_000_000));
    this.#signInCodes.set(`${id} ${connection}`, code);
    return code;
  }

  /** Returns the token that a Teams client acquires silently and sends in `signin/tokenExchange`. */
  createSsoToken(user: User): Promise<string> {
    return this.createToken(user, CONNECTIONS.sso);
  }

  createToken({ id }: User, connection: string): Promise<string> {
    return this.#entra.issueToken(this.#getAudience(connection), { oid: getObjectId(id), scp: "access_as_user" });
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    const { method, path, query, json } = request;
    const user = { id: query.get("userId") ?? "" };
    const connection = query.get("connectionName") ?? "";
    if (path === "/tokens/sign-in") {
      return { status: 200, headers: { "content-type": "text/plain" }, body: this.createSignInCode(user, connection) };
    }
    await this.#entra.signer.requireToken(request.token, CONNECTOR_AUDIENCE);
    const route = `${method} ${path.slice("/tokens/api/".length).toLowerCase()}`;
    if (route === "GET botsignin/getsigninresource") return { status: 200, json: this.#createSignInResource(query) };
    if (!user.id.startsWith("29:") || !query.get("channelId")) {
      throw new MockHttpError(400, "BadArgument", "A Teams user id and a channel id are required");
    }
    switch (route) {
      case "GET usertoken/gettoken": {
        const key = `${user.id} ${connection}`;
        const code = query.get("code");
        if (code && code === this.#signInCodes.get(key) && this.#signInCodes.delete(key)) this.signIn(user, connection);
        return this.#createTokenResponse(user, connection);
      }
      case "GET usertoken/gettokenorsigninresource": {
        const { status, json: tokenResponse } = await this.#createTokenResponse(user, connection);
        return {
          status: 200,
          json: status === 200 ? { tokenResponse } : { signInResource: this.#createSignInResource(query) },
        };
      }
      case "POST usertoken/exchange": {
        const { token } = parseOrReject(z.object({ token: z.string() }), json, "BadArgument");
        const claims = await this.#entra.signer.verifyToken(token, SSO_AUDIENCE);
        if (claims?.oid !== getObjectId(user.id))
          throw new MockHttpError(400, "BadArgument", "The token cannot be exchanged");
        if (this.#entra.unconsentedAudiences.has(this.#getAudience(connection))) {
          throw new MockHttpError(412, "ConsentRequired", "The user has not consented");
        }
        this.signIn(user, connection);
        return this.#createTokenResponse(user, connection);
      }
      case "DELETE usertoken/signout":
        this.signOut(user, connection || undefined);
        return { status: 200 };
      case "GET usertoken/gettokenstatus": {
        const names = [...this.connections.keys()];
        return {
          status: 200,
          json: names.map((name) => ({ connectionName: name, hasToken: this.isSignedIn(user, name) })),
        };
      }
      default:
        throw createNotFoundError(request);
    }
  }

  #setSignedIn({ id }: User, connection: string | undefined, signedIn: boolean): void {
    for (const name of connection ? [connection] : this.connections.keys())
      this.signInStates.set(`${id} ${name}`, signedIn);
  }

  #getAudience(connection: string): string {
    const audience = this.connections.get(connection);
    if (audience) return audience;
    throw new MockHttpError(400, "ServiceError", `Could not find Connection Setting with name ${connection}`);
  }

  async #createTokenResponse(user: User, connectionName: string): Promise<MockResponse> {
    const token = await this.createToken(user, connectionName);
    if (!this.isSignedIn(user, connectionName)) return { status: 404 };
    const expiration = new Date(Date.now() + HOUR / 2).toISOString();
    return { status: 200, json: { channelId: "msteams", connectionName, token, expiration } };
  }

  #createSignInResource(query: URLSearchParams): object {
    const state = parseJson(Buffer.from(query.get("state") ?? "", "base64").toString());
    const { connectionName, msAppId, conversation } = parseOrReject(signInStateSchema, state, "BadArgument");
    this.#getAudience(connectionName);
    return {
      signInLink: `${this.origin}/tokens/sign-in?${new URLSearchParams({ userId: conversation.user.id, connectionName })}`,
      tokenExchangeResource: msAppId ? { id: randomUUID(), uri: SSO_AUDIENCE, providerId: "entra" } : undefined,
      tokenPostResource: { sasUrl: `${this.origin}/tokens/post` },
    };
  }
}
