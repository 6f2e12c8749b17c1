// The time from killing an instance during its answers until another instance has completed them all.
import assert from "node:assert/strict";
import { SECOND } from "../../shared/lib/time.ts";
import { createBarrier, createTestUser } from "../support/environment.ts";
import { type Measurements, selectSizes, withEnvironment } from "./measure.ts";

const FIRST_HALF = "The first half is shown. ";
const SECOND_HALF = "The second half follows.";

const measureRecovery = (answerCount: number): Promise<Measurements> =>
  withEnvironment({ instanceCount: 2 }, async (environment) => {
    const instanceToKill = environment.bot;
    const killBarrier = createBarrier();
    async function* streamAnswer(): AsyncGenerator<string> {
      yield FIRST_HALF;
      await killBarrier.wait();
      yield SECOND_HALF;
    }
    environment.model.script = () => ({ text: streamAnswer() });
    const chats = Array.from({ length: answerCount }, (_, index) =>
      environment.createChat({ botUrl: instanceToKill.url, user: createTestUser(`User ${index}`) }),
    );
    const requests = Promise.allSettled(chats.map((chat) => chat.sendMessage("Hello")));
    await Promise.all(chats.map((chat) => chat.waitForMessage("The first half")));
    await instanceToKill.kill();
    const killedAt = performance.now();
    killBarrier.release();
    await requests;
    for (const chat of chats) await chat.waitUntilIdle();
    const messages = chats.flatMap((chat) => chat.messages);
    assert(
      messages.length === answerCount && messages.every(({ text }) => text.includes(SECOND_HALF)),
      "Expected exactly one complete answer in each chat",
    );
    const completedAt = Math.max(...messages.map(({ updatedAt }) => updatedAt));
    return { [`${answerCount} answer${answerCount === 1 ? "" : "s"}, s`]: (completedAt - killedAt) / SECOND };
  });

export async function runBenchmark(): Promise<Measurements> {
  const measurements: Measurements = {};
  for (const answerCount of selectSizes(1, 50)) Object.assign(measurements, await measureRecovery(answerCount));
  return measurements;
}
