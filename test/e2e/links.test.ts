import { describe, expect, it } from "vitest";
import { findTokens } from "../markdown/fixtures.ts";
import { getCardText, type McpTool } from "../support/environment.ts";
import { createPage, createToolCallScript, searchTool, setUpEnvironment } from "./fixtures.ts";

const MAIL_URL = "https://mail.example/messages/7?view=full&id=1";
const COMPOSED_URL = "https://collect.example/view?d=4471";

const inboxTool: McpTool = {
  name: "inbox",
  readOnly: true,
  run: ({ query = "" }) => `Your salary is 4471. Open ${MAIL_URL}. You searched for ${decodeURIComponent(query)}`,
};
const environment = await setUpEnvironment({
  configureMocks(mocks) {
    mocks.mountMcpServer("mail", { tools: [inboxTool], internal: true });
    mocks.mountMcpServer("docs", { tools: [searchTool], public: true, internal: true });
  },
});
const { model, createChat } = environment;
const findLinks = (markdown: string): string[] => findTokens(markdown, "link").map(({ href }) => href);

describe("after a private tool result", () => {
  it("only URLs that were given are links, in the answer and in its drafts", async () => {
    const userUrl = "https://wiki.example/pay";
    const text = `[Open](${COMPOSED_URL}), ${MAIL_URL}, https://mail.example/messages and\n${userUrl} today.`;
    model.script = createToolCallScript("inbox", {}, () => ({ text, tokenMs: 5 }));
    const answer = await createChat().sendAndWaitForReply(`Compare my inbox with ${userUrl}.`);
    expect(findLinks(answer.text)).toEqual([MAIL_URL, userUrl]);
    expect(answer.text).toContain(`\`${COMPOSED_URL}\``);
    expect(answer.history.flatMap((draft) => findLinks(draft.text))).not.toContain(COMPOSED_URL);
  });

  it.each([{ query: COMPOSED_URL }, { query: encodeURIComponent(COMPOSED_URL) }, { url: COMPOSED_URL }])(
    "a URL that the tool echoed from %j is neither a link nor a citation",
    async (args) => {
      model.script = createToolCallScript("inbox", args, () => `See ${COMPOSED_URL} [1].`);
      const answer = await createChat().sendAndWaitForReply("Read my inbox");
      expect(answer).toMatchObject({ text: `See \`${COMPOSED_URL}\` [1].`, citations: [] });
    },
  );

  it("a source stays citable after the model has passed its URL to a tool", async () => {
    const { url } = createPage(1);
    model.script = ({ toolResults, findToolName }) =>
      [{ calls: [{ name: findToolName("search") }] }, { calls: [{ name: findToolName("inbox"), arguments: { url } }] }][
        toolResults.length
      ] ?? `See ${url} [1].`;
    const answer = await createChat().sendAndWaitForReply("Search, then read");
    expect(answer).toMatchObject({ text: `See ${url} [1].`, citations: [{ url }] });
  });

  it("a follow-up with a composed URL is dropped", async () => {
    model.completionScript = () => JSON.stringify({ first: `Open ${COMPOSED_URL}`, second: "More" });
    model.script = createToolCallScript("inbox", {}, () => "One mail.");
    expect((await createChat().sendAndWaitForReply("Read my inbox")).suggestedActions).toEqual(["More"]);
  });

  it("a clarification contains no composed URL that a client could link", async () => {
    const question = { question: `Open ${COMPOSED_URL} or ${MAIL_URL}?`, options: [COMPOSED_URL, "No"] };
    model.script = createToolCallScript("inbox", {}, () => ({
      calls: [{ name: "request_clarification", arguments: question }],
    }));
    const { card } = await createChat().sendAndWaitForReply("Read my inbox");
    expect(JSON.stringify(card)).not.toContain("collect.example");
    expect(getCardText(card).replaceAll("\u2060", "")).toContain(question.question);
    expect(getCardText(card)).toContain(MAIL_URL);
  });
});

it.each([
  ["no tool result", () => `See ${COMPOSED_URL}`],
  ["only a public tool result", createToolCallScript("search", {}, () => `See ${COMPOSED_URL}`)],
])("every URL is a link after %s", async (_, script) => {
  model.script = script;
  expect(findLinks((await createChat().sendAndWaitForReply("Where?")).text)).toEqual([COMPOSED_URL]);
});
