import { expect, it } from "vitest";
import { EXAMPLE_PROMPTS } from "../../local/demo/rules.ts";
import { wording } from "../../shared/wording.ts";
import type { ChatPage } from "./chat-page.ts";
import { saveScreenshot } from "./chromium.ts";
import { useLocalApp } from "./local-app.ts";

const app = useLocalApp();
const { approve } = wording.approval.buttons;

async function restartAndReload({ page }: ChatPage, signal: NodeJS.Signals): Promise<void> {
  await app.restart(signal);
  await page.reload();
  await page.locator(".message").first().waitFor();
}

it("keeps the transcript, an open card, the tickets and a sign-in", async () => {
  const chat = await app.openChat();
  const firstCard = await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.approval, approve);
  await chat.waitForReply(() => chat.getButton(approve, firstCard).click(), "Ticket 1");
  const signInCard = await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.signIn, wording.signIn.card);
  await chat.getButton(wording.signIn.button, signInCard).click();
  await chat.waitForReply(() => chat.getButton("Continue as Alex").click(), "calendar of Alex");
  const openCard = await chat.sendAndWaitForReply("Create a ticket: the lift is stuck", approve);
  const expectedTexts = await chat.page.locator(".bubble").allInnerTexts();

  await restartAndReload(chat, "SIGINT");
  expect(await chat.page.locator(".bubble").allInnerTexts()).toEqual(expectedTexts);
  await chat.waitForReply(() => chat.getButton(approve, openCard).click(), "Ticket 2: the lift is stuck");
  await chat.getButton(approve, openCard).waitFor({ state: "detached" });
  await chat.sendAndWaitForReply("List the tickets", "Ticket 1: the printer is jammed");
  await chat.sendAndWaitForReply(EXAMPLE_PROMPTS.signIn, "calendar of Alex");
});

it.each(["SIGINT", "SIGKILL"] as const)("finishes an answer that %s interrupted, and the next", async (signal) => {
  const chat = await app.openChat("sam");
  const previousAnswerCount = await chat.botMessages.filter({ hasText: "AI generated" }).count();
  // This answer streams for several seconds.
  await chat.sendMessage("Read me the page on files");
  await chat.page.getByText("Writing…").waitFor();
  const answer = chat.page.locator(`#${await chat.botMessages.last().getAttribute("id")}`);
  await chat.attachFile("queued.txt", Buffer.from(`sent before ${signal}`));
  await chat.sendMessage("");
  await chat.ownMessages.last().getByText("queued.txt").waitFor();

  await restartAndReload(chat, signal);
  await answer.getByText("AI generated").waitFor();
  await chat.page.locator('.message.bot[aria-busy="false"]', { hasText: `sent before ${signal}` }).waitFor();
  expect(await chat.botMessages.filter({ hasText: "AI generated" }).count()).toBe(previousAnswerCount + 2);
  expect(await chat.page.locator('.delivery-error, [aria-busy="true"]').count()).toBe(0);
  await saveScreenshot(chat.page, `restart-${signal}`);
});
