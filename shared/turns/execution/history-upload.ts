// Sends a turn's history to threat protection before its first call of a gateway tool, which is judged against it.
import type { Tool } from "../../agent/tools.ts";
import type { Lease } from "../../conversation/lease.ts";
import type { TurnMetrics } from "../../domain/records.ts";
import type { Turn } from "../../domain/turn.ts";
import { SECOND } from "../../lib/time.ts";
import { startTimer, withTimeout } from "../../lib/timeout.ts";

/** The longest delay that the upload adds to a turn. */
const UPLOAD_TIMEOUT_MS = SECOND;

/** Makes one attempt, and resolves to whether the service accepted the history. Never rejects. */
export type UploadHistory = (earlierTurns: readonly Turn[], turn: Turn) => Promise<boolean>;

export interface HistoryUpload extends Disposable {
  /** Starts the upload, concurrently with the next model call, if one of `offeredTools` is on the gateway. */
  prefetch(offeredTools: readonly Tool[]): void;
  /** Waits for the upload if one of `calledTools` is on the gateway. All calls share one `UPLOAD_TIMEOUT_MS`. */
  waitBeforeCalls(calledTools: readonly Tool[]): Promise<unknown> | undefined;
}

export function createHistoryUpload(
  uploadHistory: UploadHistory | undefined,
  { conversation, turn }: Lease,
  progress: { metrics: TurnMetrics },
): HistoryUpload {
  let timer: Disposable | undefined;
  let upload: Promise<void> | undefined;
  let boundedUpload: Promise<void> | undefined;

  const isRequired = (tools: readonly Tool[]): boolean =>
    Boolean(uploadHistory) && !progress.metrics.isHistoryUploaded && tools.some(({ isOnGateway }) => isOnGateway);

  async function sendHistory(): Promise<void> {
    const earlierTurns = conversation.turns.filter(({ seq }) => seq < turn.seq);
    if (await uploadHistory?.(earlierTurns, turn)) progress.metrics.isHistoryUploaded = true;
  }

  const startUpload = (): Promise<void> => (upload ??= sendHistory());

  return {
    prefetch(offeredTools) {
      // The timer lets the model's request go first.
      if (isRequired(offeredTools)) timer = startTimer(startUpload, 1);
    },
    waitBeforeCalls(calledTools) {
      if (!isRequired(calledTools)) return undefined;
      boundedUpload ??= withTimeout(UPLOAD_TIMEOUT_MS, startUpload());
      return boundedUpload;
    },
    [Symbol.dispose]: () => timer?.[Symbol.dispose](),
  };
}
