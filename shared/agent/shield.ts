/** Detects prompt attacks. Both methods accept text of any length, and reject if the service returns no verdict. */
export interface PromptShield {
  detectPromptAttack(text: string, signal: AbortSignal): Promise<boolean>;
  /** For text that the user did not write: files, quotes and tool results. */
  detectDocumentAttack(text: string, signal: AbortSignal): Promise<boolean>;
}
