// The time from the last answer until threat protection has received the last report from the queue.
import { sleep } from "../../shared/lib/timeout.ts";
import { createTestUser, waitUntil } from "../support/environment.ts";
import { IS_SMOKE_RUN, type Measurements, measureMedians, withEnvironment } from "./measure.ts";

export const runBenchmark = (): Promise<Measurements> =>
  withEnvironment({}, async ({ createChat, threatProtection }) => {
    async function measureReportDelay(chatCount: number): Promise<number> {
      threatProtection.reset();
      const replies = await Promise.all(
        Array.from({ length: chatCount }, (_, index) =>
          createChat({ user: createTestUser(`User ${index}`) }).sendAndWaitForReply("Hello"),
        ),
      );
      const answeredAt = Math.max(...replies.map(({ updatedAt }) => updatedAt));
      await waitUntil(
        `reports from ${chatCount} conversations`,
        () => new Set(threatProtection.reports.map(({ conversationId }) => conversationId)).size === chatCount,
      );
      return Math.max(...threatProtection.requests.map(({ receivedAt }) => receivedAt)) - answeredAt;
    }

    async function measureSingleReport(runIndex: number): Promise<Measurements> {
      // The delay lets the queue's polling back off, and varies the phase at which the report is enqueued.
      await sleep(1000 + runIndex * 110);
      return { "one report, ms": await measureReportDelay(1) };
    }
    const measureBurst = async (): Promise<Measurements> => ({
      "100 concurrent reports, ms": await measureReportDelay(100),
    });

    return {
      ...(await measureMedians(measureSingleReport, { runCount: 5, warmUpCount: 1 })),
      ...(!IS_SMOKE_RUN && (await measureMedians(measureBurst, { runCount: 3, warmUpCount: 0 }))),
    };
  });
