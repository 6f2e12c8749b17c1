// The context that local tools receive.
import { type CallContext, SignInRequiredError, type ToolAttachment } from "../../agent/tools.ts";
import { type Credentials, TokenError, type UserTokenService } from "../../domain/credentials.ts";
import { type Caller, isShared } from "../../domain/inbound.ts";

export type CreateToolContext = (caller: Caller, attachments: readonly ToolAttachment[]) => CallContext["turn"];

interface Dependencies {
  credentials: Credentials;
  userTokens: Pick<UserTokenService, "getToken">;
  /** The OAuth connection whose tokens have this app as their audience. */
  ssoConnection: string | undefined;
}

export function createToolContextFactory({ credentials, userTokens, ssoConnection }: Dependencies): CreateToolContext {
  async function getDelegatedToken(caller: Caller, scope: string): Promise<string> {
    if (caller.address.agent) throw new TokenError("denied", "a user cannot sign in through an agent identity");
    if (!ssoConnection) throw new TokenError("denied", 'getToken with as: "asker" requires BOT_SSO_CONNECTION');
    const userToken = await userTokens.getToken(caller, ssoConnection);
    if (!userToken) throw new SignInRequiredError(ssoConnection);
    return credentials.getOnBehalfOfToken(userToken, scope);
  }

  return ({ address, user }, attachments) => ({
    asker: { name: user.name, objectId: user.objectId, locale: user.locale, timeZone: user.timeZone },
    conversation: {
      id: address.conversationId,
      tenantId: address.tenantId,
      scope: address.scope,
      isShared: isShared(address),
    },
    attachments,
    getToken: (scope, options) =>
      options?.as === "asker" ? getDelegatedToken({ address, user }, scope) : credentials.getAppToken(scope),
  });
}
