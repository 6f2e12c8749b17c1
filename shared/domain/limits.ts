import { DAY, HOUR } from "../lib/time.ts";

/** Fixed limits. docs/reliability.md describes what happens when one is exceeded. */
export const LIMITS = {
  bodyBytes: 1_000_000,
  messageCharacters: 60_000,
  filesPerMessage: 10,
  fileBytes: 20_000_000,
  pendingTurns: 10,
  /** An approval card must show its arguments in full and fit in one Teams message. */
  approvalCharacters: 16_000,
  commentCharacters: 4000,
  answerCharacters: 200_000,
  attempts: 3,
};

/** How long a question can be answered, in milliseconds. */
export const QUESTION_LIFETIMES_MS = { clarification: 7 * DAY, approval: HOUR, forget: HOUR, "sign-in": HOUR };
