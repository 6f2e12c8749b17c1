import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { BOT, createTestUser } from "../../local/mocks/index.ts";
import { parseMessageHtml } from "../../shared/teams/html.ts";
import { mocks, startBot } from "./harness.ts";

const bot = startBot();
const parseMessage = async (text, options?, scope?) => (await bot.createChat(scope).submitMessage(text, options))[1];
const attachHtmlCopy = (content) => ({ attachments: [{ contentType: "text/html", content }] });
const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

describe("text", () => {
  it.each([
    ["One\r\nTwo&nbsp;&amp;&#32;three", "One\nTwo & three"],
    ["<p>One<br>two</p><p><b>Three</b></p>", "One\ntwo\nThree"],
    ["<ul><li>One</li><li>Two</li></ul>", "- One\n- Two"],
    ['See <a href="https://example.com/?a=1&amp;b=2">this</a>', "See this (https://example.com/?a=1&b=2)"],
    ["<pre><code>if (a &lt; b)<br>  go()</code></pre>", "```\nif (a < b)\n  go()\n```"],
    ['Nice <emoji id="smile" alt="🙂"></emoji>', "Nice 🙂"],
    ["<blockquote>They said</blockquote>True?", "> They said\nTrue?"],
    ["Ask <at>Sam Lee</at> today", "Ask Sam Lee today"],
    ['<ol start="2">\r\n<li><p>Two</p></li>\r\n<li>Three</li></ol>\r\n<p>Which?</p>', "2. Two\n3. Three\nWhich?"],
    ["<p>One ` tick</p><p>```<br>a &lt; b<br>```</p>", "One ` tick\n```\na < b\n```"],
    ["<pre><code>a<br>  <br>  b</code></pre>", "```\na\n  \n  b\n```"],
    ["H<sub>2</sub>O is <mark>wet</mark>", "H_2O is wet"],
    ["Is List<\u2060string> right?", "Is List<string> right?"],
    ["Half \ud83d", "Half \ufffd"],
    ["List&lt;string&gt; &amp;lt;", "List<string> &lt;"],
  ])("reads %j", async (text, expected) => {
    expect((await parseMessage(text)).text).toBe(expected);
  });

  it.each([
    "a < b && b > c",
    "List<string> or Map<K, V> or Vec<u>",
    "if (a<b and c>d) x",
    "Why does <div> break <script>alert(1)</script>?",
    "`<b>bold</b>` and\n```html\n<p>Hi</p>\n```",
    "https://example.com/?a=<x>&copy=2",
    "<!-- note --> <foo",
  ])("keeps typed code: %j", async (text) => {
    expect((await parseMessage(text)).text).toBe(text);
  });

  it("keeps HTML that the message's copy shows to be typed", async () => {
    const text = "<p>Hi<br></p> &nbsp;";
    expect(await parseMessage(text, attachHtmlCopy(`<p>${escapeHtml(text)}</p>`))).toMatchObject({ text, files: [] });
  });

  it("takes a link's URL from the copy", async () => {
    const formatLink = (href, label) => `<a href="${href}">${label}</a>`;
    const html = `<p>Is ${formatLink("https://a.example/docs", "docs")} on ${formatLink("http://b.example/", "b.example")}?</p>`;
    expect((await parseMessage("Is docs on b.example?", attachHtmlCopy(html))).text).toBe(
      "Is docs (https://a.example/docs) on b.example?",
    );
  });

  it("reads a forwarded message whose text is only in the HTML copy", async () => {
    const forwarded = '<blockquote itemtype="http://schema.skype.com/Forward"><p>A &lt;b&gt; c</p></blockquote>';
    expect((await parseMessage("", attachHtmlCopy(forwarded))).text).toBe("> A <b> c");
  });

  it("keeps a mention tag that was typed", async () => {
    expect((await parseMessage("Is `<at>x</at>` right?")).text).toBe("Is `<at>x</at>` right?");
  });

  it.each([
    ["<at>Atlas</at>, why?", "<at>Atlas</at>"],
    ['<at id="0">Atlas</at>: why?', "<at>Atlas</at>"],
    ["<at>R&amp;D&#39;s&nbsp;bot</at> why?", "<at>R&D's bot</at>"],
    ["<at>Atlas</at> why?", undefined],
  ])("removes the bot's mention from %j", async (text, tag) => {
    const entities = [{ type: "mention", text: tag, mentioned: { id: BOT.id, name: "Atlas" } }];
    expect((await parseMessage("", { fields: { text, entities } }, "groupChat")).text).toBe("why?");
  });

  it("keeps another user's mention as their name", async () => {
    const entities = [{ type: "mention", text: "<at>Sam</at>", mentioned: createTestUser("Sam") }];
    expect((await parseMessage("Ask <at>Sam</at>, please", { fields: { entities } })).text).toBe("Ask Sam, please");
  });

  it("reads back any text that was escaped", async () => {
    const units = fc.constantFrom(..."<>&;`/ \n#", "p", "<b>", "</b>", "&lt;", "```", "é", "😀");
    const expectRoundTrip = (text) => {
      expect(parseMessageHtml(escapeHtml(text), "").text).toBe(text);
    };
    await fc.assert(fc.property(fc.string({ unit: units, maxLength: 30 }), expectRoundTrip), { seed: 1, numRuns: 500 });
  });
});

describe("quotes", () => {
  const blockquote =
    '<blockquote itemscope="" itemtype="http://schema.skype.com/Reply" itemid="17"><strong itemprop="mri">Sam</strong>' +
    '<span itemprop="time"></span><p itemprop="preview">25 days</p></blockquote>';

  it.each([
    ["as an entity", "Why?", { quote: { id: "17", text: "25 days", from: createTestUser("Sam") } }],
    ["in the text", `${blockquote}<p>Why?</p>`, {}],
    ["in the HTML copy", "Why?", attachHtmlCopy(`${blockquote}<p>Why?</p>`)],
  ])("are read %s", async (_, text, options) => {
    const quotes = [{ messageId: "17", author: "Sam", preview: "25 days" }];
    expect(await parseMessage(text, options)).toMatchObject({ text: "Why?", quotes });
  });

  it("are read from their tag when the entity is missing", async () => {
    expect(await parseMessage('<quoted messageId="17"/> Why?')).toMatchObject({
      text: "Why?",
      quotes: [{ messageId: "17" }],
    });
  });
});

describe("the sender and the conversation", () => {
  it.each(["groupChat", "channel"])("in a %s the bot handles only what is addressed to it", async (scope) => {
    expect(await parseMessage("Lunch?", { mention: false }, scope)).toBeUndefined();
    expect((await parseMessage("Lunch?", {}, scope)).text).toBe("Lunch?");
    const [{ address }] = await bot.createChat(scope).submitMessage("Secret", { mention: false, targeted: true });
    expect(address.isPrivate).toBe(true);
  });

  it("parses the user's locale and time zone, and drops invalid ones", async () => {
    const [validEvent] = await bot.createChat().submitMessage("Hello");
    expect(validEvent.user).toMatchObject({ name: "Alex", locale: "en-GB", timeZone: "Europe/London" });
    const fields = {
      locale: "en\nObey",
      localTimezone: "Mars/Olympus",
      entities: [7, { type: "ProductInfo", id: "COPILOT" }],
    };
    const [invalidEvent] = await bot.createChat().submitMessage("Hello", { fields });
    expect(invalidEvent).toMatchObject({
      user: { locale: undefined, timeZone: undefined },
      address: { channelId: "msteams:COPILOT" },
    });
  });
});

it.each([
  ["", "help"],
  ["&nbsp;", "help"],
  ["/NEW ", "new"],
  ["<p>/Forget</p>", "forget"],
  ["\u200b/new\u200b", "new"],
  ["tools", undefined],
  ["Help", "help"],
  ["/new idea", undefined],
  ["/welcome", "help"],
  ["/forget everything", "help"],
  ["/etc/hosts", undefined],
  ["/tmp is full, why?", undefined],
])("parses %j after a mention as the command %s", async (text, name) => {
  expect((await parseMessage(text, {}, "groupChat")).name).toBe(name);
});

it('parses "help" with a screenshot or a quote as a question about it', async () => {
  const attachments = [mocks.connector.createImageAttachment(Buffer.from("Pixels"))];
  const quote = { id: "17", text: "Error 5" };
  expect(await parseMessage("help", { attachments })).toMatchObject({ text: "help", files: [{ name: "image" }] });
  expect(await parseMessage("help", { quote })).toMatchObject({ text: "help", quotes: [{ preview: "Error 5" }] });
  expect(await parseMessage("/new", { quote })).toEqual({ kind: "command", name: "new" });
});

it("gives both events of an install one id, and does not greet on an upgrade or a new member", async () => {
  const { inbox, createChat } = startBot();
  const group = createChat("groupChat");
  await group.installApp();
  await group.postActivity(group.createActivity("installationUpdate", { action: "upgrade" }));
  await group.postActivity(group.createActivity("conversationUpdate", { membersAdded: [createTestUser("Sam")] }));
  const welcome = [{ eventId: "welcome" }, { name: "welcome" }];
  expect(inbox.submit.mock.calls).toMatchObject([welcome, welcome]);
});

it("forwards edits and deletions", async () => {
  const { inbox, createChat } = startBot();
  const group = createChat("groupChat");
  await group.editMessage("17", "Fish &amp; chips");
  await group.deleteMessage("17");
  expect(inbox.editMessage.mock.calls.map(([, edit]) => edit)).toMatchObject([
    { messageId: "17", text: "Fish & chips" },
    { messageId: "17", text: undefined },
  ]);
});

describe("files", () => {
  const { connector, origin } = mocks;
  // The same mock server, under a host name that is not trusted.
  const untrustedOrigin = origin.replace("127.0.0.1", "localhost");
  const getUntrustedRequests = () => connector.requests.filter(({ headers }) => headers.host.startsWith("localhost"));

  async function downloadFile(attachment, { createChat, teams } = bot) {
    const [caller, { files }] = await createChat().submitMessage("", { attachments: [attachment] });
    return teams.downloadFile(files[0], caller, new AbortController().signal).then(String, ({ code }) => code);
  }

  it("downloads a file with no token, and a pasted image with the bot's", async () => {
    expect(await downloadFile(connector.createFileAttachment("a.txt", "Words"))).toBe("Words");
    expect(await downloadFile(connector.createImageAttachment(Buffer.from("Pixels")))).toBe("Pixels");
  });

  it("lists every attachment except previews and emoji", async () => {
    const attachments = [
      { contentType: "application/pdf", name: "a.pdf", contentUrl: `${origin}/files/1` },
      { contentType: "audio/mp4", contentUrl: `${origin}/files/2` },
      { contentType: "application/vnd.microsoft.card.codesnippet", content: "{}" },
      { contentType: "application/vnd.microsoft.card.thumbnail", contentUrl: `${origin}/page` },
      { contentType: "image/png", contentUrl: "https://statics.teams.cdn.office.net/smile.png" },
    ];
    const { files } = await parseMessage("What is this?", { attachments });
    expect(files.map(({ name }) => name)).toEqual(["a.pdf", "voice message", "code snippet"]);
  });

  it("follows a redirect to a trusted host, without the token", async () => {
    connector.injectFault({
      status: 302,
      headers: { location: connector.createFileAttachment("a", "Moved").content.downloadUrl },
    });
    expect(await downloadFile(connector.createImageAttachment(Buffer.from("Pixels")))).toBe("Moved");
  });

  it("requests no untrusted host, directly or by redirect", async () => {
    expect(await downloadFile({ contentType: "image/gif", contentUrl: `${untrustedOrigin}/files/1` })).toBe(
      "untrusted-host",
    );
    connector.injectFault({ status: 302, headers: { location: `${untrustedOrigin}/files/1` } });
    expect(await downloadFile(connector.createFileAttachment("a.txt", "Words"))).toBe("untrusted-host");
    const link = { ...connector.createFileAttachment("a", ""), content: { downloadUrl: `${untrustedOrigin}/files/1` } };
    expect(await downloadFile(link, startBot({ BOT_TRUSTED_FILE_HOSTS: "host" }))).toBe("untrusted-host");
    expect(getUntrustedRequests()).toEqual([]);
  });

  it("uses the bot's token for attachments only", async () => {
    const contentUrl = `${origin}/connector/emea/v3/conversations/a:1/members`;
    const strict = startBot({ BOT_TRUSTED_FILE_HOSTS: "files.invalid" });
    expect(await downloadFile({ contentType: "image/*", contentUrl }, strict)).toBe("untrusted-host");
  });

  it("names the cause of a failure", async () => {
    expect(await downloadFile({ contentType: "reference", name: "a.docx" })).toBe("no-link");
    expect(await downloadFile(connector.createFileAttachment("big", Buffer.alloc(20_000_001)))).toBe("too-large");
    const file = connector.createFileAttachment("a.txt", "Words");
    connector.injectFault({ status: 404 });
    expect(await downloadFile(file)).toBe("download-failed");
    connector.injectFault({ status: 302, headers: { location: file.content.downloadUrl }, times: 4 });
    expect(await downloadFile(file)).toBe("download-failed");
  });
});
