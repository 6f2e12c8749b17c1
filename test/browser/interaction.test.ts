import { expect, it } from "vitest";
import { CALENDAR_TITLE, EXAMPLE_PROMPTS } from "../../local/demo/rules.ts";
import { wording } from "../../shared/wording.ts";
import { type ChatPage, stripMarkdown } from "./chat-page.ts";
import { saveScreenshot } from "./chromium.ts";
import { useLocalApp } from "./local-app.ts";

const app = useLocalApp();

const waitForInputFocus = ({ page }: ChatPage): Promise<void> => page.locator("#text-input:focus").waitFor();

it("sends a chip once on a double click", async () => {
  const chat = await app.openChat();
  const chip = chat.botMessages.locator(".chip").first();
  await chat.waitForReply(() => chip.dblclick(), "AI generated");
  await chat.sendAndWaitForReply("Remember the chip", "Noted");
  expect(await chat.ownMessages.locator(".plain-text").allInnerTexts()).toEqual([
    await chip.textContent(),
    "Remember the chip",
  ]);
});

it("names the service in the sign-in dialog, and focuses the message box after each dialog", async () => {
  const chat = await app.openChat("sam");
  const card = await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.signIn, wording.signIn.card);
  await chat.getButton(wording.signIn.button, card).click();
  await chat.page.getByRole("dialog", { name: `Sign in to ${CALENDAR_TITLE}` }).waitFor();
  await saveScreenshot(chat.page, "sign-in-dialog");
  const answer = await chat.waitForReply(() => chat.getButton("Continue as Sam").click(), "calendar of Sam");
  await waitForInputFocus(chat);

  for (const close of [
    () => chat.page.keyboard.press("Escape"),
    () => chat.getButton(wording.feedback.submit).click(),
  ]) {
    await chat.getButton("Like", answer).click();
    await chat.page.getByRole("dialog").waitFor();
    await close();
    await waitForInputFocus(chat);
  }
});

it("indicates messages that arrive below the viewport or in another room", async () => {
  const alex = await app.openChat("alex/group", { viewport: { width: 900, height: 480 } });
  const sam = await app.openChat("sam/group");
  const indicator = alex.page.getByRole("button", { name: /new message/ });
  await alex.sendAndWaitForReply("What can you do?", "AI generated");
  expect(await indicator.count()).toBe(0);

  await alex.botMessages.first().scrollIntoViewIfNeeded();
  await sam.sendAndWaitForReply("Remember the launch", "Noted");
  await alex.getButton("2 new messages").waitFor();
  await saveScreenshot(alex.page, "new-messages");
  await indicator.click();
  await indicator.waitFor({ state: "hidden" });

  await alex.getButton("General").click();
  await sam.sendAndWaitForReply("Remember the party", "Noted");
  await alex.page.locator('[data-room-id="group"][aria-description="2 unread"]').waitFor();
  await saveScreenshot(alex.page, "unread-room");
  await alex.getButton("Launch crew").click();
  await alex.page.locator("[aria-description]").waitFor({ state: "detached" });
});

it("answers an unknown command with a hint, and a question that starts with a path with the model", async () => {
  const chat = await app.openChat();
  await chat.sendAndWaitForReply("/froget", stripMarkdown(wording.unknownCommand("froget")).split("\n")[0] as string);
  await saveScreenshot(chat.page, "unknown-command");
  await chat.sendAndWaitForReply("/etc/hosts is empty, why?", "AI generated");
});

it("lays out right-to-left text on a card", async () => {
  const chat = await app.openChat();
  const title = "המדפסת בקומה השלישית תקועה!";
  const card = await chat.sendAndWaitForReply(`Create a ticket: ${title}`, wording.approval.buttons.approve);
  await saveScreenshot(chat.page, "right-to-left");
  expect(await card.getByText(title).evaluate((element) => getComputedStyle(element).direction)).toBe("rtl");
});
