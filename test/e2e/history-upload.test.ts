import { expect, it } from "vitest";
import { waitUntil } from "../support/environment.ts";
import { createToolCallScript, setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({
  agent365: true,
  configureMocks(mocks) {
    // Returns the messages that threat protection has received when the tool runs.
    const run = () => `Reported: ${mocks.threatProtection.reports.map(({ userMessage }) => userMessage)}.`;
    mocks.mountGatewayServer("hr", { tools: [{ name: "leave_balance", readOnly: true, run }] });
  },
});
const { model, threatProtection, createChat } = environment;

const waitForQueuedReport = (userMessage) =>
  waitUntil("the queued report", () =>
    threatProtection.reports.find(
      (report) => report.userMessage === userMessage && report.chatHistory.at(-1).role === "assistant",
    ),
  );

it("uploads the history during the first model call, before a gateway tool runs", async () => {
  const callTool = createToolCallScript("leave_balance");
  model.script = async (call) => {
    await waitUntil("the upload", () => threatProtection.reports.length);
    return callTool(call);
  };
  expect((await createChat().sendAndWaitForReply("My leave")).text).toContain("Reported: My leave.");
  await waitForQueuedReport("My leave");
  expect(threatProtection.reports).toHaveLength(2);
});

it("holds a gateway tool until a slow upload has arrived", async () => {
  threatProtection.injectFault({ delayMs: 200 });
  model.script = createToolCallScript("leave_balance");
  expect((await createChat().sendAndWaitForReply("Slow")).text).toContain("Reported: Slow.");
  await waitForQueuedReport("Slow");
});

it.each([{ status: 503 }, { delayMs: Infinity }])(
  "runs the tool after the fault %o, and reports from the queue",
  async (fault) => {
    threatProtection.injectFault(fault);
    model.script = createToolCallScript("leave_balance");
    expect((await createChat().sendAndWaitForReply("Faulty")).text).toContain("Reported: .");
    await waitForQueuedReport("Faulty");
  },
);
