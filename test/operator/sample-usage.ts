import { getUserKey } from "../../shared/domain/keys.ts";
import { DAY, HOUR } from "../../shared/lib/time.ts";
import { createTurn } from "../storage/samples.ts";

const TOOL_IDS = [
  "learn/docs_search",
  "learn/docs_fetch",
  "mail/search_messages",
  "calendar/list_events",
  "hr/get_leave",
];

/** Creates turn `index` of `turnCount` over the last 28 days, with more turns on recent days. Deterministic. */
export function createSampleTurn(index, turnCount, seq, options = {}) {
  const getPseudoRandom = (salt) => Math.abs(Math.sin(index * 12.9898 + salt) * 43758.5453) % 1;
  const acceptedAt = Math.round(Date.now() - HOUR - (1 - index / turnCount) ** 1.3 * 28 * DAY);
  const toolCalls = [
    {
      toolId: TOOL_IDS[Math.floor(getPseudoRandom(1) ** 2 * 5)],
      status: getPseudoRandom(2) < 0.04 ? "error" : "ok",
      ms: 90 + getPseudoRandom(3) * 900,
    },
  ];
  const result = { toolCalls, ...(getPseudoRandom(4) < 0.02 && { status: "failed" }) };
  return createTurn(seq, { at: acceptedAt, ms: Math.round(1500 + getPseudoRandom(5) ** 3 * 8000), result, ...options });
}

export const createRating = (key, { seq, user, acceptedAt }, reaction, comment) => ({
  key,
  seq,
  userKey: getUserKey(user),
  reaction,
  comment,
  at: acceptedAt + 20_000,
});
