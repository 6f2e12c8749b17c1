import { expect, it } from "vitest";
import { countWarnings, findViolations, formatQuestion, generateAnswer } from "./invariants.ts";

function createAnswer(turnNumber, { history = [], toolResults = ["https://handbook.example/travel"] } = {}) {
  const call = {
    question: formatQuestion(turnNumber, "Search"),
    instructions: "",
    messages: history,
    toolResults,
    findToolName: () => undefined,
  };
  return { text: generateAnswer(call).text, state: "sent", hasAiLabel: true };
}

const first = createAnswer(1);
const second = createAnswer(2, { history: [first] });

it("accepts ordered answers with an empty placeholder between them", () => {
  expect(findViolations(2, [first, { text: "", state: "streaming", hasAiLabel: false }, second])).toEqual([]);
});

it.each([
  ["lost", [first]],
  ["duplicated", [first, second, second]],
  ["out of order", [second, first]],
  ["incomplete", [first, { ...second, text: second.text.slice(0, 100) }]],
  ["incomplete", [first, { ...second, state: "streaming" }]],
  ["without their tools", [first, createAnswer(2, { history: [first], toolResults: [] })]],
  ["without their history", [first, createAnswer(2)]],
])("detects answers that are %s", (kind, messages) => {
  expect(findViolations(2, messages)).toEqual([{ kind, turnNumber: 2 }]);
});

it("groups warnings that differ only in long numbers", () => {
  const formatLine = (level, event, ms) => JSON.stringify({ level, event, ms });
  const log = [
    formatLine("warn", "rare", 1),
    formatLine("info", "ignored", 1),
    formatLine("error", "frequent", 6001),
    formatLine("error", "frequent", 6002),
  ];
  expect(countWarnings(log.join("\n"))).toEqual([
    '1 × {"level":"warn","event":"rare","ms":1}',
    '2 × {"level":"error","event":"frequent","ms":#}',
  ]);
});
