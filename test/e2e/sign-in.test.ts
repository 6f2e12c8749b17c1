import { expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createTestUser, type TestChat } from "../support/environment.ts";
import { getLastPrompt, setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({
  agent365: true,
  configureMocks: (mocks) =>
    mocks.mountGatewayServer("Mail", {
      tools: [{ name: "read_mail", description: "Read mail", readOnly: true, run: () => "One mail." }],
    }),
  settings: { MESSAGES_PER_MINUTE: "100" },
});
const { model, userTokens } = environment;
let userCount = 0;

function createSignedOutChat(): TestChat {
  const chat = environment.createChat({ user: createTestUser(`User ${++userCount}`) });
  userTokens.signOut(chat.user);
  model.script = ({ question }) => `Answer ${/Question (\w+)/.exec(question)?.[1]}`;
  return chat;
}

const getAnswers = (chat: TestChat): string[] => chat.texts.filter((text) => text.startsWith("Answer"));

it("answers every question that was asked before the sign-in, in order and once", async () => {
  const chat = createSignedOutChat();
  const numbers = Array.from({ length: 12 }, (_, index) => index + 1);
  for (const number of numbers) await chat.sendAndWaitForReply(`Question ${number}`);
  const cards = chat.messages.filter(({ signInCard }) => signInCard);
  await Promise.all([chat.signIn(cards[0]), chat.signIn(cards.at(-1))]);
  await chat.waitUntilIdle();
  expect(getAnswers(chat)).toEqual(numbers.map((number) => `Answer ${number}`));
  const exchanges = model.calls[1].messages.map(({ text }) => text).join("\n");
  expect(exchanges.match(/(Question|Answer) \d+/g)).toEqual(["Question 1", "Answer 1", "Question 2"]);
});

it("answers the other questions when one is filtered and one is deleted", async () => {
  const chat = createSignedOutChat();
  const answerQuestion = model.script;
  model.script = (call) =>
    JSON.stringify(call.messages).includes("forbidden") ? { rejectWith: "filtered" } : answerQuestion(call);
  await chat.sendAndWaitForReply("Question 1");
  await chat.sendAndWaitForReply("Question forbidden");
  const card = await chat.sendAndWaitForReply("Question 3");
  const { id } = await chat.sendMessage("Question 4");
  await chat.waitUntilIdle();
  await chat.deleteMessage(id);
  await chat.waitForReply(() => chat.signIn(card, "button"));
  await chat.sendAndWaitForReply("Question 5");
  expect(chat.texts.slice(-4)).toEqual(["Answer 1", wording.refused.filtered, "Answer 3", "Answer 5"]);
});

it("answers a general question before any sign-in", async () => {
  const chat = createSignedOutChat();
  model.completionScript = () => "GENERAL";
  expect((await chat.sendAndWaitForReply("Question 1")).text).toBe("Answer 1");
});

it("after /signout, shows a card only when the model requests one, and tells it of the sign-in", async () => {
  const chat = createSignedOutChat();
  await chat.sendAndWaitForReply("/signout");
  expect((await chat.sendAndWaitForReply("Question 1")).text).toBe("Answer 1");
  model.script = ({ toolResults }) =>
    toolResults.length ? "Answer 2" : { calls: [{ name: "request_sign_in", arguments: { server: "Agent 365" } }] };
  const card = await chat.sendAndWaitForReply("My mail?");
  expect((await chat.waitForReply(() => chat.signIn(card))).text).toBe("Answer 2");
  expect(getLastPrompt(environment)).toContain("The user has signed in.");
  expect(model.calls.at(-1).findToolName("read_mail")).toBeDefined();
});

it("reports no failure after a double click", async () => {
  const chat = createSignedOutChat();
  await chat.sendAndWaitForReply("Question 1");
  const state = userTokens.createSignInCode(chat.user, "agent365");
  const verifyState = () => chat.sendInvoke("signin/verifyState", { state });
  // The token service rejects a code that has been redeemed.
  let redemptionCount = 0;
  userTokens.injectFault({
    status: 404,
    times: Infinity,
    when: ({ query }) => query.has("code") && redemptionCount++ > 0,
  });
  const responses = [...(await Promise.all([verifyState(), verifyState()])), await verifyState()];
  await chat.waitUntilIdle();
  expect(responses.map(({ status }) => status)).toEqual([200, 200, 200]);
  expect(chat.texts.slice(2)).toEqual(["Answer 1"]);
});
