import { expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";
import { createTestUser, getCardButtons, type McpMock, matchRpcMethod } from "../support/environment.ts";
import { createToolCallScript, sendMailTool, setUpEnvironment } from "./fixtures.ts";

const { approve: APPROVE, always: ALWAYS_ALLOW } = wording.approval.buttons;
const CLARIFICATION = { name: "request_clarification", arguments: { question: "Copy Ben?", options: ["Yes", "No"] } };

let server: McpMock;
const { model, createChat } = await setUpEnvironment({
  configureMocks(mocks) {
    server = mocks.mountMcpServer("mail", { tools: [{ ...sendMailTool, title: "Send mail" }] });
  },
});

it.each(["button", "message"])(
  "a standing approval does not repeat an unconfirmed write after a clarification that a %s answers",
  async (method) => {
    const chat = createChat({ user: createTestUser(`User ${method}`) });
    const sendScript = createToolCallScript("send_mail", { to: "ada" }, () => "Done.");
    model.script = sendScript;
    const grantCard = await chat.sendAndWaitForReply("Send it");
    await chat.waitForReply(() => chat.clickButton(grantCard, ALWAYS_ALLOW));

    server.injectFault({ status: 504, when: matchRpcMethod("tools/call") });
    model.script = createToolCallScript("send_mail", { to: "ada" }, () => ({ calls: [CLARIFICATION] }));
    await chat.sendMessage("Send another");
    await chat.waitUntilIdle();
    expect(chat.texts.join("\n")).toContain(wording.notes.mayHaveHappened("Send mail"));

    model.script = sendScript;
    const reply = await chat.waitForReply(() =>
      method === "button" ? chat.clickButton(chat.messages.at(-1), "No") : chat.sendMessage("No"),
    );
    expect(getCardButtons(reply.card).map(({ title }) => title)).toContain(APPROVE);
    expect(server.runs).toHaveLength(1);

    await chat.waitForReply(() => chat.clickButton(reply, APPROVE));
    expect(server.runs).toHaveLength(2);
    model.script = () => "You are welcome.";
    await chat.sendAndWaitForReply("Thanks");
    model.script = sendScript;
    expect((await chat.sendAndWaitForReply("Send one more")).text).toBe("Done.");
  },
);
