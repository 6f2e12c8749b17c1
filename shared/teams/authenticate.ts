// Authenticates a request's bearer token, and authorizes its activity for that sender.
import { decodeJwt, errors, type JWTPayload, jwtVerify } from "jose";
import { createCache } from "../lib/cache.ts";
import { AppError } from "../lib/errors.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import type { Settings } from "../settings.ts";
import { type Activity, getChannelId, getTenantIds, isAgentic } from "./activity.ts";
import {
  createSigningKeyResolver,
  discoverSigningKeys,
  type SigningKey,
  type SigningKeyResolver,
} from "./signing-keys.ts";

const CLOCK_SKEW_SECONDS = 300;
const VERIFIED_TOKEN_TTL_MS = 5 * MINUTE;

export class RequestError extends AppError<"malformed" | "unauthenticated" | "forbidden" | "too-large"> {}

/** A connector token is valid for one `serviceUrl` and its key's endorsed `channels`. An Entra token identifies an app. */
export type Sender = { kind: "connector"; serviceUrl: string; channels: readonly string[] } | { kind: "entra" };

/** Rejects with `RequestError`, or with another error if the signing keys cannot be fetched. */
export type Authenticator = (authorization: string | null) => Promise<Sender>;

/** Calls `onConnectorToken` before verifying an uncached token that names the connector as its issuer. */
export function createAuthenticator(settings: Settings, onConnectorToken: () => void): Authenticator {
  const { BOT_APP_ID: appId, BOT_TENANT_ID: tenant, AZURE_AUTHORITY_HOST: authority } = settings;
  const resolveConnectorKey = discoverSigningKeys(settings.BOT_OPENID_METADATA_URL);
  const resolveEntraKey = createSigningKeyResolver(`${authority}/${tenant}/discovery/v2.0/keys`);
  const entraIssuers = [`https://sts.windows.net/${tenant}/`, `${authority}/${tenant}/v2.0`];
  // The connector reuses one token for many requests.
  const sendersByToken = createCache<string, Sender>({ max: 200 });

  async function verifyToken(
    token: string,
    resolveKey: SigningKeyResolver,
  ): Promise<{ claims: JWTPayload; key?: SigningKey }> {
    let key: SigningKey | undefined;
    const { payload } = await jwtVerify(
      token,
      async ({ kid }) => {
        key = await resolveKey(String(kid));
        if (!key) throw new RequestError("unauthenticated", "the token's signing key is unknown");
        return key;
      },
      {
        algorithms: ["RS256"],
        audience: [appId, `api://${appId}`, `api://botid-${appId}`],
        clockTolerance: CLOCK_SKEW_SECONDS,
        requiredClaims: ["exp"],
      },
    );
    return { claims: payload, key };
  }

  async function identifySender(token: string, issuer: string): Promise<Sender> {
    if (issuer === settings.BOT_TOKEN_ISSUER) {
      onConnectorToken();
      const { claims, key } = await verifyToken(token, resolveConnectorKey);
      const serviceUrl = String(claims.serviceurl ?? claims.serviceUrl);
      return { kind: "connector", serviceUrl, channels: key?.endorsements ?? [] };
    }
    if (!entraIssuers.includes(issuer)) throw new RequestError("unauthenticated", "the token's issuer is not trusted");
    if (!settings.AGENT365_IDENTITY)
      throw new RequestError("unauthenticated", "Entra tokens require AGENT365_IDENTITY");
    // Any app, and any user through SSO, can get an Entra token for this audience, so the calling app is checked.
    const { claims } = await verifyToken(token, resolveEntraKey);
    if (claims.tid !== tenant) throw new RequestError("forbidden", "the token's tenant is not BOT_TENANT_ID");
    if (!settings.AGENT365_CALLER_APP_IDS.includes(String(claims.azp ?? claims.appid).toLowerCase())) {
      throw new RequestError("forbidden", "the calling app is not in AGENT365_CALLER_APP_IDS");
    }
    return { kind: "entra" };
  }

  return async (authorization) => {
    const token = authorization?.match(/^Bearer +(\S+)$/i)?.[1];
    if (!token) throw new RequestError("unauthenticated", "the Authorization header has no bearer token");
    const cachedSender = sendersByToken.get(token);
    if (cachedSender) return cachedSender;
    try {
      const { iss = "", exp = 0 } = decodeJwt(token);
      const sender = await identifySender(token, iss);
      const ttl = Math.floor(Math.min(VERIFIED_TOKEN_TTL_MS, exp * SECOND - Date.now()));
      // A `ttl` of 0 would never expire.
      if (ttl > 0) sendersByToken.set(token, sender, { ttl });
      return sender;
    } catch (error) {
      if (!(error instanceof errors.JOSEError)) throw error;
      const claim = "claim" in error ? ` (${error.claim})` : "";
      throw new RequestError("unauthenticated", `the token is not valid: ${error.code}${claim}`);
    }
  };
}

const normalizeUrl = (url: string): string => url.toLowerCase().replace(/\/$/, "");

function findViolation(activity: Activity, sender: Sender, settings: Settings): string | undefined {
  const { serviceUrl } = activity;
  if (sender.kind === "connector") {
    if (normalizeUrl(sender.serviceUrl) !== normalizeUrl(serviceUrl)) return "the token is for another service URL";
    if (!sender.channels.includes(getChannelId(activity))) return "the signing key is not endorsed for this channel";
  }
  if (!settings.BOT_TRUSTED_SERVICE_URLS.includes(URL.parse(serviceUrl)?.origin ?? "")) {
    return "the service URL is not in BOT_TRUSTED_SERVICE_URLS";
  }
  if (isAgentic(activity) && !settings.AGENT365_IDENTITY) return "agent identities require AGENT365_IDENTITY";
  // On Web Chat and Direct Line, the client controls the tenant id and the user id.
  if (!isAgentic(activity) && getChannelId(activity) !== "msteams") return "the channel is not msteams";
  const tenantIds = getTenantIds(activity);
  if (!tenantIds.length || tenantIds.some((id) => id.toLowerCase() !== settings.BOT_TENANT_ID)) {
    return "the tenant is not BOT_TENANT_ID";
  }
  return undefined;
}

/** Throws `RequestError` unless `activity`, which the token does not sign, is consistent with `sender` and `settings`. */
export function authorizeActivity(activity: Activity, sender: Sender, settings: Settings): void {
  const violation = findViolation(activity, sender, settings);
  if (violation) throw new RequestError("forbidden", violation);
}
