// Timers are fake and never advanced, so any text that arrives was not waiting for the batch delay.
import { expect, it, onTestFinished, vi } from "vitest";
import { useModelService } from "./support.ts";

const { service, createTestModel } = await useModelService();
const OPENING = "The first sentence is long enough to start batching.";

async function waitForText(received, expectedText, onPoll = () => {}) {
  while (received.text !== expectedText) await new Promise((resolve) => setImmediate(() => resolve(onPoll())));
}

function startStep(api, fault) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const [middle, end] = [Promise.withResolvers(), Promise.withResolvers()];
  async function* generateText() {
    yield OPENING;
    yield await middle.promise;
    yield await end.promise;
  }
  service.script = () => ({ text: generateText(), fault });
  const { runStep, received } = createTestModel({ MODEL_API: api });
  return { result: runStep().catch((error) => error), received, middle, end };
}

it.each([
  ["responses", undefined],
  ["chat", undefined],
  ["chat", "end"],
])("delays neither the first text nor the last (%s, fault %s)", async (api, fault) => {
  const { result, received, middle, end } = startStep(api, fault);
  await waitForText(received, OPENING);
  middle.resolve(" Middle.");
  end.resolve(" End.");
  await result;
  expect(received.text).toBe(`${OPENING} Middle. End.`);
});

it("emits held text when the batch delay expires, although the stream is silent", async () => {
  const { result, received, middle, end } = startStep("responses");
  await waitForText(received, OPENING);
  middle.resolve(" Middle.");
  await waitForText(received, `${OPENING} Middle.`, () => vi.advanceTimersByTime(1));
  end.resolve("");
  expect(await result).toMatchObject({ finishReason: "complete" });
});
