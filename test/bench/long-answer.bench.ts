// Long answers that the model streams with no delay, in deltas of four characters.
import { generateText } from "../support/sample-data.ts";
import {
  formatCount,
  type Measurements,
  measureMedians,
  measureReply,
  selectSizes,
  withEnvironment,
} from "./measure.ts";

const SECTION = `## Rules\n\n${generateText(600)}\n\n- Book early\n- Keep receipts\n\n\`\`\`js\nconst total = rows[1] + tax;\n\`\`\`\n\n`;
const LAST_SENTENCE = "That is all.";

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment({ instanceCount: 0, maxRecords: 1 }, async (environment) => {
    const measurements: Measurements = {};
    for (const answerLength of selectSizes(10_000, 100_000)) {
      const label = `${formatCount(answerLength)} characters`;
      const { getResourceUsage } = await environment.restartInstances();
      environment.model.script = () => SECTION.repeat(Math.ceil(answerLength / SECTION.length)) + LAST_SENTENCE;
      const measureTurn = async (): Promise<Measurements> => {
        const chat = environment.createChat();
        const baseline = await getResourceUsage();
        const isComplete = (): boolean =>
          chat.texts.join().length >= answerLength && chat.texts.join().endsWith(LAST_SENTENCE);
        const { durationMs } = await measureReply(chat, () => chat.sendMessage("Tell me everything"), isComplete);
        return {
          [`${label}, ms`]: durationMs,
          [`${label}, CPU ms`]: (await getResourceUsage()).cpuMs - baseline.cpuMs,
        };
      };
      Object.assign(measurements, await measureMedians(measureTurn, { runCount: 5, warmUpCount: 1 }));
      measurements[`${label}, peak MB`] = (await getResourceUsage()).peakMb;
    }
    return measurements;
  });
