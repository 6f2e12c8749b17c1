import { expect, it } from "vitest";
import { EXAMPLE_PROMPTS } from "../../local/demo/rules.ts";
import { wording } from "../../shared/wording.ts";
import { assistant } from "../support/fixture-assistant.ts";
import { stripMarkdown } from "./chat-page.ts";
import { saveScreenshot } from "./chromium.ts";
import { useLocalApp } from "./local-app.ts";

const app = useLocalApp();

it("labels the demo model, and sends one welcome message whose starter prompts work", async () => {
  const chat = await app.openChat();
  expect(await chat.page.locator("#model").innerText()).toContain("Demo model");
  await chat.waitForReply(() => chat.getButton("What can you do?", chat.botMessages).click(), "not AI");
  await chat.page.reload();
  await chat.botMessages.getByRole("table").waitFor();
  expect(await chat.botMessages.filter({ hasText: stripMarkdown(wording.welcome(assistant.name)) }).count()).toBe(1);
});

it("streams an answer with a citation link, follow-ups and a trace in the side panel", async () => {
  const chat = await app.openChat();
  const statusTexts = [wording.status.thinking, wording.status.searching("Project docs")];
  const statusPattern = new RegExp(statusTexts.map(RegExp.escape).join("|"));
  const statusShown = chat.page.locator(".status", { hasText: statusPattern }).waitFor();
  const answer = await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.citation, "AI generated");
  await statusShown;

  const citation = answer.locator(".markdown .citation").first();
  const [sourcePage] = await Promise.all([chat.page.waitForEvent("popup"), citation.click()]);
  expect(await sourcePage.locator("article").innerText()).toMatch(/stream/i);

  const turn = chat.page.locator(".turn", { has: chat.page.getByRole("heading", { name: EXAMPLE_PROMPTS.citation }) });
  await turn.locator(".tool", { hasText: "docs/search_docs" }).waitFor();
  await turn.getByText("Threat report").click();
  expect(await turn.locator("details").innerText()).toContain(`user ${EXAMPLE_PROMPTS.citation}`);
  expect(await turn.locator("dl").innerText()).toMatch(/First text\s+\d.*\s+Whole turn\s+\d.*\s+Tokens\s+\d/);

  const followUps = await answer.locator(".chip").allInnerTexts();
  expect(followUps).toHaveLength(2);
  await saveScreenshot(chat.page, "chat");
  await chat.waitForReply(() => answer.locator(".chip").first().click(), "AI generated");
  expect(await chat.ownMessages.last().locator(".plain-text").innerText()).toBe(followUps[0]);
  expect(await answer.locator(".chips").isVisible()).toBe(false);
});

it("shows a clarification card, records the choice on it and answers the choice", async () => {
  const chat = await app.openChat();
  const card = await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.clarification, "What would you like to set up?");
  expect(await chat.getButton("Like", card).count()).toBe(0);
  const answer = await chat.waitForReply(
    () => chat.getButton("Deploying to Azure", card).press("Enter"),
    "AI generated",
  );
  expect(await answer.locator('.source[href*="/deploy.md"]').count()).toBeGreaterThan(0);
  expect(await card.innerText()).toContain("Deploying to Azure");
  expect(await chat.getButton("Sign-in", card).count()).toBe(0);
});

it("runs a write tool only after approval", async () => {
  const { approve, decline } = wording.approval.buttons;
  const chat = await app.openChat();
  const declined = await chat.sendAndWaitForReply("Create a ticket: never mind", "never mind");
  await chat.waitForReply(() => chat.getButton(decline, declined).click(), "haven't done that");
  const approved = await chat.sendAndWaitForReply("Create a ticket: <b>toner</b> **low**", "<b>toner</b> **low**");
  await chat.waitForReply(
    () => chat.getButton(approve, approved).click(),
    /Ticket 1: <.?b>toner.* \*\*low\*\* \(opened by Alex/,
  );
  await chat.page
    .locator(".turn", { hasText: `Pressed "${approve}"` })
    .getByText("Helpdesk/create_ticket")
    .waitFor();
  expect(await (await chat.sendAndWaitForReply("List the tickets", "Ticket 1")).innerText()).not.toContain(
    "never mind",
  );
});

it("answers the pending question after sign-in, and requires sign-in again after /signout", async () => {
  const chat = await app.openChat();
  async function signIn(question: string, expected: string) {
    await chat.getButton(wording.signIn.button, await chat.sendAndWaitForReply(question, wording.signIn.card)).click();
    return chat.waitForReply(() => chat.getButton("Continue as Alex").click(), expected);
  }
  expect(await (await signIn(EXAMPLE_PROMPTS.signIn, "calendar of Alex")).getByRole("listitem").count()).toBe(2);
  await chat.sendAndWaitForReply("/signout", stripMarkdown(wording.signedOut));
  await signIn("List the tickets", "AI generated");
});

it("stops a long answer, keeps the streamed text and answers the next message", async () => {
  const chat = await app.openChat();
  await chat.sendMessage(EXAMPLE_PROMPTS.longAnswer);
  await chat.botMessages.filter({ hasText: /Here is .*Writing…/s }).waitFor();
  await chat.getButton("Stop").click();
  const stopped = chat.botMessages.filter({ hasText: "Stopped." });
  const streamedText = await stopped.locator(".markdown").innerText();
  await chat.sendAndWaitForReply("Remember this", "Noted");
  expect(await stopped.locator(".markdown").innerText()).toBe(streamedText);
  expect(await chat.getButton("Stop").isVisible()).toBe(false);
});

it("collects feedback in the bot's form, and shows it on the operator's page", async () => {
  const chat = await app.openChat();
  const answer = await chat.sendAndWaitForReply("Hello", "demo model");
  await chat.getButton("Dislike", answer).click();
  const dialog = chat.page.getByRole("dialog");
  await dialog.getByRole("textbox").fill("Too terse");
  await dialog.locator(".ac-pushButton").click();
  await answer.getByRole("button", { name: "Dislike", pressed: true }).waitFor();
  expect(await dialog.count()).toBe(0);

  const link = chat.page.getByRole("link", { name: "Operator's page" });
  const [operatorPage] = await Promise.all([chat.page.waitForEvent("popup"), link.click()]);
  await operatorPage.getByText("Too terse").first().waitFor();
});

it("runs a command from the menu by keyboard", async () => {
  const chat = await app.openChat();
  await chat.textInput.fill("/");
  expect(await chat.page.getByRole("listbox").getByRole("option").count()).toBe(Object.keys(wording.commands).length);
  for (let count = Object.keys(wording.commands).indexOf("new"); count > 0; count--)
    await chat.textInput.press("ArrowDown");
  await chat.waitForReply(() => chat.textInput.press("Enter"), stripMarkdown(wording.freshContext));
  await chat.sendAndWaitForReply("/TOOLS", "Project docs");
  expect(await chat.textInput.inputValue()).toBe("");
});

it("fits a phone viewport, and persists the selected theme", async () => {
  const { page } = await app.openChat("alex", { viewport: { width: 360, height: 700 }, colorScheme: "dark" });
  const getBackgroundColor = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const countOverflowing = (elements: Element[]) =>
    elements.filter((element) => element.scrollWidth > element.clientWidth).length;
  expect(await page.locator("body, nav, #scroll-container").evaluateAll(countOverflowing)).toBe(0);
  expect(await getBackgroundColor()).toBe("rgb(27, 27, 33)");
  await page.getByRole("button", { name: "Switch theme" }).click();
  await page.reload();
  expect(await getBackgroundColor()).toBe("rgb(255, 255, 255)");
  expect(await page.getByRole("complementary").isVisible()).toBe(false);
  await page.getByRole("button", { name: "Behind the scenes" }).click();
  expect(await page.getByRole("complementary").isVisible()).toBe(true);
});
