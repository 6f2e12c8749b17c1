import { beforeEach, describe, expect, it } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { createTestUser, waitUntil } from "../support/environment.ts";
import { createToolCallScript, sendMailTool, setUpEnvironment } from "./fixtures.ts";

const HEARTBEAT_INTERVAL_MS = 5 * SECOND;
const ENDLESS_REPLY = { text: `${"word ".repeat(4000)}The end.`, tokenMs: 15 };

const environment = await setUpEnvironment({
  instanceCount: 2,
  configureMocks: (mocks) => void mocks.mountMcpServer("office", { tools: [sendMailTool] }),
});
const { model, createChat } = environment;
beforeEach(() => {
  model.script = ({ question }) => (question.includes("Explain") ? ENDLESS_REPLY : "Short.");
});

describe("/stop", () => {
  it.each([0, 1])("ends the answer when instance %d receives it, and is not applied twice", async (index) => {
    const chat = createChat({ botUrl: environment.instances[0].url });
    const response = chat.sendMessage("Explain");
    await chat.waitForMessage("word");
    const stopActivity = chat.createMessageActivity("/stop");
    await chat.postActivity(stopActivity, environment.instances[index].url);
    if (index) await environment.advanceClock(HEARTBEAT_INTERVAL_MS);
    await response;
    await chat.waitUntilIdle();
    await chat.postActivity(stopActivity);
    expect(chat.messages).toMatchObject([{ state: "sent", hasAiLabel: true }]);
    expect(chat.texts[0].replace(/^(word ?)+\w*\n\n/, "")).toBe(wording.stopped);
    expect((await chat.loadTurns()).map(({ result }) => result?.status)).toEqual(["stopped"]);
    expect((await chat.sendAndWaitForReply("Next")).text).toBe("Short.");
  });

  it("reports a write that ran", async () => {
    model.script = createToolCallScript("send_mail", { to: "a@example.com", body: "Hello" }, () => ENDLESS_REPLY);
    const chat = createChat();
    await chat.clickButton(await chat.sendAndWaitForReply("Mail them"), wording.approval.buttons.approve);
    await chat.waitForMessage("word");
    await chat.sendMessage("/stop");
    await environment.advanceClock(HEARTBEAT_INTERVAL_MS);
    await chat.waitUntilIdle();
    const [write] = (await chat.loadTurns()).at(-1).result.writes;
    expect(chat.texts.at(-1)).toContain(`${wording.stopped}\n\n${wording.notes.didRun(write.title)}`);
  });
});

it("in a group, neither another member's /stop nor the Stop button ends an answer", async () => {
  const text = `${"word ".repeat(150)}The end.`;
  model.script = () => ({ text, tokenMs: 15 });
  const chat = createChat({ scope: "groupChat" });
  const response = chat.sendMessage("Explain");
  await waitUntil("the stream", () => chat.stopStream());
  await chat.asUser(createTestUser("Sam")).sendMessage("/stop");
  await response;
  await chat.waitUntilIdle();
  expect(chat.texts).toContain(wording.nothingToStop);
  expect(chat.messages.filter(({ text }) => text.includes("word"))).toMatchObject([
    { text, hasAiLabel: true, state: "sent" },
  ]);
});
