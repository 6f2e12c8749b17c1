import { beforeEach, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createBarrier, createTestUser, waitUntil } from "../support/environment.ts";
import { setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({
  instanceCount: 2,
  settings: { MESSAGES_PER_MINUTE: "4", DAILY_TOKEN_BUDGET: "50000", FOLLOW_UPS: "off" },
});
const { model, storageProxy } = environment;
beforeEach(() => {
  model.script = () => "Fine.";
});

const createUserChat = (userName: string) => environment.createChat({ user: createTestUser(userName) });

function blockModel() {
  const barrier = createBarrier();
  model.script = () => barrier.wait().then(() => "Fine.");
  return barrier;
}

it("rejects a message that is too long, and accepts the next", async () => {
  const chat = createUserChat("Ada");
  expect((await chat.sendAndWaitForReply("x".repeat(60_001))).text).toBe(wording.refused.tooLong);
  expect(model.calls).toEqual([]);
  expect((await chat.sendAndWaitForReply("語".repeat(60_000))).text).toBe("Fine.");
});

it("applies a user's rate limit across chats and instances", async () => {
  for (let count = 0; count < 4; count++) await createUserChat("Ben").sendMessage("Hello");
  expect((await createUserChat("Ben").sendAndWaitForReply("Hello")).text).toBe(wording.refused.tooFast(4));
  expect((await createUserChat("Cem").sendAndWaitForReply("Hello")).text).toBe("Fine.");
});

it("rejects an eleventh pending message, but not a redelivery of a pending one", async () => {
  const barrier = blockModel();
  const group = environment.createChat({ scope: "groupChat" });
  const activities = Array.from({ length: 10 }, (_, index) =>
    group.asUser(createTestUser(`Member ${index}`)).createMessageActivity("Hello"),
  );
  const responses = activities.map((activity) => group.postActivity(activity));
  await waitUntil("ten stored turns", async () => (await group.loadTurns()).length === 10);
  await group.postActivity(activities[3]);
  await group.asUser(createTestUser("Member 10")).sendMessage("Me too");
  barrier.release();
  await Promise.all(responses);
  await group.waitUntilIdle();
  expect(group.texts.filter((text) => text === wording.refused.backlog)).toHaveLength(1);
  expect(group.texts.filter((text) => text === "Fine.")).toHaveLength(10);
});

it("rejects messages but accepts commands once a user's daily token budget is spent", async () => {
  model.script = () => ({ text: "Costly.", usage: { input: 49_000, output: 1000 } });
  const chat = createUserChat("Dev");
  await chat.sendMessage("Hello");
  expect((await chat.sendAndWaitForReply("Hello")).text).toBe(wording.refused.budget(50_000));
  expect((await chat.sendAndWaitForReply("/help")).text).toBe(wording.help);
});

it("responds with 503 and a notice during a storage outage, and finishes a running turn after it", async () => {
  const barrier = blockModel();
  const [runningChat, rejectedChat] = [createUserChat("Eva"), createUserChat("Fay")];
  const response = runningChat.sendMessage("Hello");
  await barrier.reached;
  storageProxy.disconnect();
  barrier.release();
  expect((await rejectedChat.sendMessage("Hello")).status).toBe(503);
  expect(rejectedChat.texts).toEqual([wording.refused.storage]);
  storageProxy.reconnect();
  await response;
  await runningChat.waitUntilIdle();
  expect(runningChat.texts).toEqual(["Fine."]);
  expect(model.calls).toHaveLength(1);
});
