import type { Credentials } from "../domain/credentials.ts";
import type { Address } from "../domain/inbound.ts";
import type { Settings } from "../settings.ts";

const AGENT_MESSAGING_SCOPE = "5a807f24-c9de-44ee-a3a7-329e88a00ffc/.default";

export interface BotIdentity {
  /** Returns the authentication headers of `address.agent` if there is one, and otherwise those of the bot. */
  getHeaders(address?: Address): Promise<Record<string, string>>;
  /** Starts fetching the bot's token, once, so that it is cached before the first reply. */
  warmUp(): void;
}

export function createBotIdentity(settings: Settings, credentials: Credentials): BotIdentity {
  const getBotToken = (): Promise<string> => credentials.getAppToken(`${settings.BOT_TOKEN_ISSUER}/.default`);
  let hasWarmedUp = false;
  return {
    async getHeaders(address): Promise<Record<string, string>> {
      if (!address?.agent) return { authorization: `Bearer ${await getBotToken()}` };
      return {
        authorization: `Bearer ${await credentials.getAgentToken(address.agent, AGENT_MESSAGING_SCOPE)}`,
        agentregistrar: "A365",
        agentid: address.agent.instanceId,
        "agent-referrer": address.channelId,
      };
    },
    warmUp() {
      // A failure is reported by the request that needs the token.
      if (!hasWarmedUp) getBotToken().catch(() => {});
      hasWarmedUp = true;
    },
  };
}
