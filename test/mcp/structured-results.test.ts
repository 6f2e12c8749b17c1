import { expect, it } from "vitest";
import { convertResult } from "../../shared/mcp/results.ts";
import { createTextResult } from "./harness.ts";

const getTexts = (result): string[] => convertResult(result).parts.map(({ text }) => text);
const [first, second] = [1, 2].map((id) => ({ title: `Ticket ${id}`, url: `https://tickets.example/${id}` }));

it("keeps fields whose values also occur in the text", () => {
  const result = { ...createTextResult("Processed 120 rows."), structuredContent: { processed: 120, rejected: 12 } };
  expect(getTexts(result)).toEqual(["Processed 120 rows.", '{"processed":120,"rejected":12}']);
});

it("gives a long member once if it is the text", () => {
  const content = "A line.\n".repeat(50);
  expect(getTexts({ ...createTextResult(content), structuredContent: { content } })).toEqual([content]);
  expect(getTexts({ ...createTextResult(content), structuredContent: { content, size: 4 } })).toEqual([
    content,
    '{"size":4}',
  ]);
});

it("keeps a linked record's null and empty fields", () => {
  expect(getTexts({ structuredContent: { ...first, assignee: null, note: "" } })).toEqual([
    '{"assignee":null,"note":""}',
  ]);
});

it.each([
  [{ open: [first], closed: [second] }],
  [{ overdue: [first, second] }],
  [{ before: first, after: second }],
  [[[first], [second]]],
  [{ results: [first, second].map((ticket, team) => ({ team, items: [ticket] })) }],
])("shows where each linked record is in %j", (structuredContent) => {
  const expected = JSON.stringify(structuredContent, (_, value) => value.url ?? value);
  expect(getTexts({ structuredContent })).toEqual(["", "", expected]);
});

it("adds nothing to a plain list of linked records", () => {
  expect(getTexts({ structuredContent: { results: [first, second] } })).toEqual(["", ""]);
});
