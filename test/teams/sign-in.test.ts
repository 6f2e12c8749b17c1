import { afterEach, expect, it } from "vitest";
import { AGENT365_AUDIENCE, createTestUser } from "../../local/mocks/index.ts";
import { wording } from "../../shared/wording.ts";
import { createSignInQuestion, mocks, startBot } from "./harness.ts";

const { userTokens, entra } = mocks;

afterEach(() => mocks.reset());

async function promptSignIn(scope?) {
  const { inbox, teams, createChat } = startBot();
  const chat = createChat(scope);
  userTokens.signOut(chat.user);
  const caller = chat.createCaller();
  const reply = chat.openReply();
  await reply.finish(createSignInQuestion());
  inbox.listPendingConnections.mockResolvedValue(["agent365"]);
  const getToken = () => teams.signIns.getToken(caller, "agent365");
  return { inbox, chat, reply, getToken, signOut: () => teams.signIns.signOut(caller), card: chat.messages.at(-1) };
}

it.each(["sso", "button", "code"])("signs in by %s, resumes the question, and signs out", async (method) => {
  const { inbox, chat, card, getToken, signOut } = await promptSignIn();
  expect(await getToken()).toBeUndefined();
  expect((await chat.signIn(card, method)).status).toBe(200);
  expect([inbox.completeSignIn.mock.calls.length, inbox.submit.mock.calls]).toEqual([1, []]);
  expect(await entra.signer.verifyToken(await getToken(), AGENT365_AUDIENCE)).toMatchObject({
    oid: chat.user.aadObjectId,
  });
  await signOut();
  expect(await getToken()).toBeUndefined();
});

it("exchanges once for all of a user's clients, and again after a refusal", async () => {
  const { inbox, chat, card } = await promptSignIn();
  entra.unconsentedAudiences.add(AGENT365_AUDIENCE);
  const { id } = card.signInCard.tokenExchangeResource;
  expect(await chat.signIn(card)).toMatchObject({ status: 412, body: { id, connectionName: "agent365" } });
  mocks.reset();
  expect(await Promise.all([chat.signIn(card), chat.signIn(card)])).toEqual([{ status: 200 }, { status: 200 }]);
  expect([userTokens.requests.length, inbox.completeSignIn.mock.calls.length]).toEqual([1, 1]);
});

it("explains a wrong code, and submits six digits as a message when no sign-in is pending", async () => {
  const { inbox, chat } = await promptSignIn();
  await chat.sendMessage("000000");
  expect([chat.getTexts().at(-1), inbox.submit.mock.calls]).toEqual([wording.signIn.wrongCode, []]);
  inbox.listPendingConnections.mockResolvedValue([]);
  expect((await chat.submitMessage("123456"))[1].text).toBe("123456");
});

it("signs in from an old card, with no question to resume", async () => {
  const { inbox, chat, card, getToken } = await promptSignIn();
  inbox.listPendingConnections.mockResolvedValue([]);
  await chat.signIn(card, "button");
  expect([await getToken(), inbox.completeSignIn.mock.calls]).toEqual([expect.any(String), []]);
});

it.each([
  ["groupChat", true],
  ["channel", false],
])("in a %s shows the card and any failure only to that user, once", async (scope, offersSso) => {
  const { chat, card, reply } = await promptSignIn(scope);
  expect(Boolean(card.signInCard.tokenExchangeResource)).toBe(offersSso);
  await reply.reopen().finish(createSignInQuestion());
  for (const _ of [1, 2]) await chat.sendInvoke("signin/failure", { code: "resourcematchfailed" }, card.id);
  expect((await chat.sendInvoke("signin/verifyState", { state: "CancelledByUser" })).status).toBe(412);
  expect(chat.getTexts().slice(1)).toEqual([
    "",
    wording.signIn.failed("resourcematchfailed"),
    wording.signIn.incomplete,
  ]);
  expect(chat.asUser(createTestUser("Sam")).messages).toMatchObject([{ text: wording.signIn.neededInGroup("Mail") }]);
});

it("sends a notice when the connection does not exist", async () => {
  const chat = startBot().createChat();
  await chat.openReply().finish(createSignInQuestion("missing"));
  expect(chat.getTexts()).toEqual([wording.signIn.unavailable("Mail")]);
});
