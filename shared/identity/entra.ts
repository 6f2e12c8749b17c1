// Tokens from Entra's token endpoint. Import this module dynamically.
import {
  type AccessToken,
  ClientAssertionCredential,
  ClientSecretCredential,
  OnBehalfOfCredential,
} from "@azure/identity";
import {
  type AuthenticationResult,
  ConfidentialClientApplication,
  type NetworkRequestOptions,
  type NetworkResponse,
} from "@azure/msal-node";
import * as z from "zod";
import { TokenError } from "../domain/credentials.ts";
import type { HttpResponse } from "../lib/http.ts";
import {
  CREDENTIAL_OPTIONS,
  hasAccessToken,
  type SendRequest,
  sendInContext,
  sendTokenRequest,
  withTransport,
} from "./transport.ts";

export interface EntraClient {
  tenantId: string;
  clientId: string;
  credential: { clientSecret: string } | { clientAssertion: string };
}

export type TokenGrant =
  | { type: "app"; scope: string }
  | { type: "on-behalf-of"; scope: string; userToken: string }
  | { type: "agent-instance"; scope: string; instanceId: string }
  | { type: "agent-user"; scope: string; instanceToken: string; userId: string };

const errorBodySchema = z.object({
  error: z.string().regex(/^\w{1,60}$/),
  suberror: z.string().optional().catch(undefined),
  error_description: z.string().catch(""),
});

const HINTS_BY_AADSTS_CODE: Record<string, string> = {
  "65001": "An administrator must grant the app this permission",
  "90002": "Check BOT_TENANT_ID",
  "500011": "The tenant does not know this resource. Check the scope",
  "700016": "The tenant has no such app. Check BOT_APP_ID and BOT_TENANT_ID",
  "700213": "BOT_APP_ID must be an app registration with a federated credential for the managed identity",
  "7000215": "Set BOT_CLIENT_SECRET to the secret's value, not its id",
  "7000222": "BOT_CLIENT_SECRET has expired. Create a new one",
};

/** `error_description` can name the user, so only its AADSTS code is kept. */
function toTokenError(response: HttpResponse, clientId: string, scope: string): TokenError {
  const body = errorBodySchema.safeParse(response.json()).data;
  const aadstsCode = body?.error_description.match(/AADSTS(\d+)/)?.[1];
  const needsConsent =
    aadstsCode === "65001" || /consent_required|interaction_required/.test(`${body?.error} ${body?.suberror}`);
  const codes = [body?.error ?? response.status, aadstsCode && `AADSTS${aadstsCode}`].filter(Boolean).join(", ");
  const summary = `Entra denied app ${clientId} a token for ${scope} (${codes})`;
  const hint = HINTS_BY_AADSTS_CODE[aadstsCode ?? ""];
  return new TokenError(needsConsent ? "consent" : "denied", hint ? `${summary}. ${hint}` : summary);
}

/** MSAL has the OpenID configuration of Microsoft's clouds built in, and would fetch any other for each credential. */
function createDiscoveryResponse(authority: string): HttpResponse {
  const metadata = {
    issuer: `${authority}/v2.0`,
    authorization_endpoint: `${authority}/oauth2/v2.0/authorize`,
    token_endpoint: `${authority}/oauth2/v2.0/token`,
    jwks_uri: `${authority}/discovery/v2.0/keys`,
  };
  return { status: 200, ok: true, headers: {}, bytes: Buffer.from(JSON.stringify(metadata)), json: () => metadata };
}

function createMsalApp(authority: string, { clientId, credential }: EntraClient): ConfidentialClientApplication {
  const createSender =
    (method: string) =>
    async <Body>(url: string, options?: NetworkRequestOptions): Promise<NetworkResponse<Body>> => {
      const response = await sendInContext(url, { method, ...options });
      return { status: response.status, headers: {}, body: response.json() as Body };
    };
  return new ConfidentialClientApplication({
    auth: { clientId, ...credential, authority, knownAuthorities: [authority] },
    system: { networkClient: { sendGetRequestAsync: createSender("GET"), sendPostRequestAsync: createSender("POST") } },
  });
}

const toAccessToken = (result: AuthenticationResult | null): AccessToken => ({
  token: z.string().parse(result?.accessToken),
  expiresOnTimestamp: result?.expiresOn?.getTime() ?? 0,
});

/** Each call creates its own credential, because a shared one would cache every user's tokens without bound. */
function redeemGrant(authorityHost: string, client: EntraClient, grant: TokenGrant): Promise<AccessToken> {
  const { tenantId, clientId, credential } = client;
  const options = { ...CREDENTIAL_OPTIONS, authorityHost, disableInstanceDiscovery: true };
  const secret =
    "clientSecret" in credential ? credential : { getAssertion: () => Promise.resolve(credential.clientAssertion) };
  const scopes = [grant.scope];
  switch (grant.type) {
    case "app":
      return "clientSecret" in secret
        ? new ClientSecretCredential(tenantId, clientId, secret.clientSecret, options).getToken(scopes)
        : new ClientAssertionCredential(tenantId, clientId, secret.getAssertion, options).getToken(scopes);
    case "on-behalf-of": {
      const userOptions = { ...options, tenantId, clientId, userAssertionToken: grant.userToken };
      return "clientSecret" in secret
        ? new OnBehalfOfCredential({ ...userOptions, ...secret }).getToken(scopes)
        : new OnBehalfOfCredential({ ...userOptions, ...secret }).getToken(scopes);
    }
    // @azure/identity has no credential for the two agent grants.
    case "agent-instance":
      return createMsalApp(`${authorityHost}/${tenantId}`, client)
        .acquireTokenByClientCredential({ scopes, fmiPath: grant.instanceId, azureRegion: "DisableMsalForceRegion" })
        .then(toAccessToken);
    case "agent-user":
      return createMsalApp(`${authorityHost}/${tenantId}`, client)
        .acquireTokenByUserFederatedIdentityCredential({
          scopes,
          assertion: grant.instanceToken,
          userObjectId: grant.userId,
        })
        .then(toAccessToken);
  }
}

/** Sends requests to the tenant's token endpoint at `authorityHost` only. That can be http on loopback. */
export function acquireEntraToken(authorityHost: string, client: EntraClient, grant: TokenGrant): Promise<AccessToken> {
  const tenantPath = encodeURIComponent(client.tenantId);
  // The SDKs accept only https authorities, so `send` restores the configured scheme.
  const httpsHost = authorityHost.replace(/^http:/, "https:");
  const send: SendRequest = async (url, request) => {
    if (request.method === "GET") return createDiscoveryResponse(`${httpsHost}/${tenantPath}`);
    const tokenUrl = `${authorityHost}/${tenantPath}/oauth2/v2.0/token${new URL(url).search}`;
    const response = await sendTokenRequest("Entra", tokenUrl, request);
    if (!response.ok) throw toTokenError(response, client.clientId, grant.scope);
    if (!hasAccessToken(response)) throw new TokenError("unavailable", "Entra's response has no access_token");
    return response;
  };
  return withTransport(send, grant.scope, () => redeemGrant(httpsHost, client, grant));
}
