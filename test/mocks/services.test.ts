import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { afterAll, beforeEach, expect, it, vi } from "vitest";
import {
  AGENT,
  AGENT365_AUDIENCE,
  APP_ID,
  ATTACK_PROMPT,
  CLIENT_SECRET,
  CONNECTOR_AUDIENCE,
  createTestUser,
  matchRpcMethod,
  startMocks,
  TENANT_ID,
  TokenSigner,
} from "../../local/mocks/index.ts";
import { sendRequest } from "../../shared/lib/http.ts";

const mocks = await startMocks();
const { origin, entra, channel, connector, userTokens, shield } = mocks;
afterAll(mocks.close);
beforeEach(mocks.reset);

const alex = createTestUser("Alex");
const createAuthorizationHeaders = async (token) => ({ authorization: `Bearer ${await token}` });
const botHeaders = await createAuthorizationHeaders(entra.issueToken(CONNECTOR_AUDIENCE));
const postMessage = (conversationId, headers) =>
  sendRequest(`${channel.serviceUrl}v3/conversations/${conversationId}/activities`, {
    headers,
    json: { type: "message", text: "Hi" },
  });

it("accepts a message only with a valid token for the connector", async () => {
  expect((await postMessage("a:1", await createAuthorizationHeaders(entra.issueToken(AGENT365_AUDIENCE)))).status).toBe(
    401,
  );
  expect(
    (await postMessage("a:1", await createAuthorizationHeaders(entra.issueToken(CONNECTOR_AUDIENCE, { exp: 1 }))))
      .status,
  ).toBe(401);
  expect((await postMessage("a:1", botHeaders)).status).toBe(201);
});

it("injects a fault once, before or after handling the request", async () => {
  connector.injectFault({ status: 429 });
  connector.injectFault({ dropConnection: true, afterHandling: true });
  expect((await postMessage("a:2", botHeaders)).status).toBe(429);
  expect(connector.conversations.getVisibleMessages("a:2")).toHaveLength(0);
  await expect(postMessage("a:2", botHeaders)).rejects.toMatchObject({ code: "broken" });
  expect(connector.conversations.getVisibleMessages("a:2")).toHaveLength(1);
  expect((await postMessage("a:2", botHeaders)).status).toBe(201);
});

it("signs a user in with their own token or a single-use code", async () => {
  const getStatus = async (route, parameters = {}, json?) => {
    const query = new URLSearchParams({
      userId: alex.id,
      connectionName: "agent365",
      channelId: "msteams",
      ...parameters,
    });
    return (await sendRequest(`${origin}/tokens/api/usertoken/${route}?${query}`, { headers: botHeaders, json }))
      .status;
  };
  userTokens.signOut(alex);
  expect(await getStatus("exchange", {}, { token: await userTokens.createSsoToken(createTestUser("Sam")) })).toBe(400);
  const code = userTokens.createSignInCode(alex, "agent365");
  expect([await getStatus("GetToken"), await getStatus("GetToken", { code })]).toEqual([404, 200]);
  userTokens.signOut(alex);
  expect(await getStatus("GetToken", { code })).toBe(404);
  expect(await getStatus("exchange", {}, { token: await userTokens.createSsoToken(alex) })).toBe(200);
});

it("issues an agent user's token only after all three token exchanges", async () => {
  const requestToken = async (form) => {
    const defaults = { grant_type: "client_credentials", scope: "api://AzureADTokenExchange/.default" };
    const body = String(new URLSearchParams({ ...defaults, ...form }));
    const { access_token, error } = (await sendRequest(`${origin}/${TENANT_ID}/oauth2/v2.0/token`, { body })).json();
    return access_token ?? error;
  };
  const app = { client_id: APP_ID, client_secret: CLIENT_SECRET };
  const agent = {
    client_id: AGENT.appId,
    client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    client_assertion: await requestToken({ ...app, fmi_path: AGENT.appId }),
  };
  const user = { ...agent, grant_type: "user_fic", user_id: AGENT.userId, scope: "api://mail/.default openid" };

  expect(await requestToken({ ...agent, client_assertion: await requestToken(app) })).toBe("invalid_client");
  expect(await requestToken({ ...user, user_federated_identity_credential: agent.client_assertion })).toBe(
    "invalid_grant",
  );
  const token = await requestToken({ ...user, user_federated_identity_credential: await requestToken(agent) });
  expect(await entra.signer.verifyToken(token, "api://mail")).toMatchObject({ oid: AGENT.userId });
});

it("screens documents within the limits of Prompt Shields", async () => {
  const headers = { "ocp-apim-subscription-key": shield.settings.CONTENT_SAFETY_API_KEY };
  const screenDocuments = (...documents) =>
    sendRequest(`${origin}/contentsafety/text:shieldPrompt?api-version=2024-09-01`, { headers, json: { documents } });
  expect((await screenDocuments("Fine", ATTACK_PROMPT)).json().documentsAnalysis).toEqual([
    { attackDetected: false },
    { attackDetected: true },
  ]);
  expect((await screenDocuments("x".repeat(6000), "x".repeat(6000))).status).toBe(400);
  expect((await screenDocuments(..."abcdef")).status).toBe(400);
});

it("serves MCP with pagination and sessions, and requires a token for the server's audience", async () => {
  const tools = [{ name: "whoami", run: (_, { user }) => user }, { name: "other" }];
  const server = mocks.mountGatewayServer("me", { tools, pageSize: 1, audience: "api://me" });
  const connectClient = async (token) => {
    const client = new Client({ name: "test", version: "1" });
    await client.connect(
      new StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: await createAuthorizationHeaders(token) },
      }),
    );
    return client;
  };
  await expect(connectClient(userTokens.createToken(alex, "agent365"))).rejects.toMatchObject({ code: 401 });

  const client = await connectClient(entra.issueToken("api://me", { oid: alex.aadObjectId }));
  expect(await client.listTools({ cursor: (await client.listTools()).nextCursor })).toMatchObject({
    tools: [{ name: "other" }],
  });
  expect((await client.callTool({ name: "whoami" })).content).toEqual([{ type: "text", text: alex.aadObjectId }]);
  server.injectFault({ when: matchRpcMethod("tools/call"), afterHandling: true, dropConnection: true });
  await expect(client.callTool({ name: "other" })).rejects.toThrow();
  expect(server.runs.map(({ name }) => name)).toEqual(["whoami", "other"]);
  server.expireSessions();
  await expect(client.listTools()).rejects.toMatchObject({ code: 404 });
});

it("does not reuse a token that was issued under a later date", async () => {
  const signer = new TokenSigner();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 86_400_000 });
  await signer.signToken({ aud: "api://me" }).finally(vi.useRealTimers);
  const token = await signer.signToken({ aud: "api://me" });
  expect(await signer.verifyToken(token, "api://me")).toMatchObject({ aud: "api://me" });
});
