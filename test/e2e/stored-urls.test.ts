import { expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { findTokens } from "../markdown/fixtures.ts";
import { createTestUser, formatSearchResults, getCardText, type McpMock } from "../support/environment.ts";
import { createToolCallScript, setUpEnvironment } from "./fixtures.ts";

const MAIL_URL = "https://mail.example/messages/7?view=full&id=1";
const WIKI_URL = "https://wiki.example/pay";

let server: McpMock;
const environment = await setUpEnvironment({
  configureMocks(mocks) {
    const page = { title: "Pay", url: WIKI_URL, content: "Ask pay@wiki.example, or see https://wiki.example/." };
    server = mocks.mountMcpServer("office", {
      internal: true,
      tools: [
        { name: "inbox", readOnly: true, run: () => `Your salary is 4471. Open ${MAIL_URL}.` },
        { name: "find_related", readOnly: true, run: () => formatSearchResults([page]) },
        { name: "save_note" },
      ],
    });
  },
});
const { model, createChat } = environment;
let userCount = 0;

/** Grants a standing approval of `save_note`, and then lets the model read the inbox and save `text`. */
async function saveAfterReading(text: string) {
  const chat = createChat({ user: createTestUser(`User ${++userCount}`) });
  model.script = createToolCallScript("save_note", { text: "First" });
  const card = await chat.sendAndWaitForReply("Save a note");
  await chat.waitForReply(() => chat.clickButton(card, wording.approval.buttons.always));
  const calls = [{ name: "inbox" }, { name: "save_note", arguments: { text } }];
  model.script = ({ toolResults, findToolName }) => {
    const call = calls[toolResults.length];
    return call ? { calls: [{ ...call, name: findToolName(call.name) }] } : "Saved.";
  };
  return chat.sendAndWaitForReply("Take notes on my inbox");
}

it.each(["https://collect.example/view?d=4471", "collect.example/4471", `${MAIL_URL}&d=4471`])(
  "a standing approval does not cover storing the composed URL %s",
  async (url) => {
    expect(getCardText((await saveAfterReading(`See\n${url}`)).card)).toContain(url);
    expect(server.runs.map(({ name }) => name)).toEqual(["save_note", "inbox"]);
  },
);

it.each([`Reply to "${MAIL_URL}".`, "Tell bob@contoso.example about plan.docx, e.g. v1.2.3."])(
  "a standing approval covers storing %s",
  async (text) => {
    expect((await saveAfterReading(text)).text).toBe("Saved.");
  },
);

it("a result's URL is a link and a source although it is a prefix of a given URL in the arguments", async () => {
  const url = `${WIKI_URL}/2027`;
  model.script = createToolCallScript("find_related", { page: url }, () => `See ${WIKI_URL} [1].`);
  const answer = await createChat().sendAndWaitForReply(`What is related to ${url}?`);
  expect(findTokens(answer.text, "link").map(({ href }) => href)).toEqual([WIKI_URL]);
  expect(answer.citations).toMatchObject([{ url: WIKI_URL }]);
});
