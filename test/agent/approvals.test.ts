import { describe, expect, it } from "vitest";
import * as z from "zod";
import { listArgumentFields } from "../../shared/agent/argument-fields.ts";
import { defineTool } from "../../shared/agent/local-tool.ts";
import { createJournal } from "../../shared/conversation/journal.ts";
import { createAgentState } from "../../shared/domain/agent-state.ts";
import { getSummaryOrigins, getTurnDataFlow } from "../../shared/domain/data-flow.ts";
import { escapeInvisible } from "../../shared/lib/invisible.ts";
import { previewCall } from "../../shared/mcp/validate-arguments.ts";
import { isRestricted, recordToolResult } from "../../shared/policy/data-flow.ts";
import { isGenericTool } from "../../shared/policy/generic-tools.ts";

const INT64_ID = "9007199254740993";

describe("escapeInvisible", () => {
  it.each(["می‌خواهم", "क्‍ष", "👩‍💻 👨‍👩‍👧 ❤️ 1️⃣ 🏴󠁧󠁢󠁳󠁣󠁴󠁿", "é\n\t日本"])("keeps %j", (text) => {
    expect(escapeInvisible(text)).toBe(text);
  });

  it.each([
    ["a\u202Eb", "a[U+202E]b"],
    ["pay\u200Dpal", "pay[U+200D]pal"],
    ["ی\u200C\u200C", "ی\u200C[U+200C]"],
    ["😀\u{E0041}\u{E0100}", "😀[U+E0041][U+E0100]"],
    ["a\rb\r\nc\u3164", "a[U+000D]b\nc[U+3164]"],
  ])("escapes %j", (text, expected) => {
    expect(escapeInvisible(text)).toBe(expected);
  });
});

it("labels nested arguments, and lists the defaults that apply", () => {
  const schema = {
    properties: { attendees: { items: { $ref: "#/$defs/person" } }, ccList: {}, unused: { default: null } },
    $defs: { person: { properties: { mail: { title: "Address" }, is_optional: { default: false } } } },
  };
  const args = { attendees: [{ mail: "a@example.com" }], ccList: ["b", ""], x_extra: {}, empty: null };
  expect(listArgumentFields(args, schema)).toEqual([
    { label: "Attendees › 1 › Address", value: "a@example.com" },
    { label: "Attendees › 1 › Is optional", value: "No", isDefault: true },
    { label: "Cc list", value: "• b\n• (empty)" },
    { label: "x_extra", value: "(empty)" },
    { label: "empty", value: "(none)" },
  ]);
});

describe("an MCP tool's schema", () => {
  const preview = (inputSchema, args) =>
    previewCall({ id: "a/b", listingEntry: JSON.stringify({ inputSchema }) }, args);

  it.each([undefined, "http://json-schema.org/draft-07/schema#"])("validates in the dialect %s", async ($schema) => {
    expect((await preview({ $schema, required: ["to"] }, {})).error).toContain("'to'");
  });

  it.each([
    ["cannot be compiled", { type: "str" }],
    ["backtracks exponentially", { pattern: "^(a+)+$" }],
  ])("accepts any arguments if it %s", async (_, text) => {
    expect(await preview({ properties: { text } }, { text: `${"a".repeat(60)}!` })).not.toHaveProperty("error");
  });
});

describe("a local tool", () => {
  const createTool = (id: z.ZodType, options = {}) =>
    defineTool({ name: "get", description: "", input: z.object({ id }), run: (args) => String(args.id), ...options });

  it.each([
    [z.string(), "ok"],
    [z.number(), "error"],
    [z.coerce.number(), "error"],
  ])("never receives a rounded integer (%#)", async (id, status) => {
    const result = await createTool(id).call({ id: JSON.rawJSON(INT64_ID) }, { signal: new AbortController().signal });
    expect(result).toMatchObject({ status, parts: [{ text: expect.stringContaining(INT64_ID) }] });
  });

  it("validates its arguments and summarizes them before approval", async () => {
    const tool = createTool(z.number(), { summarize: ({ id }) => `Close ticket ${id}` });
    expect(await tool.preview({ id: 7 })).toMatchObject({ summary: "Close ticket 7" });
    expect(await tool.preview({})).toHaveProperty("error");
  });

  it.each([
    [undefined, true, true],
    ["public", false, true],
    ["trusted", false, false],
  ])(
    "with results: %s restricts a turn: %s; one with private history: %s",
    (results, expected, expectedWithHistory) => {
      const tool = createTool(z.string(), { results });
      const history = { privateOrigins: ["mail/*"], hasUntrustedInput: false };
      expect(isRestricted(recordToolResult(undefined, tool))).toBe(expected);
      expect(isRestricted(recordToolResult(history, tool))).toBe(expectedWithHistory);
    },
  );
});

it.each([
  ["do_action", [], true],
  ["delete_entity", [], true],
  ["executeSqlQuery", [], true],
  ["office", ["method", "id"], true],
  ["office", ["path", "jsonBody"], true],
  ["write_query", ["query"], true],
  ["kubectl", ["args"], true],
  ["manage_calendar", ["op"], true],
  ["save_search", ["query"], false],
  ["SendEmail", ["to", "body"], false],
  ["create_leave_request", ["paymentMethod"], false],
  ["write_file", ["path", "content"], false],
])("%s with parameters %j is generic: %s", (name, keys, expected) => {
  const properties = Object.fromEntries(keys.map((key) => [key, { type: "string" }]));
  expect(isGenericTool({ id: `server/${name}`, parameters: { properties } })).toBe(expected);
});

it("treats data that was stored without origins as private", () => {
  const { privateOrigins } = getTurnDataFlow({ toolCalls: [{ toolId: "mail/inbox" }], files: [{}] });
  expect(privateOrigins).toEqual(["mail/*", "file"]);
  expect(getSummaryOrigins({ text: "A summary" })).toEqual(["unknown"]);
});

it("marks a result whose image does not fit in the journal", () => {
  const images = [{ type: "image", mediaType: "image/png", base64: "A".repeat(3_000_000) }];
  const messages = ["old", "new"].map((callId) => ({ role: "tool", callId, text: "See the image.", images }));
  const [older, newer] = createJournal(1, "", { ...createAgentState(), messages }).state.messages;
  expect(older).toMatchObject({ images: undefined, text: expect.stringContaining("no longer available") });
  expect(newer.images).toHaveLength(1);
});
