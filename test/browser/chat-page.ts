// The page object for the local chat page.
import type { Locator, Page } from "playwright-core";

/** Returns the text that the page displays for a message of shared/wording.ts. */
export const stripMarkdown = (markdown: string): string => markdown.replace(/\\(.)|[*`]/g, "$1");

export class ChatPage {
  readonly page: Page;
  readonly textInput: Locator;
  readonly botMessages: Locator;
  readonly ownMessages: Locator;

  constructor(page: Page) {
    this.page = page;
    this.textInput = page.getByRole("textbox", { name: "Message" });
    this.botMessages = page.locator(".message.bot");
    this.ownMessages = page.locator(".message.own");
  }

  getButton(name: string, container: Page | Locator = this.page): Locator {
    return container.getByRole("button", { name, exact: true });
  }

  attachFile(name: string, buffer: Buffer): Promise<void> {
    return this.page.locator("#file-input").setInputFiles({ name, mimeType: "application/octet-stream", buffer });
  }

  async sendMessage(text: string): Promise<void> {
    await this.textInput.fill(text);
    await this.textInput.press("Enter");
  }

  /** Returns the first complete bot message that appears after `action` and contains `expected`. */
  async waitForReply(action: () => Promise<unknown>, expected: string | RegExp): Promise<Locator> {
    const excludeExisting = await this.botMessages.evaluateAll((elements) =>
      elements.map(({ id }) => `:not(#${id})`).join(""),
    );
    await action();
    const replies = this.page
      .locator(`.message.bot[aria-busy="false"]${excludeExisting}`)
      .filter({ hasText: expected });
    return this.page.locator(`#${await replies.first().getAttribute("id")}`);
  }

  sendAndWaitForReply(text: string, expected: string | RegExp): Promise<Locator> {
    return this.waitForReply(() => this.sendMessage(text), expected);
  }
}
