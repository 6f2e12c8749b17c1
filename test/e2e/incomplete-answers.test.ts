import { expect, it } from "vitest";
import { SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { createPage, getLastPrompt, searchTool, setUpEnvironment } from "./fixtures.ts";

const PREAMBLE = "Let me look that up.";

const environment = await setUpEnvironment({
  configureMocks: (mocks) => void mocks.mountMcpServer("docs", { tools: [searchTool] }),
});
const { model, createChat } = environment;

function scriptRepliesAfterSearch(...replies): void {
  model.script = ({ toolResults, findToolName }) =>
    toolResults.length ? replies.shift() : { text: PREAMBLE, calls: [{ name: findToolName("search") }] };
}

it("repeats a last step that is empty", async () => {
  scriptRepliesAfterSearch({ text: "" }, "Found it.");
  expect((await createChat().sendAndWaitForReply("Search")).text).toBe(`${PREAMBLE}\n\nFound it.`);
});

it("apologizes if the last step is empty twice", async () => {
  scriptRepliesAfterSearch({ text: "" }, { text: " " });
  const chat = createChat();
  const { text } = await chat.sendAndWaitForReply("Search");
  const [{ traceId }] = await chat.loadTurns();
  expect(text).toBe(`${PREAMBLE}\n\n${wording.failed.apology(traceId)}`);
});

it("removes a broken response from the final message and the history", async () => {
  scriptRepliesAfterSearch({ text: "Streams gr [1] ", fault: "break", tokenMs: 20 }, "Streams grow [2].");
  const chat = createChat();
  const answer = await chat.sendAndWaitForReply("Search");
  expect(answer).toMatchObject({ text: `${PREAMBLE}\n\nStreams grow [2].`, citations: [{ position: 2 }] });
  expect(chat.messages).toHaveLength(1);
  model.script = () => "Yes.";
  await chat.sendAndWaitForReply("Sure?");
  expect(getLastPrompt(environment)).not.toContain(wording.notes.restarting);
});

it("follows a stopped answer with the sources that its visible text cites", async () => {
  scriptRepliesAfterSearch({ text: `Streams [2] grow, \`rows[1]\` ${"word ".repeat(4000)}[3].`, tokenMs: 15 });
  const chat = createChat();
  const response = chat.sendMessage("Search");
  await chat.waitForMessage("word");
  chat.stopStream();
  await environment.advanceClock(SECOND);
  await response;
  await chat.waitUntilIdle();
  const { title, url } = createPage(2);
  expect(chat.messages.slice(1).map(({ text }) => text)).toEqual([wording.sourceLink(2, title, url)]);
  model.script = () => "As I said [2].";
  expect((await chat.sendAndWaitForReply("Again?")).citations).toMatchObject([{ position: 2, url }]);
});
