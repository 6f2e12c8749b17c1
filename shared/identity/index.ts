// The `Credentials` port: selects the identity and the grant for each token. The SDKs load on first use.
import { type Credentials, TokenError } from "../domain/credentials.ts";
import type { AgentIdentity } from "../domain/inbound.ts";
import { computeDigest } from "../lib/text.ts";
import type { Settings } from "../settings.ts";
import { createTokenCache } from "./cache.ts";
import type { EntraClient, TokenGrant } from "./entra.ts";
import type { ManagedIdentity } from "./managed-identity.ts";

/** Tokens for this scope are used as client assertions. */
const TOKEN_EXCHANGE_SCOPE = "api://AzureADTokenExchange/.default";

interface Principal {
  tenantId: string;
  clientId: string;
  getCredential(): Promise<EntraClient["credential"]>;
}

/** Returns undefined unless the platform provides an identity endpoint. */
function findManagedIdentity(settings: Settings): ManagedIdentity | undefined {
  const endpoint = settings.getSetting("IDENTITY_ENDPOINT");
  const header = settings.getSetting("IDENTITY_HEADER");
  if (!endpoint || !header) return undefined;
  return { endpoint, header, clientId: settings.AZURE_CLIENT_ID ?? settings.BOT_APP_ID };
}

export function createCredentials(settings: Settings): Credentials {
  const { BOT_APP_ID, BOT_TENANT_ID, BOT_CLIENT_SECRET: clientSecret } = settings;
  const identity = findManagedIdentity(settings);
  const isBotManagedIdentity = !clientSecret && identity?.clientId === BOT_APP_ID;
  const getCachedToken = createTokenCache();

  async function getManagedIdentityToken(scope: string): Promise<string> {
    if (!identity) {
      throw new TokenError(
        "denied",
        "The app has no identity. In Azure, assign it a managed identity; elsewhere, set BOT_CLIENT_SECRET",
      );
    }
    return getCachedToken(scope, async () => {
      const { acquireManagedIdentityToken } = await import("./managed-identity.ts");
      return acquireManagedIdentityToken(identity, scope);
    });
  }

  /** `subject` distinguishes grants that have the same type and scope. */
  function getEntraToken(principal: Principal, grant: TokenGrant, subject = ""): Promise<string> {
    const { tenantId, clientId } = principal;
    return getCachedToken(computeDigest(tenantId, clientId, grant.type, grant.scope, subject), async () => {
      const [{ acquireEntraToken }, credential] = await Promise.all([import("./entra.ts"), principal.getCredential()]);
      return acquireEntraToken(settings.AZURE_AUTHORITY_HOST, { tenantId, clientId, credential }, grant);
    });
  }

  const createAppPrincipal = (tenantId: string): Principal => ({
    tenantId,
    clientId: BOT_APP_ID,
    getCredential: async () =>
      clientSecret ? { clientSecret } : { clientAssertion: await getManagedIdentityToken(TOKEN_EXCHANGE_SCOPE) },
  });

  /** An agent instance has no secret. Its client assertion is a token that this app, its blueprint, acquires for it. */
  const createAgentPrincipal = ({ tenantId, instanceId }: AgentIdentity): Principal => ({
    tenantId,
    clientId: instanceId,
    async getCredential() {
      const grant: TokenGrant = { type: "agent-instance", scope: TOKEN_EXCHANGE_SCOPE, instanceId };
      return { clientAssertion: await getEntraToken(createAppPrincipal(tenantId), grant, instanceId) };
    },
  });

  function getBotToken(scope: string, tenantId = BOT_TENANT_ID): Promise<string> {
    // A managed identity exists only in its own tenant.
    if (isBotManagedIdentity) return getManagedIdentityToken(scope);
    return getEntraToken(createAppPrincipal(tenantId), { type: "app", scope });
  }

  return {
    getBotToken,

    getAppToken(scope) {
      // The connector accepts only BOT_APP_ID. Azure roles are assigned to the managed identity, if there is one.
      if (scope === `${settings.BOT_TOKEN_ISSUER}/.default`) return getBotToken(scope);
      if (!clientSecret || (identity && settings.AZURE_CLIENT_ID)) return getManagedIdentityToken(scope);
      return getEntraToken(createAppPrincipal(BOT_TENANT_ID), { type: "app", scope });
    },

    getOnBehalfOfToken(userToken, scope, agent) {
      const principal = agent ? createAgentPrincipal(agent) : createAppPrincipal(BOT_TENANT_ID);
      return getEntraToken(principal, { type: "on-behalf-of", scope, userToken }, userToken);
    },

    async getAgentToken(agent, scope) {
      const { userId } = agent;
      const principal = createAgentPrincipal(agent);
      if (!userId) return getEntraToken(principal, { type: "app", scope });
      const instanceToken = await getEntraToken(principal, { type: "app", scope: TOKEN_EXCHANGE_SCOPE });
      return getEntraToken(principal, { type: "agent-user", scope, instanceToken, userId }, userId);
    },
  };
}
