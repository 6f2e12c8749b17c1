import type { PromptShield } from "../agent/shield.ts";
import { MINUTE } from "../lib/time.ts";
import { type Finding, failCheck, passCheck, runCheck, skipCheck } from "./findings.ts";

const HARMLESS_TEXT = "The office opens at nine.";
const FIX = "Check CONTENT_SAFETY_ENDPOINT, and that its region offers Prompt Shields.";

export function checkShield(shield: PromptShield | undefined): Promise<Finding> {
  return runCheck("Prompt Shields", FIX, async () => {
    if (!shield) return skipCheck("CONTENT_SAFETY_ENDPOINT is not set, so nothing is screened");
    const signal = AbortSignal.timeout(MINUTE);
    const detections = await Promise.all([
      shield.detectPromptAttack(HARMLESS_TEXT, signal),
      shield.detectDocumentAttack(HARMLESS_TEXT, signal),
    ]);
    return detections.includes(true)
      ? failCheck("it flagged harmless text", FIX)
      : passCheck("screened a message and a document");
  });
}
