import { expect, it } from "vitest";
import { createExcerpt } from "../../local/demo/formatting.ts";
import { chooseResponse, EXAMPLE_PROMPTS } from "../../local/demo/rules.ts";

const toolNames = ["request_clarification", "docs_search_docs", "docs_read_page", "Helpdesk_create_ticket"];

const respondTo = (text: string, searchResult?: string) =>
  chooseResponse({
    message: `<context>\nUser: Sam, language en\n</context>\n${text}`,
    previousMessages: [],
    mediaKinds: [],
    toolNames,
    lastToolCall: searchResult ? { toolName: "docs_search_docs", result: searchResult } : undefined,
  });

it("reports a search that has no results", () => {
  expect(respondTo("Capital of France?", '{"results":[]}')).toEqual({ text: expect.stringContaining("nothing") });
});

it("reads a whole page for the long-answer example", () => {
  expect(respondTo(EXAMPLE_PROMPTS.longAnswer)).toEqual({ name: "docs_read_page", arguments: { query: "tools" } });
});

it("calls current_time only if the assistant has that tool", () => {
  const prompt = { message: "What time is it?", previousMessages: [], mediaKinds: [], toolNames: ["current_time"] };
  const lastToolCall = { toolName: "current_time", result: "Monday, 09:00" };
  expect(chooseResponse(prompt)).toEqual({ name: "current_time", arguments: {} });
  expect(chooseResponse({ ...prompt, lastToolCall })).toEqual({ text: lastToolCall.result });
  expect(respondTo(prompt.message)).toEqual({ text: expect.stringContaining("no `current_time` tool") });
});

it("omits the user's name prefix from tool arguments", () => {
  expect(respondTo(`Sam: ${EXAMPLE_PROMPTS.approval}`)).toMatchObject({
    arguments: { title: "the printer is jammed" },
  });
});

it("cites each source with the number that the bot assigned", () => {
  const result = "[4] First <http://127.0.0.1/a>\nSee [the rest](b.md).\n\n[2] Second <http://127.0.0.1/b>\nMore.";
  expect(respondTo("Anything new?", result)).toEqual({
    text: "From **First** [4]:\n\nSee the rest.\n\nThere is more in *Second* [2].",
  });
});

it("ends an excerpt at a block boundary", () => {
  const firstBlocks = `${"word ".repeat(40)}like this:\n\n\`\`\`\n${"line\n".repeat(200)}\`\`\``;
  expect(createExcerpt(`${firstBlocks}\n\nAfterwards.`, 600)).toBe(firstBlocks);
});
