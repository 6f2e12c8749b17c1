// A turn in a conversation of 10 turns, and in one of 10,000.
import type { Store } from "../../shared/conversation/store.ts";
import type { Turn } from "../../shared/domain/turn.ts";
import { createHead, createSummary } from "../storage/samples.ts";
import type { TestChat } from "../support/environment.ts";
import { generateText } from "../support/sample-data.ts";
import {
  formatCount,
  type Measurements,
  measureMedians,
  measureReply,
  selectSizes,
  withEnvironment,
} from "./measure.ts";

const ANSWER = generateText(400);
const MAX_TURNS_PER_COMMIT = 90;
const UNSUMMARIZED_TURN_COUNT = 8;

/** Stores `turnCount` copies of one real turn, and a summary of all but the last `UNSUMMARIZED_TURN_COUNT`. */
async function seedConversation(store: Store, chat: TestChat, turnCount: number): Promise<void> {
  await chat.sendAndWaitForReply("Hello");
  const snapshot = await store.load(chat.conversationKey, 1);
  let { etag } = snapshot;
  for (let firstSeq = 2; firstSeq <= turnCount; firstSeq += MAX_TURNS_PER_COMMIT) {
    const lastSeq = Math.min(turnCount, firstSeq + MAX_TURNS_PER_COMMIT - 1);
    const turns = Array.from({ length: lastSeq - firstSeq + 1 }, (_, index) => ({
      ...(snapshot.turns[0] as Turn),
      seq: firstSeq + index,
    }));
    const summary = { ...createSummary(lastSeq - UNSUMMARIZED_TURN_COUNT, generateText(800)), citations: [] };
    etag = await store.commit(chat.conversationKey, etag, { head: createHead(lastSeq), put: [summary, ...turns] });
  }
}

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment({ maxRecords: 1 }, async (environment) => {
    environment.model.script = () => ANSWER;
    // Azurite's latency grows with the size of the whole table, so both conversations are stored before either is timed.
    const chats = new Map(selectSizes(10, 10_000).map((turnCount) => [turnCount, environment.createChat()]));
    for (const [turnCount, chat] of chats) await seedConversation(environment.storage.store, chat, turnCount);
    const measurements: Measurements = {};
    for (const [turnCount, chat] of chats) {
      const label = `after ${formatCount(turnCount)} turns`;
      const { getResourceUsage } = await environment.restartInstances();
      const measureTurn = async (): Promise<Measurements> => {
        const baseline = await getResourceUsage();
        const { durationMs } = await measureReply(
          chat,
          () => chat.sendMessage("And then?"),
          ({ text }) => text === ANSWER,
        );
        return {
          [`${label}, ms`]: durationMs,
          [`${label}, CPU ms`]: (await getResourceUsage()).cpuMs - baseline.cpuMs,
        };
      };
      Object.assign(measurements, await measureMedians(measureTurn));
      measurements[`${label}, peak MB`] = (await getResourceUsage()).peakMb;
    }
    return measurements;
  });
