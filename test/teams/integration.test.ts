// Integration of the Teams adapter with the turn engine.
import { afterAll, beforeEach, expect, it } from "vitest";
import { waitUntil } from "../../local/mocks/index.ts";
import { wording } from "../../shared/wording.ts";
import { startTestEnvironment } from "../support/environment.ts";
import { assistant } from "../support/fixture-assistant.ts";

const environment = await startTestEnvironment({
  agent365: true,
  configureMocks: (mocks) =>
    mocks.mountMcpServer("mail", { tools: [{ name: "send", description: "Send", run: () => "Done" }] }),
});
afterAll(environment.close);
beforeEach(environment.reset);

it("answers an approval in a single stream, even when Teams is slow to open it", async () => {
  environment.model.script = ({ toolResults, findToolName }) =>
    toolResults.length ? "Sent." : { calls: [{ name: findToolName("send"), arguments: {} }] };
  const chat = environment.createChat();
  const card = await chat.sendAndWaitForReply("Send it");
  environment.connector.injectFault({ delayMs: 500, afterHandling: true });
  await chat.waitForReply(() => chat.clickButton(card, wording.approval.buttons.approve));
  expect(chat.texts).toEqual(["", "Sent."]);
  expect(environment.connector.requests.filter(({ method, status }) => method !== "POST" || status >= 300)).toEqual([]);
});

it("shows a long answer as it is written, within Teams' rates, and stores the delivered text on Stop", async () => {
  const text = Array.from({ length: 1500 }, (_, index) => `Words of paragraph ${index}.`).join("\n\n");
  environment.connector.conversations.rules.throttle = true;
  environment.model.script = () => ({ text, fault: "stall" });
  const chat = environment.createChat();
  void chat.sendMessage("Write a lot");
  await waitUntil("all the text", () => chat.texts.join("") === text);
  chat.stopStream();
  // The next keep-alive update detects Stop.
  await environment.advanceClock(3000);
  await chat.waitUntilIdle();
  expect(chat.texts).toHaveLength(2);
  expect((await chat.loadTurns())[0].result).toMatchObject({ status: "stopped", outcome: { text } });
});

it("sends one welcome for both installation activities", async () => {
  const chat = environment.createChat();
  await chat.installApp();
  await chat.waitUntilIdle();
  expect(chat.messages).toMatchObject([{ text: wording.welcome(assistant.name), hasAiLabel: false }]);
  expect(chat.messages[0].suggestedActions).toHaveLength(Math.min(3, assistant.starterPrompts.length));
});

it("keeps a typed sign-in code from the model and from storage, even when it is delivered again", async () => {
  const chat = environment.createChat();
  environment.userTokens.signOut(chat.user);
  await chat.sendAndWaitForReply("My mail?");
  const code = environment.userTokens.createSignInCode(chat.user, "agent365");
  const message = chat.createMessageActivity(code);
  await chat.waitForReply(() => chat.postActivity(message));
  await chat.postActivity(message);
  await chat.waitUntilIdle();
  expect((await chat.loadTurns()).map(({ trigger }) => trigger.text)).toEqual(["My mail?", ""]);
  expect(chat.texts.at(-1)).toContain("My mail?");
});
