import type { Caller } from "../domain/inbound.ts";
import type { BotAdapter } from "./adapters.ts";
import { type Finding, passCheck, runCheck, skipCheck } from "./findings.ts";

const IDENTITY_FIX = "BOT_APP_ID and BOT_TENANT_ID must match the Azure Bot's Configuration page.";
const SIGNING_KEYS_FIX = "Let the app reach BOT_OPENID_METADATA_URL, or unset it to use the public cloud's.";
const FILE_LINKS_FIX = "The tenant must have SharePoint. Without this token, only links with tempauth can be read.";
const CONNECTION_FIX =
  "Add a connection of that name to the Azure Bot (docs/sign-in.md), and check BOT_TOKEN_SERVICE_URL.";

export async function checkBot(bot: BotAdapter, appId: string, caller: Caller): Promise<Finding[]> {
  const [identityFinding, signingKeysFinding] = await Promise.all([
    runCheck("Bot identity", IDENTITY_FIX, async () => {
      await bot.fetchBotToken();
      return passCheck(`app ${appId} acquired a token for sending replies`);
    }),
    runCheck("Channel keys", SIGNING_KEYS_FIX, async () => {
      await bot.fetchSigningKeys();
      return passCheck("fetched the keys that verify incoming messages");
    }),
  ]);
  const connectionFindings = bot.oauthConnections.map((connection) =>
    runCheck(`OAuth connection "${connection}"`, CONNECTION_FIX, async () => {
      if (identityFinding.status !== "pass") return skipCheck("it requires the bot's identity");
      await bot.createSignInCard(caller, connection);
      return passCheck("exists; only a real sign-in verifies its credential and scopes");
    }),
  );
  const fileLinksFinding = runCheck("File links", FILE_LINKS_FIX, async () => {
    if (identityFinding.status !== "pass") return skipCheck("it requires the bot's identity");
    if (!bot.fetchSharePointToken) {
      return skipCheck(
        "SharePoint rejects tokens issued for BOT_CLIENT_SECRET, so only links with tempauth can be read",
      );
    }
    await bot.fetchSharePointToken();
    return passCheck("acquired a SharePoint token; only a real upload verifies that it is accepted");
  });
  return [identityFinding, signingKeysFinding, ...(await Promise.all([fileLinksFinding, ...connectionFindings]))];
}
