// Applies the verdicts of Prompt Shields, and the policy for its outages.
import type { PromptShield } from "../../agent/shield.ts";
import { log } from "../../lib/log.ts";
import { wording } from "../../wording.ts";
import { TurnRejectedError } from "./decision.ts";

/** A `prompt` is the user's own text. A `document` is a file, a quote or a tool result. */
type TextKind = "prompt" | "document";

export interface Screener {
  /** False if Prompt Shields is not configured, in which case every text is `clean`. */
  isEnabled: boolean;
  /** Never rejects. */
  checkPromptAttack(kind: TextKind, text: string, signal: AbortSignal): Promise<"clean" | "flagged" | "unknown">;
  /** Rejects with `TurnRejectedError` unless `text` is clean. `notice` is the reply if it is flagged. */
  assertClean(kind: TextKind, text: string, notice: string, signal: AbortSignal): Promise<void>;
}

/** With `failOpen`, text for which the service returns no verdict counts as clean. */
export function createScreener(shield: PromptShield | undefined, failOpen: boolean): Screener {
  const checkPromptAttack: Screener["checkPromptAttack"] = async (kind, text, signal) => {
    if (!shield || !text.trim()) return "clean";
    try {
      const isAttack = await shield[kind === "prompt" ? "detectPromptAttack" : "detectDocumentAttack"](text, signal);
      if (isAttack) log.warn("shield.flagged", { kind });
      return isAttack ? "flagged" : "clean";
    } catch (error) {
      if (signal.aborted) return "unknown";
      log.error("shield.unavailable", { error });
      return failOpen ? "clean" : "unknown";
    }
  };
  return {
    isEnabled: shield !== undefined,
    checkPromptAttack,
    async assertClean(kind, text, notice, signal) {
      const verdict = await checkPromptAttack(kind, text, signal);
      if (verdict !== "clean") throw new TurnRejectedError(verdict === "flagged" ? notice : wording.refused.shieldDown);
    },
  };
}
