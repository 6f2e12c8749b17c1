// The tools under test are in test/support/fixture-assistant.ts.
import { describe, expect, it } from "vitest";
import { CONNECTIONS, createTestUser, type MessageOptions, TENANT_ID, type TestChat } from "../support/environment.ts";
import { createToolCallScript, setUpEnvironment } from "./fixtures.ts";

const AUDIENCE = "api://orders";
const scope = `${AUDIENCE}/.default`;

const { model, entra, connector, userTokens, createChat } = await setUpEnvironment({
  settings: { BOT_SSO_CONNECTION: CONNECTIONS.sso, FOLLOW_UPS: "off" },
});

const getLastToolResult = (): string => model.calls.at(-1).toolResults.at(-1);

async function callTool(chat: TestChat, toolName: string, args: object = {}, options?: MessageOptions) {
  model.script = createToolCallScript(toolName, args, () => "Done.");
  await chat.sendAndWaitForReply("Call the tool", options);
  return getLastToolResult();
}

async function getToolContext(chat: TestChat, args?: object, options?: MessageOptions) {
  return JSON.parse(await callTool(chat, "describe_context", args, options));
}

describe("a local tool's context", () => {
  it.each([
    ["personal", "personal", false],
    ["groupChat", "group", true],
  ] as const)("identifies the asker and a %s conversation", async (chatScope, expectedScope, isShared) => {
    const chat = createChat({ scope: chatScope, user: createTestUser("Noor") });
    expect(await getToolContext(chat)).toEqual({
      asker: { name: "Noor", objectId: chat.user.aadObjectId, locale: "en-GB", timeZone: "Europe/London" },
      conversation: { id: chat.id, tenantId: TENANT_ID, scope: expectedScope, isShared },
      attachments: [],
    });
  });

  it("has the attachments of this and earlier turns, until /new", async () => {
    const chat = createChat();
    const attachFile = (name: string) => ({ attachments: [connector.createFileAttachment(name, `Text of ${name}`)] });
    await chat.sendAndWaitForReply("Keep this", attachFile("a.txt"));
    expect((await getToolContext(chat, {}, attachFile("b.txt"))).attachments).toEqual([
      { name: "a.txt", text: "Text of a.txt" },
      { name: "b.txt", text: "Text of b.txt" },
    ]);
    await chat.sendAndWaitForReply("/new");
    expect((await getToolContext(chat)).attachments).toEqual([]);
  });

  it("excludes the attachments of another user's targeted message", async () => {
    const group = createChat({ scope: "groupChat" });
    const attachments = [connector.createFileAttachment("private.txt", "Salary")];
    await group.sendAndWaitForReply("Keep this", { attachments, targeted: true });
    expect((await getToolContext(group.asUser(createTestUser("Sam")))).attachments).toEqual([]);
  });
});

describe("getToken", () => {
  it("returns the app's token by default", async () => {
    const { token } = await getToolContext(createChat(), { scope });
    const claims = await entra.signer.verifyToken(token, AUDIENCE);
    expect(claims).toMatchObject({ aud: AUDIENCE });
    expect(claims).not.toHaveProperty("oid");
  });

  it("returns each asker's own token to a personal tool", async () => {
    for (const user of [createTestUser("Ada"), createTestUser("Ben")]) {
      const token = await callTool(createChat({ user }), "get_own_token", { scope });
      expect(await entra.signer.verifyToken(token, AUDIENCE)).toMatchObject({ oid: user.aadObjectId });
    }
  });

  it("fails for the asker's token in a tool that is not personal", async () => {
    expect(await callTool(createChat(), "get_token", { scope })).toContain("failed");
  });

  it("requests a sign-in if necessary, and then calls the tool again", async () => {
    const chat = createChat({ user: createTestUser("Cem") });
    userTokens.signOut(chat.user);
    model.script = createToolCallScript("get_own_token", { scope }, () => "Done.");
    const card = await chat.sendAndWaitForReply("Call the tool");
    expect((await chat.waitForReply(() => chat.signIn(card))).text).toBe("Done.");
    expect(await entra.signer.verifyToken(getLastToolResult(), AUDIENCE)).toMatchObject({ oid: chat.user.aadObjectId });
  });
});
