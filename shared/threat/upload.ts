// The upload that precedes a turn's gateway tool calls. It makes one attempt: the queued report is the guarantee.
import { log } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import type { UploadHistory } from "../turns/execution/history-upload.ts";
import { buildChatHistory, sendChatHistory } from "./history.ts";

const MAX_EARLIER_TURNS = 10;

export function createHistoryUploader({ AGENT365_ENDPOINT: gatewayUrl }: Settings): UploadHistory | undefined {
  if (!gatewayUrl) return undefined;
  return async (earlierTurns, turn) => {
    const history = buildChatHistory(earlierTurns.slice(-MAX_EARLIER_TURNS), turn);
    const { succeeded, errors } = await sendChatHistory(gatewayUrl, history, turn.address.channelId);
    if (!succeeded) log.warn("threat_report.upload_failed", { reference: turn.traceId, error: errors[0]?.exception });
    return succeeded;
  };
}
