import { decodeJwt } from "jose";
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { AGENT, APP_ID, CLIENT_SECRET, SSO_AUDIENCE, startMocks, TENANT_ID } from "../../local/mocks/index.ts";
import { createCredentials } from "../../shared/identity/index.ts";
import { readSettings } from "../../shared/settings.ts";

const mocks = await startMocks();
const { entra } = mocks;
afterAll(() => mocks.close());
beforeEach(() => mocks.reset());

const BOT_SCOPE = "https://api.botframework.com/.default";
const STORAGE_SCOPE = "https://storage.azure.com/.default";
const IDENTITY_CLIENT_ID = "1d000000-0000-4000-8000-000000000001";
const agent = { instanceId: AGENT.appId, userId: AGENT.userId, tenantId: TENANT_ID };

const createTestCredentials = (settings = {}) =>
  createCredentials(
    readSettings({ ...mocks.settings, AzureWebJobsStorage: "UseDevelopmentStorage=true", ...settings }),
  );
const issueUserToken = (oid, audience = SSO_AUDIENCE) => entra.issueToken(audience, { oid });
const getRequestSources = () => entra.requests.map(({ method }) => (method === "GET" ? "identity" : "entra"));

describe("app tokens", () => {
  it.each([
    ["a managed identity", {}, ["identity", "identity"], APP_ID],
    ["a secret", { BOT_CLIENT_SECRET: CLIENT_SECRET, IDENTITY_ENDPOINT: "" }, ["entra", "entra"], APP_ID],
    [
      "a registration that trusts the identity",
      { AZURE_CLIENT_ID: IDENTITY_CLIENT_ID },
      ["identity", "entra", "identity"],
      IDENTITY_CLIENT_ID,
    ],
    [
      "a secret beside an identity",
      { BOT_CLIENT_SECRET: CLIENT_SECRET, AZURE_CLIENT_ID: IDENTITY_CLIENT_ID },
      ["entra", "identity"],
      IDENTITY_CLIENT_ID,
    ],
  ])(
    "with %s, issues the connector token to the bot and the storage token to the role assignee",
    async (_, settings, expectedSources, expectedAppId) => {
      const credentials = createTestCredentials(settings);
      expect(decodeJwt(await credentials.getAppToken(BOT_SCOPE))).toMatchObject({
        aud: "https://api.botframework.com",
        appid: APP_ID,
      });
      expect(decodeJwt(await credentials.getAppToken(STORAGE_SCOPE))).toMatchObject({
        aud: "https://storage.azure.com",
        appid: expectedAppId,
      });
      expect(getRequestSources()).toEqual(expectedSources);
    },
  );

  it.each(["IDENTITY_ENDPOINT", "IDENTITY_HEADER"])(
    "names the settings and sends no request without %s or a secret",
    async (name) => {
      await expect(createTestCredentials({ [name]: "" }).getAppToken(BOT_SCOPE)).rejects.toMatchObject({
        code: "denied",
        message: expect.stringMatching(/managed identity.*BOT_CLIENT_SECRET/),
      });
      expect(entra.requests).toEqual([]);
    },
  );

  it("names the setting when the secret is wrong, and does not print it", async () => {
    const error = await createTestCredentials({ BOT_CLIENT_SECRET: "hunter2" })
      .getAppToken(BOT_SCOPE)
      .catch((reason) => reason);
    expect(error).toMatchObject({ code: "denied", message: expect.stringMatching(/AADSTS7000215.*BOT_CLIENT_SECRET/) });
    expect(error.message).not.toContain("hunter2");
    expect(entra.requests).toHaveLength(1);
  });

  it("uses each app's own identity endpoint when a process has several apps", async () => {
    const otherMocks = await startMocks();
    onTestFinished(() => otherMocks.close());
    const [first, second] = [createTestCredentials(), createTestCredentials(otherMocks.settings)];
    const tokens = [
      await first.getAppToken(BOT_SCOPE),
      await second.getAppToken(BOT_SCOPE),
      await first.getAppToken(STORAGE_SCOPE),
    ];
    expect(tokens.map((token) => decodeJwt(token).iss)).toEqual([entra.issuer, otherMocks.entra.issuer, entra.issuer]);
  });

  it("attributes an error to the right one of two concurrent requests", async () => {
    entra.injectFault({ status: 400, when: ({ query }) => query.get("resource").includes("storage") });
    const credentials = createTestCredentials();
    const results = await Promise.allSettled([STORAGE_SCOPE, BOT_SCOPE].map(credentials.getAppToken));
    expect(results).toMatchObject([
      { reason: { message: expect.stringContaining(STORAGE_SCOPE) } },
      { status: "fulfilled" },
    ]);
  });

  it.each([
    [{}, "denied"],
    [{ BOT_CLIENT_SECRET: CLIENT_SECRET }, "unavailable"],
  ])("rejects a response without access_token (%j)", async (settings, code) => {
    entra.injectFault({ status: 200, json: {} });
    await expect(createTestCredentials(settings).getAppToken(BOT_SCOPE)).rejects.toMatchObject({ code });
  });

  it("names AZURE_CLIENT_ID when the identity is not assigned to the app", async () => {
    entra.injectFault({ status: 400 });
    await expect(createTestCredentials().getAppToken(STORAGE_SCOPE)).rejects.toThrow(/AZURE_CLIENT_ID/);
  });

  it.each([{}, { BOT_CLIENT_SECRET: CLIENT_SECRET }])(
    "retries transient errors, but not after a long Retry-After (%j)",
    async (settings) => {
      const credentials = createTestCredentials(settings);
      entra.injectFault({ dropConnection: true });
      entra.injectFault({ status: 503 });
      expect(decodeJwt(await credentials.getAppToken(BOT_SCOPE)).appid).toBe(APP_ID);
      entra.injectFault({ status: 429, headers: { "retry-after": "60" } });
      await expect(credentials.getAppToken(STORAGE_SCOPE)).rejects.toMatchObject({ code: "unavailable" });
      expect(entra.requests).toHaveLength(4);
    },
  );
});

describe.each([
  ["a secret", { BOT_CLIENT_SECRET: CLIENT_SECRET }],
  ["a federated credential", { AZURE_CLIENT_ID: IDENTITY_CLIENT_ID }],
])("with %s", (_, settings) => {
  it("caches tokens separately for each user and audience", async () => {
    const credentials = createTestCredentials(settings);
    const [ana, ben] = await Promise.all([issueUserToken("ana"), issueUserToken("ben")]);
    const requests = [
      [ana, "mail"],
      [ben, "mail"],
      [ana, "files"],
      [ana, "mail"],
    ];
    const tokens = await Promise.all(
      requests.map(([token, app]) => credentials.getOnBehalfOfToken(token, `api://${app}/Tools.All`)),
    );
    expect(tokens.map(decodeJwt).map(({ oid, aud }) => `${oid} ${aud}`)).toEqual([
      "ana api://mail",
      "ben api://mail",
      "ana api://files",
      "ana api://mail",
    ]);
    expect(getRequestSources().filter((source) => source === "entra")).toHaveLength(3);
  });

  it("distinguishes missing consent from an invalid token, and succeeds after consent", async () => {
    const credentials = createTestCredentials(settings);
    const ana = await issueUserToken("ana");
    entra.unconsentedAudiences.add("api://mail");
    await expect(credentials.getOnBehalfOfToken(ana, "api://mail/.default")).rejects.toMatchObject({ code: "consent" });
    entra.unconsentedAudiences.clear();
    await expect(credentials.getOnBehalfOfToken("junk", "api://mail/.default")).rejects.toMatchObject({
      code: "denied",
    });
    expect(decodeJwt(await credentials.getOnBehalfOfToken(ana, "api://mail/.default")).oid).toBe("ana");
  });

  it("acquires an agent user's tokens with two shared requests and one per scope", async () => {
    const credentials = createTestCredentials(settings);
    const tokens = await Promise.all(
      ["a", "b", "a"].map((app) => credentials.getAgentToken(agent, `api://${app}/.default`)),
    );
    expect(decodeJwt(tokens[1])).toMatchObject({ aud: "api://b", oid: AGENT.userId, appid: AGENT.appId });
    expect(getRequestSources().filter((source) => source === "entra")).toHaveLength(4);
  });

  it("acquires tokens for an agent instance, alone or on behalf of a user", async () => {
    const credentials = createTestCredentials(settings);
    const instanceClaims = decodeJwt(
      await credentials.getAgentToken({ ...agent, userId: undefined }, "api://a/.default"),
    );
    expect([instanceClaims.appid, instanceClaims.oid]).toEqual([AGENT.appId, undefined]);
    const delegatedToken = await credentials.getOnBehalfOfToken(await issueUserToken("ana"), "api://a/.default", agent);
    expect(decodeJwt(delegatedToken)).toMatchObject({ appid: AGENT.appId, oid: "ana" });
  });
});
