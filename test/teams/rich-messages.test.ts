import { describe, expect, it } from "vitest";
import { BOT } from "../../local/mocks/index.ts";
import { createCard, createText } from "../../shared/teams/card-elements.ts";
import { createPromptsCard, createQuestionCard } from "../../shared/teams/cards.ts";
import { startBot } from "./harness.ts";

const bot = startBot();
const createHtmlCopy = (content) => ({ contentType: "text/html", content });
const parseMessage = async (text, attachments, scope?) =>
  (await bot.createChat(scope).submitMessage(text, { attachments }))[1];

const EMOJI =
  '<img itemscope itemtype="http://schema.skype.com/Emoji" src="https://statics.teams.cdn.office.net/1" alt="👎">';
const MENTION = `<span itemtype="http://schema.skype.com/Mention" itemscope="" itemid="0">${BOT.name}</span>&nbsp;`;
const FORWARD = '<blockquote itemtype="http://schema.skype.com/Forward"><p>The audit moves</p></blockquote>';

describe("the HTML copy", () => {
  it.each([
    ["My vote: ", `<p>My vote: ${EMOJI}</p>`, "My vote: 👎"],
    ["", `<p>${EMOJI}</p>`, "👎"],
    ["1020 a<b", "<p>10<br>20</p>\r\n<p>a&lt;b</p>", "10\n20\na<b"],
    ["MilkEggs", "<ul><li>Milk</li><li>Eggs</li></ul>", "- Milk\n- Eggs"],
    ["Is this right?", `<p>Is this right?</p>${FORWARD}`, "Is this right?\n> The audit moves"],
    ["All of the text", "<p>All<br>of</p>", "All of the text"],
  ])("completes the text %j", async (text, html, expected) => {
    expect((await parseMessage(text, [createHtmlCopy(html)])).text).toBe(expected);
  });

  it("loses the bot's mention", async () => {
    const copy = createHtmlCopy(`<p>${MENTION}One<br>two</p>`);
    expect((await parseMessage("Onetwo", [copy], "groupChat")).text).toBe("One\ntwo");
    const commandCopy = createHtmlCopy(`<p>${MENTION}/new</p><p>&nbsp;</p>`);
    expect((await parseMessage("/new", [commandCopy], "groupChat")).name).toBe("new");
  });
});

describe("references", () => {
  const sender = { user: { displayName: "Sam" } };
  const content = { originalMessageContent: "<p>The audit moves</p><p>to 9 March</p>", originalMessageSender: sender };
  const forward = { contentType: "forwardedMessageReference", content: JSON.stringify(content) };

  it.each([
    ["Is this right?", "Is this right?\n\n"],
    ["", ""],
  ])("adds a forwarded message to the comment %j", async (text, prefix) => {
    const expected = `${prefix}Forwarded message from Sam:\n> The audit moves\n> to 9 March`;
    expect(await parseMessage(text, [forward])).toMatchObject({ text: expected, files: [] });
  });

  it("reads a quote that is an attachment, and ignores a malformed reference", async () => {
    const reply = { messageId: "17", messagePreview: "25 days", messageSender: sender };
    const attachments = [
      { contentType: "messageReference", content: reply },
      { ...forward, content: "{" },
    ];
    expect(await parseMessage("Why?", attachments)).toMatchObject({
      text: "Why?",
      quotes: [{ messageId: "17", author: "Sam", preview: "25 days" }],
    });
  });
});

it.each([
  [{ localTimestamp: "2027-01-08T09:00:00.000+05:30" }, "+05:30"],
  [{ localTimestamp: "2027-01-08T09:00:00-08:00", localTimezone: "America/Vancouver" }, "America/Vancouver"],
  [{ localTimestamp: "2027-01-08T09:00:00+99:00" }, undefined],
  [{ localTimestamp: "2027-01-08T09:00:00Z" }, undefined],
])("derives the time zone from %j", async (fields, expected) => {
  const options = { fields: { localTimezone: null, entities: [], ...fields } };
  const [{ user }] = await bot.createChat().submitMessage("Hello", options);
  expect(user.timeZone).toBe(expected);
});

describe("a card's direction", () => {
  it("follows its question, and keeps an English hint left to right", () => {
    const card = createQuestionCard(
      { kind: "clarification", text: "Teams באיזה חדר?", options: ["קטן", "גדול"] },
      "p1",
    );
    expect(card).toMatchObject({ rtl: true, body: [{ type: "RichTextBlock" }, { type: "Container", rtl: false }] });
    expect(createPromptsCard(["ما الجديد؟"]).rtl).toBe(true);
  });

  it("is set for a right-to-left paragraph of an English card, and is otherwise absent", () => {
    const { rtl, body } = createCard([createText("May I send this?"), createText("سلام، حال شما چطور است؟")]);
    expect([rtl, body]).toMatchObject([false, [{ type: "RichTextBlock" }, { type: "Container", rtl: true }]]);
    expect(JSON.stringify(createCard([createText("May I?")]))).not.toContain("rtl");
  });
});
