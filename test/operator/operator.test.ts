import { describe, expect, it } from "vitest";
import { getUserKey } from "../../shared/domain/keys.ts";
import { DAY, HOUR } from "../../shared/lib/time.ts";
import {
  ADA,
  BEN,
  createHead,
  createJournal,
  createPendingQuestion,
  createSummary,
  createTurn,
  getConversationKey,
} from "../storage/samples.ts";
import expectedResponses from "./expected-responses.json" with { type: "json" };

import { GROUP_KEY, startOperatorFixture } from "./operator-fixture.ts";

const { proxy, createInstance, createTestOperator, dumpTables } = await startOperatorFixture();
const NOTES_FILE = { name: "notes.txt", type: "text", mediaType: "text/plain" };

/** Stores a group chat of Ada and Ben, and Ada's personal chat. Every text from Ada contains "ada-said". */
async function seedConversations() {
  const operator = createTestOperator();
  const turns = [
    createTurn(1, { text: "ada-said hello", conversationId: "19:group", result: { files: [NOTES_FILE] } }),
    createTurn(2, { text: "ben-said hi", conversationId: "19:group", user: BEN }),
  ];
  const otherRecords = [
    createSummary(2, "ada-said and more"),
    createJournal(1, `ada-said ${"x".repeat(400_000)}`),
    createPendingQuestion(1, "p"),
  ];
  await operator.addTurns(GROUP_KEY, turns, otherRecords);
  await operator.addTurns(getConversationKey("a:chat"), [createTurn(1, { text: "ada-said privately" })]);
  await operator.fileStore.put(GROUP_KEY, 1, 0, Buffer.from("ada-said in a file"));
  await operator.saveRating(GROUP_KEY, 2, ADA, "ada-said nice");
  await operator.saveRating(GROUP_KEY, 2, BEN, "ben-said mine");
  await operator.saveRating(GROUP_KEY, 1, BEN, "ben-said hers");
  await operator.userStore.addGrant(getUserKey(ADA), { toolId: "mail/send", server: "Mail", tool: "send" });
  return operator;
}

describe("requests", () => {
  it.each([
    ["usage.json?from=yesterday", "from"],
    ["usage.csv?to=2030-02-30", "to"],
    ["usage.json?from=2030-02-02&to=2030-02-01", "from"],
    ["tools.json?from=2020-01-01&to=2030-01-01", "from"],
    ["ratings.json?reaction=meh", "reaction"],
    ["ratings.csv?after=' or 1", "after"],
    ["export", "person"],
    ["export?person=ada@example.com", "person"],
    ["erase?person=29:a&person=29:b", "person"],
    ["erase?person=29:a&conversation=19:b", "person"],
    ["export?conversation=two words", "conversation"],
    ["export?conversation=19:a&tenant=contoso", "tenant"],
    ["export/file?file=../1", "file"],
  ])("rejects %s with status 400 and field %s", async (target, field) => {
    expect(await createTestOperator().requestRoute(target)).toMatchObject({
      status: 400,
      json: { field, error: expect.stringContaining(field) },
    });
    expect(proxy.requests).toEqual([]);
  });

  it("rejects unknown routes and methods, and reports a storage failure", async () => {
    expect((await createTestOperator().requestRoute("constructor")).status).toBe(404);
    expect(await createTestOperator().requestRoute("reports/replay")).toMatchObject({
      status: 405,
      headers: { allow: "POST" },
    });
    proxy.fault = () => "forbidden";
    expect(await createTestOperator().requestRoute("")).toMatchObject({
      status: 503,
      body: expect.stringContaining("data roles"),
    });
  });
});

it("draws a dot for the latency of a day without adjacent data", async () => {
  const { requestRoute, usageStore } = createTestOperator();
  const days = ["2031-05-01", "2031-05-02", "2031-05-04"];
  await Promise.all(
    days.map((day, index) => usageStore.recordTurn(createTurn(index, { at: Date.parse(day), ms: 4000 }))),
  );
  const { body } = await requestRoute("?from=2031-05-01&to=2031-05-04");
  // One dot for each of the three series, centered in the last of four columns.
  expect(body.match(/(?<=<circle cx=")[\d.]+/g)).toEqual(["462.8", "462.8", "462.8"]);
});

describe("downloads", () => {
  it("returns daily metrics, with zeros for days without turns", async () => {
    const { requestRoute, usageStore } = createTestOperator();
    const at = Date.parse("2030-03-02T23:59:59Z");
    const turns = Array.from({ length: 20 }, (_, index) => createTurn(index, { at, ms: (index + 1) * 1000 }));
    const toolCalls = [{ toolId: "mail/send", status: "unknown", ms: 50 }];
    const failedTurn = createTurn(21, {
      at,
      result: { status: "failed", outcome: { kind: "notice", text: "Sorry" }, toolCalls },
    });
    await Promise.all([...turns.map(usageStore.recordTurn), createInstance().usageStore.recordTurn(failedTurn)]);
    const lines = (await requestRoute("usage.csv?from=2030-03-01&to=2030-03-02")).body.split("\r\n");
    expect(lines.slice(1, 3)).toEqual([
      '"2030-03-01",0,0,0,0,0,,,,,0,0,0,0,0',
      '"2030-03-02",21,1,21000,12600,4200,2500,4800,10000,19000,21,1,0,0,0',
    ]);
    expect((await requestRoute("tools.json?to=2030-03-02")).json.tools[0]).toEqual({
      tool: "mail/send",
      calls: 1,
      failures: 1,
      meanMs: 50,
    });
    expect((await requestRoute("usage.json?to=2030-03-01")).json.total.turns).toBe(0);
  });

  it("escapes spreadsheet formulas in users' text", async () => {
    const { requestRoute, addTurns, saveRating } = createTestOperator();
    await addTurns(GROUP_KEY, [createTurn(1, { text: '=HYPERLINK("x")', answer: "+1;=2" })]);
    await saveRating(GROUP_KEY, 1, ADA, "@SUM(A1)");
    expect((await requestRoute("ratings.csv")).body).toContain(
      `"'@SUM(A1)","'=HYPERLINK(""x"")","'+1;=2","[1] https://example.com/leave"`,
    );
  });

  it("lists ratings newest first within the period, without identities or deleted messages", async () => {
    const { requestRoute, addTurns, saveRating } = createTestOperator();
    await addTurns(GROUP_KEY, [
      createTurn(1),
      createTurn(2),
      { ...createTurn(3), revision: { at: 1, isDeleted: true } },
      createTurn(4),
    ]);
    const midnight = Date.parse("2030-03-02");
    await saveRating(GROUP_KEY, 1, ADA, "before", { at: midnight - 1 });
    await saveRating(GROUP_KEY, 2, ADA, "first", { at: midnight });
    await saveRating(GROUP_KEY, 3, ADA, "last", { at: midnight + DAY - 1, reaction: "dislike" });
    await saveRating(GROUP_KEY, 4, ADA, "after", { at: midnight + DAY });
    const { json, body } = await requestRoute("ratings.json?from=2030-03-02&to=2030-03-02");
    expect(json.ratings).toMatchObject([
      { comment: "last", question: "(deleted by its sender)", answer: "" },
      { comment: "first", question: "Question 2", answer: "Answer 2 [1]", tools: [{ tool: "docs/search" }] },
    ]);
    expect(body).not.toMatch(/ada/i);
    expect((await requestRoute("ratings.json?to=2030-03-09&reaction=dislike")).json.ratings).toHaveLength(1);
  });
});

describe("one user's data", () => {
  it.each([ADA.objectId.toUpperCase(), ADA.id])(
    "is exported completely, without other users' data, by %s",
    async (id) => {
      const { requestRoute } = await seedConversations();
      const { json, body } = await requestRoute(`export?person=${id}`);
      const group = json.conversations.find((conversation) => conversation.id === "19:group");
      expect(json).toMatchObject({ alwaysAllowed: [{ toolId: "mail/send" }], conversations: { length: 2 } });
      expect(group).toMatchObject({
        summary: { summary: "ada-said and more" },
        turns: [{ seq: 1 }],
        ratings: [{ comment: "ada-said nice" }],
        files: [{ name: "notes.txt", base64: btoa("ada-said in a file") }],
        working: [{ kind: "journal" }, { kind: "pending" }],
      });
      expect(body).not.toContain("ben-said");
      expect((await requestRoute(`export/file?file=${group.files[0].id}`)).json.base64).toBe(group.files[0].base64);
    },
  );

  it.each([ADA.objectId, ADA.id])("is erased from every table and the files, by %s", async (id) => {
    const { requestRoute, store, fileStore } = await seedConversations();
    await requestRoute(`erase?person=${id}`);
    expect(await dumpTables()).toContain("ada-said hello");
    const erased = { conversations: 2, turns: 2, ratings: 1, files: 1 };
    expect((await requestRoute(`erase?person=${id}`, "POST")).json).toEqual({ erased, complete: true });
    expect(await dumpTables()).not.toMatch(new RegExp(`ada-said|29:ada|${getUserKey(ADA)}`));
    expect(await fileStore.get(GROUP_KEY, 1, 0)).toBeUndefined();
    expect(await store.load(GROUP_KEY, 5)).toMatchObject({
      head: createHead(2),
      summary: { lastSeq: 0 },
      turns: [{ user: BEN }],
    });
    expect((await requestRoute("ratings.json")).json.ratings).toMatchObject([
      { comment: "ben-said hers", question: "(erased)", answer: "", sources: [] },
      { comment: "ben-said mine" },
    ]);
  });

  it.each([
    [ADA, undefined],
    [BEN, "worker"],
  ])("fences a running turn, and revokes the lease only if the turn is the user's", async (user, owner) => {
    const { requestRoute, addTurns, store } = createTestOperator();
    const runningTurn = { ...createTurn(2, { user }), state: "running", result: undefined };
    const head = { ...createHead(1, 3), lease: { owner: "worker", expiresAt: Date.now() + HOUR } };
    const etag = await addTurns(GROUP_KEY, [createTurn(1), runningTurn], [], head);
    await requestRoute(`erase?person=${ADA.objectId}`, "DELETE");
    await expect(store.commit(GROUP_KEY, etag, { head, put: [runningTurn] })).rejects.toMatchObject({
      code: "conflict",
    });
    const snapshot = await store.load(GROUP_KEY, 5);
    expect([snapshot.head.lease?.owner, snapshot.turns.length]).toEqual([owner, owner ? 1 : 0]);
    expect(snapshot.summary.revision).toBeGreaterThan(0);
  });

  it("is erased completely by a retry, at whichever storage request the first attempt failed", async () => {
    const { requestRoute } = await seedConversations();
    let status = 503;
    for (let allowedRequestCount = 3; status === 503 && allowedRequestCount < 200; allowedRequestCount += 2) {
      let remainingCount = allowedRequestCount;
      proxy.fault = () => (remainingCount-- > 0 ? undefined : "forbidden");
      ({ status } = await requestRoute(`erase?person=${ADA.id}`, "POST"));
    }
    expect(status).toBe(200);
    expect(await dumpTables()).not.toMatch(new RegExp(`ada-said|${getUserKey(ADA)}`));
  });
});

it("exports and erases one conversation, and no other", async () => {
  const { requestRoute, store } = await seedConversations();
  const [exported] = (await requestRoute("export?conversation=19:group")).json.conversations;
  expect(exported).toMatchObject({ turns: [{ seq: 1 }, { seq: 2 }], ratings: { length: 3 } });
  expect((await requestRoute("erase?conversation=19:group", "POST")).json.erased).toMatchObject({
    turns: 2,
    ratings: 3,
  });
  expect((await dumpTables()).match(/\w+-said \w+/g)).toEqual(["ada-said privately"]);
  expect((await store.load(GROUP_KEY, 5)).head).toMatchObject(createHead(2));
});

// Operators' scripts depend on these keys and columns. Commit c01d08e returned expected-responses.json for this data,
// without the fields that were added since.
it("keeps the keys and columns of every export and download", async () => {
  const { requestRoute, addTurns, saveRating, fileStore, usageStore, userStore } = createTestOperator();
  const key = getConversationKey("a:chat");
  const at = Date.parse("2030-03-02T12:00:00Z");
  const messageTurn = {
    ...createTurn(1, {
      at,
      result: { files: [NOTES_FILE], isUnscreened: true, writes: [{ title: "Send", status: "ok" }] },
    }),
    revision: { at, isDeleted: false },
    requiresQueue: true,
    traceparent: "00-trace-span-01",
  };
  const trigger = {
    kind: "card-action",
    questionKind: "clarification",
    questionSeq: 1,
    originSeq: 1,
    choice: "This",
    text: "This",
  };
  const journal = createJournal(1, "Result", at);
  journal.metrics = { usage: { input: 10, cachedInput: 5, output: 2 }, toolCalls: [], stepCount: 1, notes: [] };
  journal.state.messages.push({ role: "assistant", text: "Answer", calls: [], providerState: "reasoning" });
  const question = {
    ...createPendingQuestion(1, "question-1", at),
    decision: { choice: "This", writerId: "writer-1" },
  };
  await addTurns(
    key,
    [messageTurn, { ...createTurn(2, { at }), trigger }],
    [createSummary(2, "Summary"), journal, question],
  );
  await fileStore.put(key, 1, 0, Buffer.from("Notes"));
  await usageStore.recordTurn(messageTurn);
  await saveRating(key, 1, ADA, "Useful", { at });
  await userStore.addGrant(getUserKey(ADA), { toolId: "mail/send", server: "Mail", tool: "send" });

  const responses = {};
  for (const requestLine of Object.keys(expectedResponses)) {
    const [method, target] = requestLine.split(" ");
    const { status, headers, json, body } = await requestRoute(target, method);
    if (json.exportedAt) json.exportedAt = json.exportedAt.replace(/^\d{4}-[\d-]{5}T[\d:.]{12}Z$/, "<timestamp>");
    responses[requestLine] = { status, disposition: headers["content-disposition"], body: json || body };
  }
  // The fixture lists the conversation once, since both exports contain the same one.
  const { conversations, ...conversationFields } = responses["GET export?conversation=a:chat"].body;
  expect(conversations).toEqual(expectedResponses[`GET export?person=${ADA.objectId}`].body.conversations);
  responses["GET export?conversation=a:chat"].body = conversationFields;
  expect(responses).toEqual(expectedResponses);
});

it("counts undelivered threat reports once each, and replays them", async () => {
  const { requestRoute, reportBacklog } = createTestOperator();
  await Promise.all([1, 1, 2, 3].map((seq) => reportBacklog.storeUndelivered({ key: GROUP_KEY, seq })));
  expect((await requestRoute("reports")).json).toEqual({ undelivered: 3 });
  expect((await requestRoute("reports/replay", "POST")).json).toEqual({ replayed: 3, undelivered: 0 });
  const queueMessages = proxy.requests.flatMap(({ body }) => body.match(/(?<=<MessageText>)[^<]+/) ?? []).map(atob);
  expect(new Set(queueMessages)).toEqual(
    new Set([1, 2, 3].map((seq) => JSON.stringify({ key: GROUP_KEY, seq, failures: 0 }))),
  );
});
