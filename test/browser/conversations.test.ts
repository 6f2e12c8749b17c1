import { expect, it } from "vitest";
import { EXAMPLE_PROMPTS } from "../../local/demo/rules.ts";
import { wording } from "../../shared/wording.ts";
import { stripMarkdown } from "./chat-page.ts";
import { useLocalApp } from "./local-app.ts";

const app = useLocalApp();
const PNG_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

it("renders user input as plain text, including line breaks", async () => {
  const chat = await app.openChat();
  const text = 'Remember <img src="/x"> & **this**';
  await chat.textInput.fill(text);
  await chat.textInput.press("Shift+Enter");
  await chat.textInput.pressSequentially("too");
  await chat.waitForReply(() => chat.getButton("Send").click(), "Noted");
  expect(await chat.ownMessages.last().locator(".plain-text").innerText()).toBe(`${text}\ntoo`);
  const historyReply = await (await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.history, "Earlier")).innerText();
  // The bot neutralizes an HTML tag by inserting U+2060 (word joiner).
  expect(historyReply.replaceAll("\u2060", "")).toContain(`${text} too`);
  expect(await chat.page.locator("img").count()).toBe(0);
});

it("applies an edit and a deletion to the bot's history", async () => {
  const chat = await app.openChat("sam");
  await chat.sendAndWaitForReply("Remember the red door", "Noted");
  await chat.sendAndWaitForReply("Remember the spare key", "Noted");
  await chat.getButton("Edit", chat.ownMessages.first()).click();
  expect(await chat.textInput.inputValue()).toBe("Remember the red door");
  await chat.sendMessage("Remember the blue door");
  await chat.ownMessages.first().getByText("Edited").waitFor();
  await chat.getButton("Delete", chat.ownMessages.last()).click();
  await chat.ownMessages.last().getByText("was deleted").waitFor();
  expect(await (await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.history, "blue door")).innerText()).not.toMatch(
    /red door|spare key/,
  );
});

it("reads an attached file in this turn and the next, and reports an unreadable file", async () => {
  const chat = await app.openChat();
  await chat.attachFile("städte.csv", Buffer.from("city,people\r\nKöln,1084000\r\n"));
  await chat.sendAndWaitForReply("", "Köln,1084000");
  await chat.sendAndWaitForReply("What was in that file?", "2 lines of städte.csv");
  await chat.attachFile("broken.docx", Buffer.from([0, 1, 2, 3]));
  await chat.sendAndWaitForReply("And this?", stripMarkdown(wording.refused.file("broken.docx", "damaged")));
});

it("sends a pasted image to the model", async () => {
  const chat = await app.openChat("alex/channel");
  await chat.textInput.evaluate((input, base64) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "image.png", { type: "image/png" }));
    input.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  }, PNG_BASE64);
  await chat.sendAndWaitForReply("What is this?", "Your image reached me");
  expect(await chat.ownMessages.locator("img").evaluate((image: HTMLImageElement) => image.naturalWidth)).toBe(1);
});

it("keeps the draft when Teams would not deliver its file", async () => {
  const chat = await app.openChat("alex/group");
  await chat.attachFile("a.txt", Buffer.from("a"));
  await chat.sendMessage("Read this");
  await chat.page.getByRole("status").getByText("personal chat only").waitFor();
  await chat.getButton("Remove a.txt").waitFor();
  expect(await chat.textInput.inputValue()).toBe("Read this");
});

it("in a group, delivers only mentions, attributes each message and hides private ones from other users", async () => {
  const [alex, sam] = [await app.openChat("alex/group"), await app.openChat("sam/group")];
  await alex.sendAndWaitForReply("Remember the launch is on Friday", "Noted");
  await alex.page.getByLabel("Private").check();
  await alex.sendAndWaitForReply("Remember the surprise party", "Only you can see this");
  await sam.page.getByLabel("Mention").uncheck();
  await sam.sendMessage("Lunch, anyone?");
  await alex.page.locator(".message.other", { hasText: "Lunch, anyone?" }).waitFor();

  await sam.page.getByLabel("Mention").check();
  const historyReply = await sam.sendAndWaitForReply(EXAMPLE_PROMPTS.history, "Alex: Remember the launch is on Friday");
  expect(await historyReply.innerText()).not.toContain("Lunch");
  expect(await sam.page.locator("body").innerText()).not.toContain("surprise");
});

it("shows an approval card only to its requester", async () => {
  const { approve } = wording.approval.buttons;
  const [alex, sam] = [await app.openChat("alex/group"), await app.openChat("sam/group")];
  const card = await alex.sendAndWaitForReply(EXAMPLE_PROMPTS.approval, approve);
  await sam.page.locator(".message", { hasText: "asked Alex for approval" }).waitFor();
  expect(await sam.getButton(approve).count()).toBe(0);
  await alex.waitForReply(
    () => alex.getButton(approve, card).click(),
    "Ticket 1: the printer is jammed (opened by Alex)",
  );
});

it("answers about a quoted message in a channel thread, which has its own history", async () => {
  const chat = await app.openChat("sam/channel");
  await chat.page.getByLabel("Mention").uncheck();
  await chat.sendMessage("We should deploy to Azure");
  await chat.ownMessages.waitFor();
  await chat.page.getByLabel("Mention").check();
  await chat.page.getByLabel("Chatting as").selectOption("Alex");
  await chat.getButton("Quote", chat.page.locator(".message.other", { hasText: "We should" })).click();
  const answer = await chat.sendAndWaitForReply("How?", "You quoted Sam");
  expect(await answer.locator(".source").count()).toBeGreaterThan(0);
  expect(await chat.ownMessages.last().locator("blockquote").innerText()).toBe("Sam\nWe should deploy to Azure");
  expect(await (await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.history, "Alex: How?")).innerText()).not.toContain(
    "Friday",
  );
});

it("reconnects after a restart, and the bot keeps its history", async () => {
  const chat = await app.openChat("sam");
  await chat.sendAndWaitForReply("Remember the number 4711", "Noted");
  const alertShown = chat.page.getByRole("alert").waitFor();
  await app.restart();
  await alertShown;
  await chat.page.getByRole("alert").waitFor({ state: "hidden" });
  expect(await (await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.history, "Earlier")).innerText()).toContain("4711");
});
