import { beforeEach, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { getCardButtons, getCardText, type TestChat } from "../support/environment.ts";
import { createToolCallScript, sendMailTool, setUpEnvironment } from "./fixtures.ts";

const { approve: APPROVE } = wording.approval.buttons;
const environment = await setUpEnvironment({
  configureMocks(mocks) {
    mocks.mountMcpServer("mail", { tools: [sendMailTool] });
  },
});
const { model, createChat } = environment;
beforeEach(() => {
  model.script = createToolCallScript("send_mail", { body: "100 laptops" });
});

const listCards = (chat: TestChat) => chat.messages.flatMap(({ card }) => card ?? []);

async function requestApproval(chat: TestChat): Promise<string> {
  const { id } = await chat.sendMessage("Order 100 laptops");
  await chat.waitUntilIdle();
  expect(listCards(chat).flatMap(getCardButtons)).not.toEqual([]);
  return id;
}

it.each(["personal", "groupChat"] as const)("an edit removes the card's buttons in scope %s", async (scope) => {
  const chat = createChat({ scope });
  await chat.editMessage(await requestApproval(chat), "Order 10 laptops");
  expect(listCards(chat).flatMap(getCardButtons)).toEqual([]);
  expect(listCards(chat).map(getCardText)).toEqual([expect.stringContaining(wording.click.withdrawn)]);
});

it("a deletion removes the card's buttons and arguments", async () => {
  const chat = createChat();
  await chat.deleteMessage(await requestApproval(chat));
  expect(listCards(chat).flatMap(getCardButtons)).toEqual([]);
  expect(listCards(chat).map(getCardText)).toEqual([wording.approval.deleted]);
});

it("an edit closes only the open card of a request, and none that was approved", async () => {
  model.script = ({ toolResults: { length }, findToolName }) => ({
    calls: [{ name: findToolName("send_mail"), arguments: { index: length } }],
  });
  const chat = createChat();
  const id = await requestApproval(chat);
  await chat.waitForReply(() => chat.clickButton(chat.messages[0], APPROVE));
  await chat.waitUntilIdle();
  await chat.editMessage(id, "Order 10 laptops");
  expect(listCards(chat).map((card) => getCardText(card).includes(wording.click.withdrawn))).toEqual([false, true]);
});
