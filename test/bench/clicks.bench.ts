// Cards, feedback and sign-in: the time until a click is acknowledged, and until its answer is complete.
import assert from "node:assert/strict";
import { wording } from "../../shared/wording.ts";
import { type BotResponse, createTestUser, type TestChat, type TestEnvironment } from "../support/environment.ts";
import { generateText } from "../support/sample-data.ts";
import { type Measurements, measureDuration, measureMedians, measureReply, withEnvironment } from "./measure.ts";

const ANSWER = "That is done.";

async function measureClick(label: string, chat: TestChat, click: () => Promise<BotResponse>): Promise<Measurements> {
  let acknowledgmentMs = Number.NaN;
  const clickAndMeasure = async (): Promise<BotResponse> => {
    const { durationMs, value } = await measureDuration(click);
    acknowledgmentMs = durationMs;
    return value;
  };
  const { durationMs } = await measureReply(chat, clickAndMeasure, ({ text }) => text.includes(ANSWER));
  return { [`${label}, ms to acknowledge`]: acknowledgmentMs, [`${label}, ms to the answer`]: durationMs };
}

async function measureClarification({ model, createChat }: TestEnvironment): Promise<Measurements> {
  const chat = createChat();
  const question = { question: "Which office?", options: ["Leeds", "Lyon"] };
  model.script = () => ({ calls: [{ name: "request_clarification", arguments: question }] });
  const card = await chat.sendAndWaitForReply("When does the office open?");
  model.script = () => ANSWER;
  return measureClick("clarification", chat, () => chat.clickButton(card, "Lyon"));
}

async function measureApproval(
  { model, createChat }: TestEnvironment,
  label: string,
  bodyLength: number,
): Promise<Measurements> {
  const chat = createChat();
  model.script = ({ toolResults, findToolName }) =>
    toolResults[0] ?? {
      calls: [{ name: findToolName("send_mail") ?? "", arguments: { body: generateText(bodyLength) } }],
    };
  const card = await chat.sendAndWaitForReply("Send the mail");
  return measureClick(label, chat, () => chat.clickButton(card, wording.approval.buttons.approve));
}

async function measureFeedback({ model, createChat }: TestEnvironment): Promise<Measurements> {
  const chat = createChat();
  model.script = () => ANSWER;
  const { id } = await chat.sendAndWaitForReply("Hello");
  const form = await measureDuration(() => chat.openFeedback(id, "dislike"));
  const submission = await measureDuration(() =>
    chat.sendFeedback(id, "dislike", { feedbackText: generateText(4000) }),
  );
  assert.deepEqual([form.value.status, submission.value.status], [200, 200]);
  return { "feedback, ms to open the form": form.durationMs, "feedback, ms to store it": submission.durationMs };
}

async function measureSignIn(
  { model, userTokens, createChat }: TestEnvironment,
  runIndex: number,
): Promise<Measurements> {
  const chat = createChat({ user: createTestUser(`New user ${runIndex}`) });
  userTokens.signOut(chat.user);
  model.script = () => ANSWER;
  const { durationMs, reply } = await measureReply(
    chat,
    () => chat.sendMessage("Hello"),
    ({ signInCard }) => signInCard,
  );
  return { "sign-in, ms to the card": durationMs, ...(await measureClick("sign-in", chat, () => chat.signIn(reply))) };
}

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment({}, (environment) => {
    environment.mountGatewayServer("mail", {
      tools: [{ name: "send_mail", description: "Sends a mail", run: () => ANSWER }],
    });
    return measureMedians(async (runIndex) => ({
      ...(await measureClarification(environment)),
      ...(await measureApproval(environment, "approval", 100)),
      ...(await measureApproval(environment, "approval of 12,000 characters", 12_000)),
      ...(await measureFeedback(environment)),
      ...(await measureSignIn(environment, runIndex)),
    }));
  });
