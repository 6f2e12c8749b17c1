import { describe, expect, it } from "vitest";
import { loadManual } from "../../local/demo/manual.ts";
import { CLARIFICATION_OPTIONS, EXAMPLE_PROMPTS } from "../../local/demo/rules.ts";

describe("a sample manual", async () => {
  const manual = await loadManual("test/demo/manual");

  it.each([
    ["How does streaming work in Teams?", "streaming.md", "Pacing"],
    ["How do I deploy to Azure?", "deploy.md", "Template"],
    ["Can I stop an answer?", "streaming.md", "Stopping"],
  ])("ranks the most relevant section first for %s", (query, file, heading) => {
    expect(manual.search(query)[0]).toMatchObject({ file, heading });
  });

  it("returns no section unless more than half of the query's terms match", () => {
    expect(manual.search("What is the capital of France?")).toEqual([]);
    expect(manual.search("Azure capital of France")).toEqual([]);
  });

  it.each(["deploy", "template resources"])("reads a whole page for the query %s", (query) => {
    expect(manual.readPage(query)).toMatchObject([
      { heading: "Deploying", text: expect.stringContaining("## Limits") },
    ]);
  });
});

// These tests depend on the names of the pages, not on their text.
describe("the project's manual", async () => {
  const manual = await loadManual("docs");
  const [localOption, deployOption, toolsOption, signInOption] = CLARIFICATION_OPTIONS;

  it.each([
    [EXAMPLE_PROMPTS.citation, "teams.md"],
    ["How do I deploy to Azure?", "deploy.md"],
    [localOption, "local.md"],
    [deployOption, "deploy.md"],
    [toolsOption, "tools.md"],
    [signInOption, "sign-in.md"],
  ])("has a source for the suggested prompt %s", (query, file) => {
    expect(manual.search(query).map((section) => section.file)).toContain(file);
  });

  it("has a page that streams for long enough to be stopped", () => {
    expect(manual.readPage("tools")[0]?.text.length).toBeGreaterThan(3000);
  });
});
