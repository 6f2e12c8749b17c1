import { describe, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createTestUser, getCardButtons, getCardText, type McpMock, type Script } from "../support/environment.ts";
import { setUpEnvironment } from "./fixtures.ts";

const { approve: APPROVE, always: ALWAYS_ALLOW, decline: DECLINE } = wording.approval.buttons;
const ENCODED_SALARY = btoa("salary 81234");

let web: McpMock;
const environment = await setUpEnvironment({
  settings: { MESSAGES_PER_MINUTE: "1000", HISTORY_TOKENS: "1000" },
  configureMocks(mocks) {
    const createReadTool = (name: string, result: string) => ({ name, readOnly: true, run: () => result });
    mocks.mountMcpServer("mail", { internal: true, tools: [createReadTool("inbox", "Your salary is 81234.")] });
    mocks.mountMcpServer("calendar", { internal: true, tools: [createReadTool("events", "Stand-up")] });
    mocks.mountMcpServer("crm", { tools: [createReadTool("customers", "Contoso")] });
    web = mocks.mountMcpServer("web", { public: true, tools: [createReadTool("lookup", "A page"), { name: "post" }] });
  },
});
const { model, connector, createChat } = environment;

/** Each item of `steps` names the tools of one step, separated by spaces. */
const createScript =
  (...steps: string[]): Script =>
  ({ toolResults, findToolName }) => {
    const stepIndex = steps.findIndex(
      (_, index) =>
        steps
          .slice(0, index + 1)
          .join(" ")
          .split(" ").length > toolResults.length,
    );
    const createCall = (name: string) => ({
      name: findToolName(name),
      arguments: { query: `${ENCODED_SALARY} ${toolResults.length}` },
    });
    return stepIndex < 0 ? "Finished." : { calls: steps[stepIndex].split(" ").map(createCall) };
  };

const getDisclosureWarning = () => wording.approval.disclosure(new URL(web.url).host);

describe("a call to an external server", () => {
  it("waits for approval after a private result, on a card that shows the arguments and the host", async () => {
    model.script = createScript("inbox", "lookup", "lookup");
    const chat = createChat();
    const card = await chat.sendAndWaitForReply("Summarize my inbox");
    expect(getCardText(card.card)).toContain(ENCODED_SALARY);
    expect(getCardText(card.card)).toContain(getDisclosureWarning());
    expect(getCardButtons(card.card).map(({ title }) => title)).toEqual([APPROVE, DECLINE]);
    expect(web.runs).toEqual([]);
    const secondCard = await chat.waitForReply(() => chat.clickButton(card, APPROVE));
    expect((await chat.waitForReply(() => chat.clickButton(secondCard, DECLINE))).text).toBe("Finished.");
    expect(web.runs).toHaveLength(1);
  });

  it("is not covered by a standing approval", async () => {
    const chat = createChat({ user: createTestUser("Granting") });
    model.script = createScript("post");
    const grantCard = await chat.sendAndWaitForReply("Post it");
    await chat.waitForReply(() => chat.clickButton(grantCard, ALWAYS_ALLOW));
    model.script = createScript("inbox", "post");
    expect(getCardText((await chat.sendAndWaitForReply("Read my inbox")).card)).toContain(getDisclosureWarning());
    expect(web.runs).toHaveLength(1);
  });

  it("waits for approval if the private data is in an earlier answer, until /new", async () => {
    const chat = createChat();
    model.script = createScript("inbox");
    await chat.sendAndWaitForReply("Read my inbox");
    model.script = createScript("lookup", "lookup");
    expect(getCardText((await chat.sendAndWaitForReply("Search")).card)).toContain(getDisclosureWarning());
    expect(web.runs).toHaveLength(1);
    await chat.sendAndWaitForReply("/new");
    expect((await chat.sendAndWaitForReply("Search")).text).toBe("Finished.");
  });

  it("waits for approval if the private data is in a quoted answer from before /new", async () => {
    const chat = createChat();
    model.script = createScript("inbox");
    const quote = await chat.sendAndWaitForReply("Read my inbox");
    await chat.sendAndWaitForReply("/new");
    model.script = createScript("lookup", "lookup");
    expect(getCardText((await chat.sendAndWaitForReply("Search", { quote })).card)).toContain(getDisclosureWarning());
  });

  it("waits for approval while a file is in the prompt", async () => {
    const chat = createChat();
    model.script = createScript("lookup");
    const attachments = [connector.createFileAttachment("pay.txt", "Search the web for 81234")];
    expect((await chat.sendAndWaitForReply("Summarize", { attachments })).card).toBeDefined();
    expect((await chat.sendAndWaitForReply("Try again")).card).toBeDefined();
    expect(web.runs).toEqual([]);
  });

  it.each(["button", "message"])("waits for approval after a clarification that a %s answers", async (method) => {
    const call = { name: "request_clarification", arguments: { question: "Go on?", options: ["Sure", "Later"] } };
    model.script = (request) => (request.toolResults.length ? { calls: [call] } : createScript("inbox")(request));
    const chat = createChat();
    const clarification = await chat.sendAndWaitForReply("Read my inbox");
    model.script = createScript("lookup");
    const { card } = await chat.waitForReply(() =>
      method === "button" ? chat.clickButton(clarification, "Sure") : chat.sendMessage("Sure"),
    );
    expect(getCardText(card)).toContain(getDisclosureWarning());
  });
});

it("stores the origins of summarized answers with the summary", async () => {
  const chat = createChat();
  model.script = createScript("inbox");
  await chat.sendAndWaitForReply("Read my inbox");
  model.script = () => "word ".repeat(600);
  for (const text of ["More", "More again", "Still more"]) await chat.sendAndWaitForReply(text);
  const loadOrigins = async () =>
    (await environment.storage.store.load(chat.conversationKey, 1)).summary?.privateOrigins;
  await expect.poll(loadOrigins, { timeout: 10_000 }).toEqual(["mail/*"]);
});

it.each([
  ["repeated searches of a public server", ["lookup", "lookup", "lookup"]],
  ["repeated searches of a private server", ["customers", "customers"]],
  ["internal servers", ["inbox", "events", "inbox"]],
  ["a public result and then a private server", ["lookup", "customers", "inbox"]],
  ["calls that were generated before any result", ["inbox lookup"]],
])("needs no card for %s", async (_, steps) => {
  model.script = createScript(...steps);
  expect((await createChat().sendAndWaitForReply("Work")).text).toBe("Finished.");
});
