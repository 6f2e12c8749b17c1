import { expect, it } from "vitest";
import { formatUtcDate, SECOND } from "../../shared/lib/time.ts";
import { loadUsageSummary } from "../../shared/operator/metrics.ts";
import { createToolCallScript, searchTool, setUpEnvironment } from "./fixtures.ts";

const { model, storage, createChat } = await setUpEnvironment({
  configureMocks: (mocks) => mocks.mountMcpServer("office", { tools: [searchTool] }),
  settings: { FOLLOW_UPS: "off" },
});

/** Returns the prompt's prefix at each explicit breakpoint. */
function listMarkedPrefixes({ body: { tools, input } }): string[] {
  const texts = input.map(({ content }) => content?.[0]?.text ?? content);
  return input.flatMap(({ content }, index) =>
    content?.[0]?.prompt_cache_breakpoint ? [JSON.stringify([tools, texts.slice(0, index + 1)])] : [],
  );
}

it("marks the longest prefix that the previous turn wrote, with at most three breakpoints", async () => {
  model.script = createToolCallScript("search");
  const chat = createChat();
  for (let turnNumber = 1; turnNumber <= 5; turnNumber++) await chat.sendAndWaitForReply(`Question ${turnNumber}`);
  const prefixes = model.calls.filter(({ toolResults }) => !toolResults.length).map(listMarkedPrefixes);
  expect(prefixes.map(({ length }) => length)).toEqual([1, 2, 3, 3, 3]);
  for (const [index, marked] of prefixes.slice(1).entries()) expect(marked).toContain(prefixes[index].at(-1));
  expect(prefixes[4].at(-1)).toContain("Question 4");
  expect(model.rejections).toEqual([]);
});

it("counts the cache writes of every step", async () => {
  const script = createToolCallScript("search", {}, () => ({ text: "Done" }));
  model.script = (call) => ({ ...script(call), usage: { input: 2000, output: 5, cacheWrite: 700 } });
  await createChat().sendAndWaitForReply("Search");
  const period = { from: formatUtcDate(Date.now()), to: formatUtcDate(Date.now()) };
  const getWriteCount = async () => (await loadUsageSummary(storage.adminStore, period)).total.cacheWriteTokens;
  await expect.poll(getWriteCount, { timeout: 20 * SECOND }).toBe(1400);
});
