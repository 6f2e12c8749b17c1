import {
  ADA,
  CITATION,
  createJournal,
  createPendingQuestion,
  createSummary,
  createTurn,
  TENANT_ID,
} from "./samples.ts";

export const GRANT = { toolId: "mail/send", server: "Mail", tool: "send" };
const IMAGE = { type: "image", mediaType: "image/png", base64: "AAAA" };
const APPROVAL = {
  kind: "approval",
  calls: [{ ...GRANT, arguments: "{}" }],
  offersAlways: true,
  revealsToGroup: false,
};

const createSettledTurn = (seq, status, outcome, trigger) => ({
  ...createTurn(seq, { result: { status, outcome } }),
  trigger,
});

/** Every kind of record but the head, with every kind of trigger, outcome and question, and short and long values. */
export function createAllRecords() {
  const files = [{ name: "a.txt", type: "text", mediaType: "text/plain" }];
  const first = createTurn(1, { user: { ...ADA, locale: "en-GB", timeZone: "Europe/London" }, result: { files } });
  const { usage, toolCalls } = first.result;
  const state = {
    messages: [
      { role: "user", parts: [{ type: "text", text: "Look" }, IMAGE, { type: "pdf", name: "a.pdf", base64: "AAAA" }] },
      {
        role: "assistant",
        text: "",
        calls: [{ id: "call-1", name: "send", arguments: "{}" }],
        providerState: [{ id: "r" }],
      },
      { role: "tool", callId: "call-1", text: "Sent", images: [IMAGE] },
    ],
    sources: [CITATION],
    offeredToolNames: ["send"],
    decisions: { abc: "approved" },
    writes: [{ fingerprint: "abc", title: "Mail: send", status: "unknown" }],
  };
  const metrics = { usage, toolCalls, stepCount: 1, firstTextAt: Date.now(), notes: ["Left out"] };
  return [
    createSummary(1, "Ada asked about leave."),
    {
      ...first,
      traceparent: `00-${first.traceId}-00f067aa0ba902b7-01`,
      address: { ...first.address, agent: { instanceId: "i", userId: "u", blueprintId: "b", tenantId: TENANT_ID } },
      trigger: {
        ...first.trigger,
        quotes: [{ messageId: "1", author: "Ben", preview: "Earlier" }],
        files: [{ name: "a.txt", via: "link", url: "https://example.com/a.txt" }],
      },
      revision: { at: Date.now(), isDeleted: false },
    },
    createTurn(2, { text: '\0 \ud800 \udfff \u2028 \uffff "\\\r\n', answer: "Several properties 😀. ".repeat(3000) }),
    createTurn(3, { answer: "Several entities 語😀. ".repeat(20_000) }),
    createSettledTurn(
      4,
      "asked",
      { kind: "question", text: "", citations: [], pendingId: "b", question: APPROVAL },
      first.trigger,
    ),
    createSettledTurn(
      5,
      "failed",
      { kind: "notice", text: "Sorry", prompts: ["Again"] },
      {
        kind: "card-action",
        questionKind: "approval",
        questionSeq: 4,
        originSeq: 4,
        choice: "approve",
        text: "Approved",
      },
    ),
    createSettledTurn(
      6,
      "answered",
      { kind: "tools", servers: [{ title: "Mail", count: 1, examples: ["send"] }], notes: [], grants: [GRANT] },
      { kind: "command", name: "tools" },
    ),
    {
      ...createTurn(8, { result: { isUnscreened: true, writes: [{ title: "Mail: send", status: "ok" }] } }),
      state: "decided",
    },
    { ...createTurn(9), state: "queued", attemptCount: 0, requiresQueue: true, reply: undefined, result: undefined },
    { ...createJournal(4, ""), state, metrics },
    { kind: "deduplication", id: "link", seq: 1 },
    { kind: "deduplication", id: "once", writerId: "worker", expiresAt: Date.now() + 1000 },
    { ...createPendingQuestion(1, "a"), decision: { choice: "0", writerId: "worker" } },
    { ...createPendingQuestion(4, "b"), question: APPROVAL },
    { ...createPendingQuestion(5, "c"), question: { kind: "forget" } },
    { ...createPendingQuestion(6, "d"), question: { kind: "sign-in", connection: "graph", server: "Mail" } },
  ];
}
