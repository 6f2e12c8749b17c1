// Passes a marker through each flow, erases its message, and searches every table and blob and later prompts for it.
import { buffer } from "node:stream/consumers";
import { TableClient } from "@azure/data-tables";
import { ContainerClient } from "@azure/storage-blob";
import { describe, expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createTestUser, type TestChat, waitUntil } from "../support/environment.ts";
import { createToolCallScript, sendMailTool, setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({
  agent365: true,
  settings: { FOLLOW_UPS: "off", MESSAGES_PER_MINUTE: "1000" },
  configureMocks(mocks) {
    mocks.mountMcpServer("office", { tools: [sendMailTool] });
    mocks.mountGatewayServer("Mail", {
      tools: [{ name: "read_mail", description: "Read mail", readOnly: true, run: () => "One mail." }],
    });
  },
});
const { model, connector, userTokens, connectionString, createChat, requestRoute } = environment;
let testCount = 0;

async function dumpStorage(): Promise<string> {
  const contents: unknown[] = [];
  for (const name of ["conversations", "people", "ledger"]) {
    const table = TableClient.fromConnectionString(connectionString, name, { allowInsecureConnection: true });
    await table.createTable();
    contents.push(await Array.fromAsync(table.listEntities()));
  }
  const container = new ContainerClient(connectionString, "files");
  await container.createIfNotExists();
  for await (const { name } of container.listBlobsFlat()) {
    contents.push(String(await buffer((await container.getBlobClient(name).download()).readableStreamBody)));
  }
  return JSON.stringify(contents);
}

const clickLastCard = (chat: TestChat, title: string): Promise<unknown> =>
  chat.waitForReply(() =>
    chat.clickButton(
      chat.messages.findLast(({ card }) => card),
      title,
    ),
  );

/** Each flow returns the id of the message that holds `marker`. */
const FLOWS: Record<string, (chat: TestChat, marker: string) => Promise<string>> = {
  async "a file, a clarification, an approval and an edit"(chat, marker) {
    const clarification = { question: `Which ${marker}?`, options: [`${marker} A`, `${marker} B`] };
    model.script = () => ({ calls: [{ name: "request_clarification", arguments: clarification }] });
    const attachments = [connector.createFileAttachment(`${marker}.txt`, marker)];
    const { id } = await chat.sendMessage(`Send ${marker}`, { attachments });
    model.script = createToolCallScript("send_mail", { body: marker }, () => `Sent ${marker}.`);
    await clickLastCard(chat, `${marker} A`);
    await clickLastCard(chat, wording.approval.buttons.approve);
    await chat.editMessage(id, `Send ${marker} again`);
    return id;
  },
  async "a sign-in and a file"(chat, marker) {
    userTokens.signOut(chat.user);
    model.script = () => `About ${marker}.`;
    const attachments = [connector.createFileAttachment(`${marker}.txt`, marker)];
    const { id } = await chat.sendMessage(`Read ${marker}`, { attachments });
    await chat.waitForReply(() => chat.signIn(chat.messages.findLast(({ signInCard }) => signInCard)));
    return id;
  },
};

const ERASURES: Record<string, (chat: TestChat, messageId: string) => Promise<unknown>> = {
  deletion: (chat, messageId) => chat.deleteMessage(messageId),
  async "/forget"(chat) {
    await chat.sendMessage("/forget");
    await clickLastCard(chat, wording.forget.buttons.approve);
  },
  "the operator's erasure": (chat) => requestRoute(`/api/operator/erase?person=${chat.user.id}`, "POST"),
};

describe.each(Object.entries(ERASURES))("%s", (_, erase) => {
  it.each(Object.entries(FLOWS))("leaves nothing of a request with %s", async (_, runFlow) => {
    const marker = `marker${++testCount}x`;
    const chat = createChat({ user: createTestUser(`User ${testCount}`) });
    const messageId = await runFlow(chat, marker);
    await chat.waitUntilIdle();
    expect(await dumpStorage()).toContain(marker);
    await erase(chat, messageId);
    model.script = () => "Done.";
    const callCount = model.calls.length;
    await chat.sendAndWaitForReply("What did we discuss?");
    expect(JSON.stringify(model.calls.slice(callCount))).not.toContain(marker);
    // The copies for threat reports are held until those are delivered.
    await waitUntil(`the erasure of ${marker}`, async () => !(await dumpStorage()).includes(marker));
  });
});

it("stores no text that follows a command", async () => {
  const chat = createChat();
  await chat.sendMessage("/forget that my password is command-secret");
  expect(chat.texts).toEqual([wording.unknownCommand("forget …")]);
  expect(await dumpStorage()).not.toContain("command-secret");
});
