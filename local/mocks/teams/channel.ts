// The Teams channel: publishes its signing keys and posts authenticated activities to the bot.
import { sendRequest } from "../../../shared/lib/http.ts";
import { MINUTE } from "../../../shared/lib/time.ts";
import type { Entra } from "../entra.ts";
import { createNotFoundError, type MockContext, type MockRequest, type MockResponse, MockService } from "../service.ts";
import { AGENT_MESSAGING_APP_ID, APP_ID, CONNECTOR_AUDIENCE } from "../tenant.ts";
import { type Claims, TokenSigner } from "../token-signer.ts";

export type Activity = { type: string; id: string } & Record<string, unknown>;

export interface BotResponse {
  status: number;
  body: unknown;
}

export class MockChannel extends MockService {
  readonly serviceUrl = `${this.origin}/connector/emea/`;
  readonly settings = { BOT_OPENID_METADATA_URL: `${this.origin}/v1/.well-known/openidconfiguration` };
  readonly #entra: Entra;
  #currentSigner = new TokenSigner();
  readonly #endorsementsBySigner = new Map([[this.#currentSigner, ["msteams"]]]);

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  /** Publishes a new key and signs subsequent tokens with it. */
  rotateKey(): void {
    this.#currentSigner = this.publishKey(["msteams"]);
  }

  publishKey(endorsements: string[]): TokenSigner {
    const signer = new TokenSigner();
    this.#endorsementsBySigner.set(signer, endorsements);
    return signer;
  }

  /** Creates the channel's token; `claims` override the defaults. An unpublished `signer` uses the current key's id. */
  createToken(claims: Claims = {}, signer: TokenSigner = this.#currentSigner): Promise<string> {
    const { kid } = this.#endorsementsBySigner.has(signer) ? signer : this.#currentSigner;
    return signer.signToken({ iss: CONNECTOR_AUDIENCE, aud: APP_ID, serviceurl: this.serviceUrl, ...claims }, kid);
  }

  /** Creates the token of Agent 365, which Entra issues and which has no `serviceurl` claim. */
  createAgenticToken(claims: Claims = {}): Promise<string> {
    return this.#entra.issueToken(APP_ID, { appid: AGENT_MESSAGING_APP_ID, azp: AGENT_MESSAGING_APP_ID, ...claims });
  }

  /** Posts to the bot's messages URL. If `token` is null, there is no Authorization header. */
  async postActivity(botUrl: string, activity: unknown, token?: string | null): Promise<BotResponse> {
    const bearer = token === undefined ? await this.createToken() : token;
    const headers: Record<string, string> = bearer ? { authorization: `Bearer ${bearer}` } : {};
    const response = await sendRequest(botUrl, { json: activity, headers, timeoutMs: 2 * MINUTE });
    return { status: response.status, body: response.json() };
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    if (request.path === "/v1/.well-known/openidconfiguration") {
      const jwks_uri = `${this.origin}/v1/.well-known/keys`;
      const json = { issuer: CONNECTOR_AUDIENCE, jwks_uri, id_token_signing_alg_values_supported: ["RS256"] };
      return { status: 200, json };
    }
    if (request.path !== "/v1/.well-known/keys") throw createNotFoundError(request);
    const keys = [...this.#endorsementsBySigner].map(async ([key, endorsements]) => ({
      ...(await key.getPublicKey()),
      endorsements,
    }));
    return { status: 200, json: { keys: await Promise.all(keys) } };
  }
}
