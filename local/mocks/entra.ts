// Mocks Microsoft Entra: the managed identity endpoint, the token endpoint and the signing keys.
import { SECOND } from "../../shared/lib/time.ts";
import { createNotFoundError, MockHttpError, type MockRequest, type MockResponse, MockService } from "./service.ts";
import { AGENT, APP_ID, CLIENT_SECRET, SSO_AUDIENCE, TENANT_ID } from "./tenant.ts";
import { type Claims, TOKEN_LIFETIME_SECONDS, TokenSigner } from "./token-signer.ts";

const IDENTITY_HEADER = "mock-identity-header";
const EXCHANGE_AUDIENCES = ["api://AzureADTokenExchange", "api://AzureAdTokenExchange"];
const ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ON_BEHALF_OF_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const OPENID_SCOPES = ["openid", "profile", "offline_access"];

const createOAuthError = (error: string, description: string, status = 400): MockHttpError =>
  new MockHttpError(status, error, description, { json: { error, error_description: description } });

export class Entra extends MockService {
  readonly signer = new TokenSigner();
  readonly issuer = `${this.origin}/${TENANT_ID}/v2.0`;
  /** Token requests for these audiences fail with AADSTS65001. */
  readonly unconsentedAudiences = new Set<string>();
  readonly settings = {
    AZURE_AUTHORITY_HOST: this.origin,
    IDENTITY_ENDPOINT: `${this.origin}/managed-identity`,
    IDENTITY_HEADER,
  };

  /** Issues an access token for the bot's app. A delegated token also needs `oid` and `scp` in `claims`. */
  issueToken(aud: string, claims: Claims = {}): Promise<string> {
    return this.signer.signToken({ iss: this.issuer, aud, tid: TENANT_ID, appid: APP_ID, azp: APP_ID, ...claims });
  }

  override reset(): void {
    super.reset();
    this.unconsentedAudiences.clear();
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    if (request.path.startsWith("/managed-identity")) return this.#handleManagedIdentityRequest(request);
    const [, tenant, ...rest] = request.path.split("/");
    const tenantUrl = `${this.origin}/${tenant}`;
    switch (`${request.method} ${rest.join("/")}`) {
      case "GET discovery/v2.0/keys":
        return { status: 200, json: { keys: [await this.signer.getPublicKey()] } };
      case "GET v2.0/.well-known/openid-configuration":
        return {
          status: 200,
          json: {
            issuer: `${tenantUrl}/v2.0`,
            jwks_uri: `${tenantUrl}/discovery/v2.0/keys`,
            token_endpoint: `${tenantUrl}/oauth2/v2.0/token`,
            authorization_endpoint: `${tenantUrl}/oauth2/v2.0/authorize`,
          },
        };
      case "POST oauth2/v2.0/token": {
        if (tenant !== TENANT_ID)
          throw createOAuthError("invalid_request", `AADSTS90002: Tenant '${tenant}' not found.`);
        const access_token = await this.#redeemGrant(new URLSearchParams(request.body));
        return { status: 200, json: { token_type: "Bearer", expires_in: TOKEN_LIFETIME_SECONDS, access_token } };
      }
      default:
        throw createNotFoundError(request);
    }
  }

  async #handleManagedIdentityRequest({ headers, query }: MockRequest): Promise<MockResponse> {
    const resource = query.get("resource");
    if (headers["x-identity-header"] !== IDENTITY_HEADER)
      throw createOAuthError("unauthorized", "Wrong identity header", 401);
    if (!resource) throw createOAuthError("invalid_request", "The resource parameter is required");
    const appid = query.get("client_id") ?? APP_ID;
    const access_token = await this.issueToken(resource.replace(/\/$/, ""), { appid, azp: appid });
    const expires_on = String(Math.floor(Date.now() / SECOND) + TOKEN_LIFETIME_SECONDS);
    return { status: 200, json: { access_token, expires_on, resource, token_type: "Bearer", client_id: appid } };
  }

  /** Returns the client id. The app sends its secret or a managed identity token; the agent sends an `fmi` token. */
  async #authenticateClient(form: URLSearchParams): Promise<string> {
    const client = form.get("client_id");
    if (client !== APP_ID && client !== AGENT.appId) {
      throw createOAuthError(
        "unauthorized_client",
        `AADSTS700016: Application '${client}' was not found in the directory.`,
      );
    }
    if (form.has("client_secret")) {
      if (client === APP_ID && form.get("client_secret") === CLIENT_SECRET) return client;
      throw createOAuthError("invalid_client", "AADSTS7000215: Invalid client secret provided.", 401);
    }
    const assertion = await this.signer.verifyToken(form.get("client_assertion"), ...EXCHANGE_AUDIENCES);
    if (form.get("client_assertion_type") === ASSERTION_TYPE && assertion && (assertion.fmi ?? APP_ID) === client) {
      return client;
    }
    throw createOAuthError("invalid_client", "AADSTS700213: No matching federated identity record found.", 401);
  }

  async #redeemGrant(form: URLSearchParams): Promise<string> {
    const client = await this.#authenticateClient(form);
    const scopes = (form.get("scope") ?? "").split(" ").filter((scope) => !OPENID_SCOPES.includes(scope));
    const [, audience, scp] = /^(.+)\/([^/]+)$/.exec(scopes[0] ?? "") ?? [];
    if (!audience || scopes.some((scope) => !scope.startsWith(`${audience}/`))) {
      throw createOAuthError("invalid_scope", "AADSTS70011: The scope must name exactly one resource.");
    }
    if (this.unconsentedAudiences.has(audience)) {
      throw createOAuthError(
        "invalid_grant",
        "AADSTS65001: The user or administrator has not consented to use the application.",
      );
    }
    const app = { appid: client, azp: client, ...(client !== APP_ID && { xms_par_app_azp: APP_ID }) };
    switch (form.get("grant_type")) {
      case "client_credentials":
        if (scp !== ".default")
          throw createOAuthError("invalid_scope", "AADSTS1002012: The scope must end in /.default.");
        return this.issueToken(audience, {
          ...app,
          appidacr: form.has("client_secret") ? "1" : "2",
          fmi: form.get("fmi_path") ?? undefined,
        });
      case ON_BEHALF_OF_GRANT: {
        const user = await this.signer.verifyToken(form.get("assertion"), SSO_AUDIENCE, APP_ID);
        if (!user?.oid || form.get("requested_token_use") !== "on_behalf_of") {
          throw createOAuthError(
            "invalid_grant",
            "AADSTS50013: The assertion is not a user's token for this application.",
          );
        }
        return this.issueToken(audience, { ...app, oid: user.oid, scp });
      }
      case "user_fic": {
        const instanceClaims = await this.signer.verifyToken(
          form.get("user_federated_identity_credential"),
          ...EXCHANGE_AUDIENCES,
        );
        if (client !== AGENT.appId || instanceClaims?.appid !== client || form.get("user_id") !== AGENT.userId) {
          throw createOAuthError("invalid_grant", "AADSTS50013: The credential does not belong to this agent user.");
        }
        return this.issueToken(audience, { ...app, oid: AGENT.userId, scp });
      }
      default:
        throw createOAuthError("unsupported_grant_type", "AADSTS70003: The grant type is not supported.");
    }
  }
}
