// The duration of a turn with an attached file. Each file gets a new process, to measure its peak memory.
import { randomBytes } from "node:crypto";
import { generateText } from "../support/sample-data.ts";
import { type Measurements, measureMedians, measureReply, selectSizes, withEnvironment } from "./measure.ts";

const ANSWER = "I have read it.";
const FILE_PREFIX = generateText(68);

const createTextFile = (byteCount: number): Buffer => Buffer.from(generateText(byteCount));
/** The app does not parse a PDF, so only its signature must be valid. */
const createPdf = (byteCount: number): Buffer => Buffer.concat([Buffer.from("%PDF-1.7\n"), randomBytes(byteCount)]);

const FILES = [
  ["10 KB of text", "notes.txt", createTextFile, 1e4],
  ["1 MB of text", "notes.txt", createTextFile, 1e6],
  ["10 MB of text", "notes.txt", createTextFile, 1e7],
  ["1 MB PDF", "report.pdf", createPdf, 1e6],
  ["10 MB PDF", "report.pdf", createPdf, 1e7],
] as const;

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment({ instanceCount: 0, maxRecords: 1 }, async (environment) => {
    environment.model.script = ({ messages }) =>
      messages.some(({ text, media }) => media.length || text.includes(FILE_PREFIX)) ? ANSWER : "There was no file.";
    const measurements: Measurements = {};
    for (const [label, fileName, createFile, byteCount] of selectSizes(...FILES)) {
      const { getResourceUsage } = await environment.restartInstances();
      const attachments = [environment.connector.createFileAttachment(fileName, createFile(byteCount))];
      const measureTurn = async (): Promise<Measurements> => {
        const chat = environment.createChat();
        const sendFile = () => chat.sendMessage("Summarize this", { attachments });
        return {
          [`${label}, ms`]: (await measureReply(chat, sendFile, ({ text }) => text.includes(ANSWER))).durationMs,
        };
      };
      Object.assign(measurements, await measureMedians(measureTurn, { runCount: 3, warmUpCount: 1 }));
      measurements[`${label}, peak MB`] = (await getResourceUsage()).peakMb;
    }
    return measurements;
  });
