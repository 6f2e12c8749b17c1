// Which token a server from the gateway's list needs, and whether its URL may receive that token.
import { isLoopbackUrl } from "../lib/url.ts";
import type { Settings } from "../settings.ts";
import { McpError } from "./errors.ts";
import type { ServerEntry } from "./server-list.ts";

/** The app ids of Microsoft Graph, Exchange, SharePoint and other Microsoft 365 resources. */
const MICROSOFT_365_APP_ID = /^000000[0-9a-f]{2}-0000-0/;

const normalizeAudience = (audience: string): string =>
  audience.toLowerCase().replace(/^api:\/\/(botid-)?|\/(\.default)?$/g, "");

/** Returns undefined if the server accepts the token for AGENT365_SCOPE, the shared scope. */
export function getDedicatedScope(
  { audience, scope = ".default" }: ServerEntry,
  settings: Settings,
): string | undefined {
  if (!audience || normalizeAudience(audience) === normalizeAudience(settings.AGENT365_SCOPE)) return undefined;
  return `${audience.replace(/\/$/, "")}/${scope}`;
}

/** Throws if `entry` is outside the origin of `gatewayUrl` and its token would also be valid for another service. */
export function validateAudience(
  entry: ServerEntry,
  allEntries: readonly ServerEntry[],
  gatewayUrl: URL,
  settings: Settings,
): void {
  const { url, audience = "" } = entry;
  if (url.origin === gatewayUrl.origin) return;
  if (isLoopbackUrl(url) && !isLoopbackUrl(gatewayUrl)) {
    throw new McpError("denied", "a remote gateway lists a loopback URL");
  }
  if (!getDedicatedScope(entry, settings)) {
    throw new McpError("denied", "the shared-scope token is sent only to the gateway's origin");
  }
  const resource = normalizeAudience(audience);
  const isForeign =
    MICROSOFT_365_APP_ID.test(resource) ||
    resource.includes(settings.BOT_APP_ID) ||
    (/^https?:/.test(resource) && URL.parse(resource)?.hostname !== url.hostname) ||
    allEntries.some(
      (other) => other.url.origin === gatewayUrl.origin && normalizeAudience(other.audience ?? "") === resource,
    );
  if (isForeign) throw new McpError("denied", "the server's audience belongs to another service");
}
