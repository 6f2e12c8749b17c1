import { afterEach, describe, expect, it, vi } from "vitest";
import { AGENT, AGENT_MESSAGING_APP_ID, BOT, CLIENT_SECRET, TENANT_ID, TokenSigner } from "../../local/mocks/index.ts";
import { wording } from "../../shared/wording.ts";
import { createAnswer, mocks, retryAssertion, startBot } from "./harness.ts";

const { channel } = mocks;
const OTHER_ID = "99999999-9999-4999-8999-999999999999";
const getEpochSeconds = (offsetSeconds) => Math.floor(Date.now() / 1000) + offsetSeconds;
const isMetadata = ({ path }) => path.endsWith("/openidconfiguration");
const advanceDate = (ms) => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ms });
/** For tests that call `advanceDate`: a token from the Entra mock would stay cached, with `nbf` in the future. */
const startBotWithoutEntra = () => startBot({}, { getAppToken: async () => "app-token" });

afterEach(() => {
  vi.useRealTimers();
  mocks.reset();
});

describe("the connector's token", () => {
  it.each([
    ["is missing", 401, () => null],
    ["is no JWT", 401, () => "nonsense"],
    ["has no signature", 401, async () => `${btoa('{"alg":"none"}')}.${(await channel.createToken()).split(".")[1]}.`],
    ["is signed by another key", 401, () => channel.createToken({}, new TokenSigner())],
    ["has expired", 401, () => channel.createToken({ exp: getEpochSeconds(-400) })],
    ["never expires", 401, () => channel.createToken({ exp: undefined, jti: "endless" })],
    ["is not valid yet", 401, () => channel.createToken({ nbf: getEpochSeconds(400) })],
    ["is for another bot", 401, () => channel.createToken({ aud: OTHER_ID })],
    ["is from another issuer", 401, () => channel.createToken({ iss: mocks.origin })],
    ["is from Entra", 401, () => channel.createAgenticToken()],
    ["names another service URL", 403, () => channel.createToken({ serviceurl: `${mocks.origin}/other/` })],
    ["names no service URL", 403, () => channel.createToken({ serviceurl: undefined, jti: "nowhere" })],
    ["has a key that Teams does not endorse", 403, () => channel.createToken({}, channel.publishKey(["webchat"]))],
  ])("is refused when it %s", async (_, status, createToken) => {
    const bot = startBot();
    expect((await bot.postActivity(bot.createChat().createMessageActivity("Hello"), await createToken())).status).toBe(
      status,
    );
    expect(bot.inbox.submit).not.toHaveBeenCalled();
    expect(mocks.connector.requests).toEqual([]);
  });

  it("is refused once it expires, though it was accepted before", async () => {
    const bot = startBot();
    const token = await channel.createToken({ exp: getEpochSeconds(-200) });
    expect((await bot.postActivity(bot.createChat().createMessageActivity("Hello"), token)).status).toBe(200);
    advanceDate(150_000);
    expect((await bot.postActivity(bot.createChat().createMessageActivity("Hello"), token)).status).toBe(401);
  });

  it("may be signed by a new key, which is fetched at most every 30 seconds", async () => {
    const chat = startBotWithoutEntra().createChat();
    await Promise.all([chat.sendMessage("One"), chat.sendMessage("Two")]);
    channel.rotateKey();
    expect((await chat.sendMessage("Too soon")).status).toBe(401);
    expect(channel.requests).toHaveLength(2);
    advanceDate(31_000);
    expect((await chat.sendMessage("Now")).status).toBe(200);
  });

  it("is not delayed by a background key refresh, and is refused once its key is removed", async () => {
    const bot = startBotWithoutEntra();
    const chat = bot.createChat();
    await chat.sendMessage("One");
    advanceDate(13 * 3_600_000);
    channel.injectFault({ when: ({ path }) => path.endsWith("/keys"), status: 200, json: { keys: [] } });
    const createUniqueToken = () => channel.createToken({ jti: crypto.randomUUID() });
    const getStatus = async () =>
      (await bot.postActivity(chat.createMessageActivity("Two"), await createUniqueToken())).status;
    expect(await getStatus()).toBe(200);
    await retryAssertion(async () => expect(await getStatus()).toBe(401));
  });

  it("has its keys fetched without waiting for the metadata", async () => {
    channel.injectFault({ when: isMetadata, delayMs: Infinity });
    void startBot().createChat().sendMessage("Hello");
    await retryAssertion(() => expect(channel.requests.map(({ path }) => path)).toContain("/v1/.well-known/keys"));
  });

  it.each([
    ["lack its key", { status: 200, json: { keys: [] } }, {}, 200],
    ["are not there", { status: 404 }, {}, 200],
    ["alone have its key", { times: 0 }, { status: 200, json: { keys: [] } }, 401],
  ])(
    "is verified with the keys at jwks_uri when those at the default URL %s",
    async (_, defaultUrlFault, jwksUriFault, status) => {
      const jwks_uri = `${mocks.origin}/v1/.well-known/keys?moved`;
      channel.injectFault({ when: isMetadata, status: 200, json: { jwks_uri } });
      channel.injectFault({ when: ({ query }) => query.has("moved"), ...jwksUriFault });
      channel.injectFault(defaultUrlFault);
      expect((await startBot().createChat().sendMessage("Hello")).status).toBe(status);
    },
  );

  it("gets a 503 while the keys are unavailable, and is accepted directly afterwards", async () => {
    const chat = startBot().createChat();
    channel.injectFault({ status: 500 });
    expect([(await chat.sendMessage("One")).status, (await chat.sendMessage("Two")).status]).toEqual([503, 200]);
  });
});

describe("the signing keys", () => {
  it("are refreshed before use after 24 hours, and stay in use if that fails", async () => {
    const bot = startBotWithoutEntra();
    const getStatus = async () => {
      const token = await channel.createToken({ jti: crypto.randomUUID() });
      return (await bot.postActivity(bot.createChat().createMessageActivity("Hello"), token)).status;
    };
    await getStatus();
    advanceDate(25 * 3_600_000);
    channel.injectFault({ when: isMetadata, status: 500 });
    expect(await getStatus()).toBe(200);
    advanceDate(31_000);
    const jwks_uri = `${mocks.origin}/v1/.well-known/keys?empty`;
    channel.injectFault({ when: isMetadata, status: 200, json: { jwks_uri } });
    channel.injectFault({ when: ({ query }) => query.has("empty"), status: 200, json: { keys: [] } });
    expect(await getStatus()).toBe(401);
  });

  it("are fetched concurrently with the bot's token, which is requested once", async () => {
    const getAppToken = vi.fn(async () => "app-token");
    const chat = startBot({}, { getAppToken }).createChat();
    channel.injectFault({ when: isMetadata, delayMs: Infinity });
    void chat.sendMessage("One");
    void chat.sendMessage("Two");
    await retryAssertion(() => expect(channel.requests.some(isMetadata)).toBe(true));
    await retryAssertion(() => expect(getAppToken).toHaveBeenCalledOnce());
  });
});

describe("the activity", () => {
  it.each([
    ["another tenant", { channelData: { tenant: { id: OTHER_ID } } }, 403],
    ["no tenant", { channelData: {}, conversation: { id: "a:1" } }, 403],
    ["no sender", { from: undefined }, 400],
    ["text that is no string", { text: 7 }, 400],
    ["an unknown type", { type: "somethingNew", from: undefined, id: undefined }, 200],
    ["an unknown invoke", { type: "invoke", name: "constructor" }, 200],
    ["the bot as its sender", { from: BOT }, 200],
  ])("starts nothing when it has %s", async (_, fields, status) => {
    const bot = startBot();
    expect((await bot.postActivity({ ...bot.createChat().createMessageActivity("Hello"), ...fields })).status).toBe(
      status,
    );
    expect(bot.inbox.submit).not.toHaveBeenCalled();
  });

  it.each([
    ['{"type":', 400],
    ["[]", 400],
    ["", 400],
    [" ".repeat(1_000_001), 413],
  ])("is refused when its body is malformed or too large (%#)", async (body, status) => {
    expect((await startBot().postActivity(body)).status).toBe(status);
  });

  it("is refused, with the setting named, when its service URL is not trusted", async () => {
    const { status, body } = await startBot({ BOT_TRUSTED_SERVICE_URLS: "http://127.0.0.1:1" })
      .createChat()
      .sendMessage("Hello");
    expect([status, body.error.message]).toEqual([403, expect.stringContaining("BOT_TRUSTED_SERVICE_URLS")]);
  });

  it("is refused from Web Chat, whose clients can claim any tenant", async () => {
    const token = await channel.createToken({}, channel.publishKey(["webchat"]));
    const bot = startBot();
    expect(
      (await bot.postActivity({ ...bot.createChat().createMessageActivity("Hello"), channelId: "webchat" }, token))
        .status,
    ).toBe(403);
  });

  it("gets a 503, and its sender a notice, when it cannot be stored", async () => {
    const bot = startBot();
    bot.inbox.submit.mockRejectedValue(new Error("down"));
    const chat = bot.createChat();
    expect((await chat.sendMessage("Hello")).status).toBe(503);
    expect(chat.messages).toMatchObject([{ text: wording.refused.storage, hasAiLabel: false, feedback: undefined }]);
  });

  it("gets a 503 and no notice about a message when it is an install that cannot be stored", async () => {
    const bot = startBot();
    bot.inbox.submit.mockRejectedValue(new Error("down"));
    const chat = bot.createChat("groupChat");
    expect([await chat.installApp(), chat.messages]).toMatchObject([[{ status: 503 }, { status: 503 }], []]);
  });
});

describe("an agent identity", () => {
  const startAgentBot = () => startBot({ AGENT365_IDENTITY: "true", BOT_CLIENT_SECRET: CLIENT_SECRET });

  it("is answered as its own user", async () => {
    const chat = startAgentBot().createChat("personal", { agentic: true });
    const [caller] = await chat.submitMessage("Question");
    await chat.openReply({}, caller).finish(createAnswer("As the agent."));
    expect(chat.getTexts()).toEqual(["As the agent."]);
    const claims = await mocks.entra.signer.verifyToken(chat.getRequests()[0].token, AGENT_MESSAGING_APP_ID);
    expect(claims).toMatchObject({ oid: AGENT.userId, tid: TENANT_ID });
  });

  it.each([
    ["another app", { azp: OTHER_ID, appid: OTHER_ID }, 403],
    ["another tenant", { tid: OTHER_ID }, 403],
    ["another tenant's issuer", { iss: `https://sts.windows.net/${OTHER_ID}/`, tid: OTHER_ID }, 401],
    ["the v1 issuer", { iss: `https://sts.windows.net/${TENANT_ID}/`, azp: undefined }, 200],
  ])("validates a token from %s", async (_, claims, status) => {
    const bot = startAgentBot();
    const message = bot.createChat("personal", { agentic: true }).createMessageActivity("Hello");
    expect((await bot.postActivity(message, await channel.createAgenticToken(claims))).status).toBe(status);
  });

  it("is refused unless AGENT365_IDENTITY is set, even with the connector's token", async () => {
    const bot = startBot();
    expect(
      (await bot.postActivity(bot.createChat("personal", { agentic: true }).createMessageActivity("Hello"))).status,
    ).toBe(403);
  });
});
