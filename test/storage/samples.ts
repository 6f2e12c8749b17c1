// Domain records for tests that write to storage directly.
import { randomUUID } from "node:crypto";
import * as keys from "../../shared/domain/keys.ts";
import { HOUR } from "../../shared/lib/time.ts";

export const TENANT_ID = "7b1f0c52-3a55-4a0e-9d0b-2f6f4f1f7a10";
export const ADA = { id: "29:ada", name: "Ada", objectId: "0a8e2c1d-51c4-4f0e-8a57-0d7a1c9b6e01" };
export const BEN = { id: "29:ben", name: "Ben", objectId: "0b8e2c1d-51c4-4f0e-8a57-0d7a1c9b6e02" };
export const CITATION = { number: 1, url: "https://example.com/leave", title: "Leave policy", snippet: "30 days" };

export const getConversationKey = (conversationId) => keys.getConversationKey({ tenantId: TENANT_ID, conversationId });
export const createConversationKey = () => getConversationKey(randomUUID());
export const createHead = (settledSeq, nextSeq = settledSeq + 1) => ({ kind: "head", nextSeq, settledSeq });

export const createSummary = (lastSeq, text) => ({
  kind: "summary",
  resetSeq: 0,
  lastSeq,
  text,
  citations: [CITATION],
  revision: 1,
});

/** Creates a settled turn that was accepted at `options.at` and decided `options.ms` later. */
export function createTurn(seq, options = {}) {
  const { text = `Question ${seq}`, answer = `Answer ${seq} [1]`, user = ADA, at = Date.now(), ms = 2000 } = options;
  return {
    kind: "turn",
    seq,
    traceId: seq.toString(16).padStart(32, "4bf92f3577b34da6a3ce929d0e0e4736"),
    acceptedAt: at,
    address: {
      tenantId: TENANT_ID,
      conversationId: options.conversationId ?? "a:chat",
      scope: "group",
      serviceUrl: "https://smba.trafficmanager.net/teams/",
      channelId: "msteams",
      botId: "28:bot",
      activityId: `activity-${seq}`,
      isPrivate: false,
    },
    user,
    trigger: { kind: "message", text, quotes: [], files: [] },
    state: "settled",
    attemptCount: 1,
    reply: { messageIds: [`message-${seq}`], streamed: true },
    result: {
      status: "answered",
      outcome: { kind: "answer", text: answer, citations: [CITATION], followUps: [] },
      decidedAt: at + ms,
      firstTextAt: at + ms / 4,
      usage: { input: 1000, cachedInput: 600, output: 200 },
      toolCalls: [{ toolId: "docs/search", status: "ok", ms: 120 }],
      offeredToolNames: ["docs/search"],
      files: [],
      writes: [],
      ...options.result,
    },
  };
}

export const createJournal = (seq, text, expiresAt = Date.now() + HOUR) => ({
  kind: "journal",
  seq,
  expiresAt,
  text: "",
  state: {
    messages: [{ role: "tool", callId: "call-1", text }],
    sources: [],
    offeredToolNames: [],
    decisions: {},
    writes: [],
  },
});

export const createPendingQuestion = (seq, id, expiresAt = Date.now() + HOUR) => ({
  kind: "question",
  id,
  seq,
  originSeq: seq,
  userId: ADA.id,
  isPrivate: false,
  expiresAt,
  question: { kind: "clarification", text: "Which one?", options: ["This", "That"] },
});
