import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { BOT, CLIENT_SECRET, createTestUser, startTestEnvironment, waitUntil } from "../support/environment.ts";

const OTHER_TENANT_ID = "99999999-9999-4999-8999-999999999999";
const PARTNER_TENANT_ID = "88888888-8888-4888-8888-888888888888";

const environment = await startTestEnvironment({
  settings: { AGENT365_IDENTITY: "true", BOT_EXTERNAL_TENANT_IDS: PARTNER_TENANT_ID, FOLLOW_UPS: "off" },
});
const { model, roster, sharePoint, connector } = environment;
afterAll(environment.close);
beforeEach(environment.reset);

const getLastPrompt = (): string => JSON.stringify(model.calls.at(-1)?.messages);

describe("files", () => {
  const sendFile = (link, chat = environment.createChat()) =>
    chat.sendAndWaitForReply("Read it", { attachments: [sharePoint.createFileAttachment("a.txt", "Code 4471", link)] });

  it.each(["bare", "tempauth"])("reads a %s link with the bot's token where tempauth is off", async (link) => {
    sharePoint.acceptsTempAuth = false;
    await sendFile(link);
    expect(getLastPrompt()).toContain("Code 4471");
  });

  it.each(["personal", "channel"])("reads an agent identity's file through Graph in a %s chat", async (scope) => {
    await sendFile("none", environment.createChat({ scope, agentic: true }));
    expect(getLastPrompt()).toContain("Code 4471");
    expect(sharePoint.requests.map(({ token }) => Boolean(token))).toEqual([true, false]);
  });

  it("recognizes an agent identity without a role", async () => {
    const chat = environment.createChat({ agentic: true });
    const attachments = [sharePoint.createFileAttachment("a.txt", "Code 4471", "none")];
    await chat.sendAndWaitForReply("Read it", { attachments, fields: { recipient: { role: null } } });
    expect(getLastPrompt()).toContain("Code 4471");
  });

  it("does not use the bot's token for a URL that a user can write", async () => {
    const attachment = { ...sharePoint.createFileAttachment("a.txt", "Code 4471", "bare"), contentType: "reference" };
    const { text } = await environment.createChat().sendAndWaitForReply("Read it", { attachments: [attachment] });
    expect(text).toBe(wording.refused.file("a.txt", "access-denied"));
  });

  it("reports that SharePoint rejects the token of a client secret", async () => {
    const instance = await environment.startInstance({ BOT_CLIENT_SECRET: CLIENT_SECRET });
    const { text } = await sendFile("bare", environment.createChat({ botUrl: instance.url }));
    await instance.kill();
    expect(text).toBe(wording.refused.file("a.txt", "access-denied"));
  });

  it("sends the connector's token for a pasted image under a service path with a dot", async () => {
    const contentUrl = `${environment.origin}/connector/amer-client-ss.msg/v3/attachments/1/views/original`;
    await environment.createChat().sendAndWaitForReply("", { attachments: [{ contentType: "image/*", contentUrl }] });
    expect(connector.requests.find(({ path }) => path.includes("ss.msg"))?.token).toBeDefined();
  });

  it("says that it cannot listen to a voice message", async () => {
    const attachments = [{ contentType: "application/vnd.microsoft.card.audio", content: "{}" }];
    const { text } = await environment.createChat().sendAndWaitForReply("", { attachments });
    expect(text).toBe(wording.refused.file("voice message", "recording"));
  });
});

describe("a thread in a personal chat", () => {
  it.each([
    ["a suffix", (id) => [`${id};messageid=1`, undefined]],
    ["its own id", (id) => [`${id}-thread`, id]],
    ["its own id, in a chat that has two ids", (id) => [`${id}-thread`, "19:chat@unq.gbl.spaces"]],
  ])("with %s shares the chat's history and its erasure", async (name, createIds) => {
    const user = createTestUser(name);
    const chat = environment.createChat({ user });
    roster.personalChatIds.set(user.id, chat.id);
    const [threadId, chatId] = createIds(chat.id);
    const thread = environment.createChat({ user, id: threadId });
    await chat.sendAndWaitForReply("The code is 4471", { fields: { channelData: { chat: { id: chatId } } } });

    const channelData = { chat: { id: chatId }, replyChain: { id: "1" } };
    await thread.sendMessage("The door is blue", { fields: { channelData } });
    await chat.waitUntilIdle();
    expect(getLastPrompt()).toContain("4471");
    expect(thread.texts).toEqual([expect.stringContaining("blue")]);

    const card = await chat.sendAndWaitForReply("/forget");
    await chat.waitForReply(() => chat.clickButton(card, wording.forget.buttons.approve));
    await thread.sendMessage("And now?", { fields: { channelData } });
    await chat.waitUntilIdle();
    expect(getLastPrompt()).not.toMatch(/4471|blue/);
  });
});

describe("a sender in a shared conversation", () => {
  it.each([
    ["channel", { tenantId: OTHER_TENANT_ID }, {}, wording.refused.externalMember],
    ["groupChat", { tenantId: OTHER_TENANT_ID }, {}, wording.refused.externalMember],
    ["groupChat", { userRole: "anonymous" }, {}, wording.refused.externalMember],
    ["channel", {}, { channelData: { tenant: { id: OTHER_TENANT_ID } } }, wording.refused.externalMember],
    ["channel", { tenantId: undefined }, {}, wording.refused.unknownMember],
  ])("is refused in a %s as %j with %j", async (scope, member, fields, expected) => {
    const user = createTestUser(crypto.randomUUID());
    roster.members.set(user.id, member);
    const { text } = await environment.createChat({ scope, user }).sendAndWaitForReply("Hello", { fields });
    expect([text, model.calls]).toEqual([expected, []]);
  });

  it.each([
    [OTHER_TENANT_ID, 403],
    [PARTNER_TENANT_ID, 200],
  ])("of tenant %s gets status %d for a rating", async (tenantId, expected) => {
    const user = createTestUser(crypto.randomUUID());
    roster.members.set(user.id, { tenantId });
    const chat = environment.createChat({ scope: "channel" });
    const { id } = await chat.sendAndWaitForReply("Hello");
    const rater = chat.asUser(user);
    const responses = [await rater.openFeedback(id, "like"), await rater.sendFeedback(id, "like")];
    expect(responses).toMatchObject([{ status: expected }, { status: expected }]);
  });

  it("is served from BOT_EXTERNAL_TENANT_IDS, after a throttled look-up that is then cached", async () => {
    const user = createTestUser("Partner");
    roster.members.set(user.id, { tenantId: PARTNER_TENANT_ID });
    roster.injectFault({ status: 429 });
    const chat = environment.createChat({ scope: "channel", user });
    for (const text of ["One", "Two"]) expect((await chat.sendAndWaitForReply(text)).hasAiLabel).toBe(true);
    expect(roster.requests).toHaveLength(2);
  });

  it("is not looked up in a personal chat, or for a message to someone else", async () => {
    const user = createTestUser("Robin");
    await environment.createChat({ user }).sendAndWaitForReply("Hello");
    await environment.createChat({ scope: "groupChat", user }).sendMessage("Lunch?", { mention: false });
    expect(roster.requests).toEqual([]);
  });
});

describe("removing the app", () => {
  it.each([
    ["personal", "installationUpdate", { action: "remove" }, false],
    ["groupChat", "conversationUpdate", { membersRemoved: [BOT] }, true],
  ])("from a %s chat resets it, and the next installation is welcomed", async (scope, type, fields, isStored) => {
    const chat = environment.createChat({ scope });
    await chat.installApp();
    await chat.sendAndWaitForReply("The code is 4471");
    const removal = chat.createActivity(type, fields);
    expect((await chat.postActivity(removal)).status).toBe(200);
    expect(JSON.stringify(await chat.loadTurns()).includes("The code is 4471")).toBe(isStored);

    await chat.installApp();
    await waitUntil("the second welcome", () => chat.texts.filter((text) => text === chat.texts[0]).length === 2);
    await chat.sendAndWaitForReply("The door is blue");
    await chat.postActivity(removal);
    await chat.sendAndWaitForReply("What do you know?");
    expect(getLastPrompt()).toContain("blue");
    expect(getLastPrompt()).not.toContain("4471");
  });
});
