// Tokens from the managed identity endpoint of App Service and Functions. Import this module dynamically.
import { type AccessToken, AzureAuthorityHosts, ManagedIdentityCredential } from "@azure/identity";
import { TokenError } from "../domain/credentials.ts";
import { SECOND } from "../lib/time.ts";
import {
  CREDENTIAL_OPTIONS,
  hasAccessToken,
  type SendRequest,
  sendTokenRequest,
  type TokenRetryPolicy,
  withTransport,
} from "./transport.ts";

export interface ManagedIdentity {
  clientId: string;
  /** The values of IDENTITY_ENDPOINT and IDENTITY_HEADER. */
  endpoint: string;
  header: string;
}

interface CredentialInternals {
  managedIdentityApp: { managedIdentityClient: object };
}

/** MSAL's policy: four attempts, 1 s apart. The endpoint returns 404 while it is starting or updating. */
const RETRY_POLICY: TokenRetryPolicy = { maxAttempts: 4, initialDelayMs: 2 * SECOND, transientStatus: 404 };

let current: { identity: ManagedIdentity; credential: ManagedIdentityCredential } | undefined;

/**
 * MSAL keeps the first endpoint and all tokens in static fields, and has no API to clear them. A deployed app has one
 * identity and never calls this. A test process that creates several apps does.
 */
function clearStaticState(credential: ManagedIdentityCredential): void {
  const { managedIdentityApp } = credential as unknown as CredentialInternals;
  Object.assign(managedIdentityApp.constructor, { nodeStorage: undefined });
  Object.assign(managedIdentityApp.managedIdentityClient.constructor, { identitySource: undefined });
}

function getCredential(identity: ManagedIdentity): ManagedIdentityCredential {
  // MSAL reads these only from `process.env`, and uses the instance metadata address if either is missing.
  process.env.IDENTITY_ENDPOINT = identity.endpoint;
  process.env.IDENTITY_HEADER = identity.header;
  if (current?.identity !== identity) {
    if (current) clearStaticState(current.credential);
    // `authorityHost` is unused, but the constructor throws if its default, AZURE_AUTHORITY_HOST, is an http URL.
    const authorityHost = AzureAuthorityHosts.AzurePublicCloud;
    const credential = new ManagedIdentityCredential({
      ...CREDENTIAL_OPTIONS,
      authorityHost,
      clientId: identity.clientId,
    });
    current = { identity, credential };
  }
  return current.credential;
}

/** Sends requests to the origin of `identity.endpoint` only. */
export function acquireManagedIdentityToken(identity: ManagedIdentity, scope: string): Promise<AccessToken> {
  const send: SendRequest = async (url, request) => {
    const { origin } = new URL(url);
    if (origin !== new URL(identity.endpoint).origin) {
      throw new TokenError("denied", `MSAL selected ${origin}, which is not IDENTITY_ENDPOINT`);
    }
    const response = await sendTokenRequest("The managed identity endpoint", url, request, RETRY_POLICY);
    if (response.ok && hasAccessToken(response)) return response;
    throw new TokenError(
      "denied",
      `The managed identity endpoint returned no token for ${scope} (${response.status}). Check that identity ${identity.clientId} is assigned to this app, or set AZURE_CLIENT_ID to one that is`,
    );
  };
  return withTransport(send, scope, () => getCredential(identity).getToken(scope));
}
