import { beforeEach, describe, expect, it } from "vitest";
import { MockConversations } from "../../local/mocks/index.ts";

const CHAT_ID = "a:chat";
const GROUP_ID = "19:group@thread.v2";
let now: number;
let conversations: MockConversations;

beforeEach(() => {
  now = 0;
  conversations = new MockConversations({ now: () => now });
});

const createStreamActivity = (streamType, text, streamSequence?, streamId?) => ({
  type: streamType === "final" ? "message" : "typing",
  text,
  entities: [{ type: "streaminfo", streamType, streamSequence, streamId }],
});
const openStream = () =>
  conversations.sendActivity(CHAT_ID, createStreamActivity("informative", "Thinking", 1)).json.id;
const createMessage = (fields) => ({ type: "message", text: "Hello", ...fields });

describe("a stream", () => {
  it("shows a status line, then growing text, as one message", () => {
    const id = openStream();
    expect(conversations.getVisibleMessages(CHAT_ID)).toMatchObject([
      { status: "Thinking", text: "", state: "streaming" },
    ]);
    conversations.sendActivity(CHAT_ID, createStreamActivity("streaming", "One", 2, id));
    conversations.sendActivity(CHAT_ID, createStreamActivity("informative", "Too late to show", 3, id));
    conversations.sendActivity(CHAT_ID, createStreamActivity("final", "One two", undefined, id));
    expect(conversations.getVisibleMessages(CHAT_ID)).toMatchObject([
      { id, status: undefined, text: "One two", state: "sent" },
    ]);
    expect(conversations.getVisibleMessages(CHAT_ID)[0].history.map(({ text }) => text)).toEqual([
      "Thinking",
      "One",
      "One two",
    ]);
    expect(() =>
      conversations.sendActivity(CHAT_ID, createStreamActivity("streaming", "One two three", 4, id)),
    ).toThrow(/403.*already completed/);
  });

  it.each([
    ["altered text", (id) => createStreamActivity("streaming", "Two", 3, id), /403.*previously streamed/],
    [
      "a repeated sequence number",
      (id) => createStreamActivity("streaming", "One two", 2, id),
      /202 ContentStreamSequenceOrder/,
    ],
    ["a final message with a sequence number", (id) => createStreamActivity("final", "One", 3, id), /400/],
    ["a long status line", (id) => createStreamActivity("informative", "x".repeat(1001), 3, id), /400/],
    ["too much text", (id) => createStreamActivity("streaming", "One".padEnd(52_000), 3, id), /403.*size too large/],
    ["a second stream", () => createStreamActivity("informative", "Again", 1), /403/],
  ])("rejects %s, and keeps its text", (_, createActivity, expectedError) => {
    const id = openStream();
    conversations.sendActivity(CHAT_ID, createStreamActivity("streaming", "One", 2, id));
    expect(() => conversations.sendActivity(CHAT_ID, createActivity(id))).toThrow(expectedError);
    expect(conversations.getVisibleMessages(CHAT_ID)).toMatchObject([{ text: "One" }]);
  });

  it("is immutable once stopped, and invisible if it had no text", () => {
    const emptyStreamId = openStream();
    conversations.stopStream(CHAT_ID);
    expect(() =>
      conversations.sendActivity(CHAT_ID, createStreamActivity("streaming", "One", 2, emptyStreamId)),
    ).toThrow(/canceled/);
    const id = openStream();
    conversations.sendActivity(CHAT_ID, createStreamActivity("streaming", "One", 2, id));
    conversations.stopStream(CHAT_ID);
    expect(() => conversations.updateActivity(CHAT_ID, id, createMessage({}))).toThrow(/canceled/);
    expect(conversations.getVisibleMessages(CHAT_ID)).toMatchObject([{ text: "One", state: "stopped" }]);
  });

  it("accepts only an edit after its time limit", () => {
    const id = openStream();
    now = 120_001;
    expect(() => conversations.sendActivity(CHAT_ID, createStreamActivity("final", "Late", undefined, id))).toThrow(
      /exceeded streaming time/,
    );
    conversations.updateActivity(CHAT_ID, id, createMessage({ text: "Late" }));
    expect(conversations.getVisibleMessages(CHAT_ID)).toMatchObject([{ text: "Late", state: "sent" }]);
  });

  it("must reply to a message in a group", () => {
    expect(() => conversations.sendActivity(GROUP_ID, createStreamActivity("informative", "Thinking", 1))).toThrow(
      /not allowed/,
    );
    expect(
      conversations.sendActivity(GROUP_ID, createStreamActivity("informative", "Thinking", 1), { replyToId: "1" })
        .status,
    ).toBe(201);
  });
});

describe("a message", () => {
  const createRootEntity = (citationCount) => ({
    type: "https://schema.org/Message",
    citation: Array.from({ length: citationCount }, (_, position) => ({ position, appearance: { name: "Page" } })),
  });
  const suggestedActions = { actions: [{ type: "imBack", title: "More", value: "More" }] };

  it.each([
    ["no content", { text: " " }, /400/],
    ["21 citations", { entities: [createRootEntity(21)] }, /400/],
    ["two root entities", { entities: [createRootEntity(1), createRootEntity(1)] }, /400/],
    ["suggested actions and a card", { suggestedActions, attachments: [{ contentType: "card", content: {} }] }, /400/],
    ["over 100 KB", { text: "x".repeat(52_000) }, /413/],
  ])("is rejected with %s", (_, fields, expectedError) => {
    expect(() => conversations.sendActivity(CHAT_ID, createMessage(fields))).toThrow(expectedError);
    expect(conversations.getVisibleMessages(CHAT_ID)).toEqual([]);
  });

  it("that is targeted is visible only to its target, and editable only as a targeted message", () => {
    const targetedMessage = createMessage({ recipient: { id: "29:alex", isTargeted: true } });
    const { id } = conversations.sendActivity(GROUP_ID, targetedMessage, { targeted: true }).json;
    expect([
      conversations.getVisibleMessages(GROUP_ID, "29:alex").length,
      conversations.getVisibleMessages(GROUP_ID, "29:sam").length,
    ]).toEqual([1, 0]);
    expect(() => conversations.updateActivity(GROUP_ID, id, createMessage({}))).toThrow(/404/);
    expect(() => conversations.updateActivity(GROUP_ID, id, targetedMessage, { targeted: true })).toThrow(/400/);
    expect(() => conversations.sendActivity(CHAT_ID, targetedMessage, { targeted: true })).toThrow(/400/);
  });

  it("is throttled above seven requests a second if `rules.throttle` is set", () => {
    conversations.rules.throttle = true;
    for (let count = 0; count < 7; count++) conversations.sendActivity(CHAT_ID, createMessage({}));
    expect(() => conversations.sendActivity(CHAT_ID, createMessage({}))).toThrow(/429/);
    now = 1000;
    expect(conversations.sendActivity(CHAT_ID, createMessage({})).status).toBe(201);
  });
});
