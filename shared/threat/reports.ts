// Handles the `threat-protection` queue. The host retries only a few times and without delay, so a failed report is
// requeued with a backoff instead.
import * as z from "zod";
import type { ReportBacklog, ReportJob, Store } from "../conversation/store.ts";
import { hasErasedAnswer } from "../domain/erased-content.ts";
import { withoutLaterEdits } from "../domain/rating.ts";
import type { Turn, TurnPointer } from "../domain/turn.ts";
import { createCache } from "../lib/cache.ts";
import { log } from "../lib/log.ts";
import { computeBackoffMs } from "../lib/retry.ts";
import { HOUR, SECOND } from "../lib/time.ts";
import { incrementCounter, withSpan } from "../lib/tracing.ts";
import type { Settings } from "../settings.ts";
import { buildChatHistory, sendChatHistory } from "./history.ts";

/** Both methods reject only if the report could be neither requeued nor stored, so that the host redelivers it. */
export interface ThreatReports {
  handleMessage(message: unknown): Promise<void>;
  handlePoisonMessage(message: unknown): Promise<void>;
}

const MAX_EARLIER_TURNS = 10;
/** With a backoff from 5 s to 1 h, the retries span about a day. */
const MAX_FAILURES = 42;

const reportJobSchema = z.object({
  key: z.string().min(1),
  seq: z.int().min(1),
  failures: z.int().min(0).default(0),
  isHeld: z.boolean().optional(),
});

function parseJob(message: unknown): ReportJob | undefined {
  const job = reportJobSchema.safeParse(message).data;
  if (!job) log.error("threat_report.malformed");
  return job;
}

export function createThreatReports(
  { AGENT365_ENDPOINT: gatewayUrl }: Settings,
  { store, backlog }: { store: Pick<Store, "getTurns">; backlog: ReportBacklog },
): ThreatReports {
  // Erasure enqueues a recent turn's report again, since storage does not record deliveries. This omits most repeats.
  const deliveredReports = createCache<string, true>({ max: 10_000 });

  /** Returns the turn to report, after the earlier ones that accompany it. Empty if nothing is left to report. */
  async function loadReportTurns({ key, seq }: ReportJob): Promise<{ turns: readonly Turn[]; isCopy: boolean }> {
    const turns = await store.getTurns(key, Math.max(1, seq - MAX_EARLIER_TURNS), seq);
    const turn = turns.find((each) => each.seq === seq);
    const heldTurn = !turn || hasErasedAnswer(turn) ? await backlog.getHeldTurn({ key, seq }) : undefined;
    if (heldTurn) return { turns: [heldTurn], isCopy: true };
    return { turns: turn ? turns : [], isCopy: false };
  }

  /** If the upload fails, holds a copy of the turn and sets `job.isHeld`. */
  async function deliverReport(url: string, job: ReportJob): Promise<void> {
    const { key, seq, failures } = job;
    const reportId = `${key}:${seq}`;
    if (job.isHeld && deliveredReports.has(reportId)) return backlog.releaseTurn(job);
    const { turns, isCopy } = await loadReportTurns(job);
    const turn = turns.at(-1);
    if (!turn) return;
    const history = buildChatHistory(turns.slice(0, -1), withoutLaterEdits(turn));
    async function sendReport(channelId: string): Promise<void> {
      const result = await sendChatHistory(url, history, channelId);
      if (!result.succeeded) throw result.errors[0]?.exception;
    }
    try {
      const attributes = { "threat_report.failures": failures };
      await withSpan("threat_report", attributes, () => sendReport(turn.address.channelId), turn.traceparent);
    } catch (error) {
      if (!job.isHeld && !isCopy) {
        // The turn is read again, so that the copy does not restore what was erased during the upload.
        const [currentTurn] = await store.getTurns(key, seq, seq);
        if (currentTurn) await backlog.holdTurn(key, currentTurn);
      }
      job.isHeld = true;
      throw error;
    }
    if (isCopy || !hasErasedAnswer(turn)) deliveredReports.set(reportId, true);
    if (job.isHeld || isCopy) await backlog.releaseTurn(job);
  }

  async function storeUndelivered({ key, seq }: TurnPointer, error?: unknown): Promise<void> {
    await backlog.storeUndelivered({ key, seq });
    incrementCounter("agent.threat_reports.undelivered");
    log.error("threat_report.undelivered", { key, seq, error });
  }

  return {
    async handleMessage(message) {
      const job = parseJob(message);
      if (!job) return;
      if (!gatewayUrl) return storeUndelivered(job);
      try {
        await deliverReport(gatewayUrl, job);
      } catch (error) {
        const retryJob = { ...job, failures: job.failures + 1 };
        if (retryJob.failures >= MAX_FAILURES) return storeUndelivered(job, error);
        log.warn("threat_report.failed", { ...retryJob, error });
        await backlog.requeue(retryJob, computeBackoffMs(job.failures, 5 * SECOND, HOUR));
      }
    },

    async handlePoisonMessage(message) {
      const job = parseJob(message);
      if (job) await storeUndelivered(job);
    },
  };
}
