import { generateSummary } from "../../agent/history.ts";
import type { Model } from "../../agent/model.ts";
import { type GenerateSummary, mergeSummary } from "../../agent/summary.ts";
import type { Conversation } from "../../conversation/conversation.ts";
import { summarizeHistory } from "../../conversation/summarize.ts";
import type { User } from "../../domain/inbound.ts";
import { log } from "../../lib/log.ts";
import { MINUTE } from "../../lib/time.ts";
import type { UsageRecorder } from "./usage.ts";

/** Updates the summary if one is due, and charges its tokens to `user`. Never rejects: the next turn tries again. */
export type UpdateSummary = (conversation: Conversation, user: User) => Promise<void>;

export function createSummaryUpdater(model: Model, usageRecorder: UsageRecorder, tokenBudget: number): UpdateSummary {
  return async (conversation, user) => {
    const usageWrites: Promise<void>[] = [];
    const generate: GenerateSummary = async (summary, exchanges) => {
      const result = await generateSummary(model, { summary, exchanges, tokenBudget }, AbortSignal.timeout(MINUTE));
      if (result) usageWrites.push(usageRecorder.recordModelCall(user, result.usage));
      return result?.text;
    };
    await summarizeHistory(conversation, tokenBudget, (summary, exchanges) =>
      mergeSummary(generate, summary, exchanges),
    ).catch((error) => log.warn("summary.failed", { conversation: conversation.key, error }));
    await Promise.all(usageWrites);
  };
}
