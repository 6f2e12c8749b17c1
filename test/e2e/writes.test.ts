import { beforeEach, describe, expect, it } from "vitest";
import { getUserKeyById } from "../../shared/domain/keys.ts";
import { wording } from "../../shared/wording.ts";
import {
  type BotMessage,
  createBarrier,
  createTestUser,
  getCardButtons,
  getCardText,
  type McpMock,
  type McpTool,
  matchRpcMethod,
  type Script,
  type TestChat,
} from "../support/environment.ts";
import { createToolCallScript, getLastPrompt, setUpEnvironment } from "./fixtures.ts";

const { approve: APPROVE, always: ALWAYS_ALLOW, decline: DECLINE } = wording.approval.buttons;
const INT64_ID = "9007199254740993";
const DID_RUN = wording.notes.didRun("Set lock");

const tools: McpTool[] = [
  { name: "set_lock", title: "Set lock" },
  {
    name: "order",
    inputSchema: {
      type: "object",
      properties: {
        qty: { type: "integer", title: "Quantity" },
        note: { type: "string" },
        express: { type: "boolean", default: true },
      },
      required: ["qty"],
    },
  },
  { name: "do_action" },
  { name: "wipe", annotations: { destructiveHint: true } },
  { name: "pay" },
  {
    name: "chart",
    readOnly: true,
    run: () => ({ content: [{ type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" }] }),
  },
];
let server: McpMock;
const environment = await setUpEnvironment({
  settings: { MESSAGES_PER_MINUTE: "1000", TOOL_POLICY: '{"site/pay":"ask"}' },
  configureMocks(mocks) {
    server = mocks.mountMcpServer("site", { tools });
  },
});
const { model, connector, createChat } = environment;
beforeEach(() => {
  model.script = createToolCallScript("order", { qty: 100 });
});

const click = (chat: TestChat, card: BotMessage, title: string = APPROVE) =>
  chat.waitForReply(() => chat.clickButton(card, title));
const getButtonTitles = ({ card }: BotMessage) => getCardButtons(card).map(({ title }) => title);
const getLockStates = () => server.runs.map((run) => run.arguments.state);

/** Calls `set_lock` with one of `states` in each step. */
const createLockScript =
  (...states: string[]): Script =>
  ({ toolResults: { length }, findToolName }) =>
    length < states.length
      ? { calls: [{ name: findToolName("set_lock"), arguments: { state: states[length] } }] }
      : "Done.";

describe("an approval card", () => {
  it("shows titles, text as written, defaults and the requester", async () => {
    const note = 'Cannot open "Q3"\nمی‌خواهم 👩‍💻';
    model.script = createToolCallScript("order", { qty: 3, note });
    const text = getCardText((await createChat().sendAndWaitForReply("Order")).card);
    expect(text).toMatch(/Quantity:\s+3/);
    expect(text).toMatch(/Express \(default\):\s+Yes/);
    expect(text).toContain(note);
    expect(text).toContain(wording.approval.askedOf("Alex"));
  });

  it("is not sent for invalid arguments", async () => {
    model.script = createToolCallScript("order", { qty: "many" });
    expect((await createChat().sendAndWaitForReply("Order")).text).toContain("arguments/qty must be integer");
  });

  it("shows and sends a 64-bit integer unchanged", async () => {
    model.script = createToolCallScript("order", { qty: JSON.rawJSON(INT64_ID) });
    const chat = createChat();
    const card = await chat.sendAndWaitForReply("Order");
    expect(getCardText(card.card)).toContain(INT64_ID);
    await click(chat, card);
    expect(String(server.requests.findLast(matchRpcMethod("tools/call")).body)).toContain(`"qty":${INT64_ID}`);
  });

  it("is visible only to its requester in a group, also after the decision", async () => {
    const chat = createChat({ scope: "groupChat" });
    await click(chat, await chat.sendAndWaitForReply("Order"));
    const { messages, texts } = chat.asUser(createTestUser("Sam"));
    expect(texts).toEqual([wording.approval.askedPrivately("Alex"), "Result: Done."]);
    expect(messages.filter(({ card }) => card)).toEqual([]);
  });

  it("is public where Teams rejects targeted messages", async () => {
    connector.conversations.rules.targetedMessages = false;
    const chat = createChat({ scope: "groupChat" });
    expect((await click(chat, await chat.sendAndWaitForReply("Order"))).text).toBe("Result: Done.");
  });

  it.each(["do_action", "wipe", "pay"])(
    "offers no standing approval for %s, and ignores a stored one",
    async (name) => {
      const user = createTestUser(`User ${name}`);
      await environment.storage.userStore.addGrant(getUserKeyById(user.aadObjectId), {
        toolId: `site/${name}`,
        server: "site",
        tool: name,
      });
      model.script = createToolCallScript(name);
      const chat = createChat({ user });
      expect(getCardText((await chat.sendAndWaitForReply("/tools")).card)).toContain(wording.tools.grants);
      expect(getButtonTitles(await chat.sendAndWaitForReply("Go"))).toEqual([APPROVE, DECLINE]);
    },
  );

  it("keeps a tool's image for the step after it", async () => {
    model.script = ({ toolResults: { length }, findToolName }) =>
      length < 2 ? { calls: [{ name: findToolName(length ? "set_lock" : "chart") }] } : "Done.";
    const chat = createChat();
    await click(chat, await chat.sendAndWaitForReply("Chart it"));
    expect(getLastPrompt(environment)).toContain("Done.");
    expect(JSON.stringify(model.requests.findLast(({ json }) => json.tools?.length).json)).toContain("iVBORw0KGgo=");
  });
});

describe("editing the message", () => {
  it("withdraws its card", async () => {
    const chat = createChat();
    const { id } = await chat.sendMessage("Order 100");
    await chat.waitUntilIdle();
    // A client can still show the card as it was before the edit.
    const staleMessage = { id: chat.messages[0].id, card: chat.messages[0].card };
    await chat.editMessage(id, "Order 10");
    const response = await chat.clickButton(staleMessage, APPROVE);
    expect(JSON.stringify(response)).toContain(wording.click.withdrawn);
    expect(await chat.loadTurns()).toHaveLength(1);
  });

  it("while the model is generating the call leaves no card that runs it", async () => {
    const barrier = createBarrier();
    const script = model.script;
    model.script = (request) => barrier.wait().then(() => script(request));
    const chat = createChat();
    const response = chat.sendMessage("Order 100");
    await barrier.reached;
    await chat.editMessage((await chat.loadTurns())[0].address.activityId, "Order 10");
    barrier.release();
    await response;
    await chat.waitUntilIdle();
    await expect.poll(() => chat.messages.filter(({ card }) => card).flatMap(getButtonTitles)).toEqual([]);
    expect(server.runs).toEqual([]);
  });

  it("stops an approved write that is still queued", async () => {
    const chat = createChat();
    const { id } = await chat.sendMessage("Order 100");
    await chat.waitUntilIdle();
    const barrier = createBarrier();
    model.script = () => barrier.wait().then(() => "Fine.");
    const response = chat.sendMessage("Think");
    await barrier.reached;
    await chat.clickButton(chat.messages[0], APPROVE);
    await chat.editMessage(id, "Order 10");
    barrier.release();
    await response;
    await chat.waitUntilIdle();
    expect(chat.texts.at(-1)).toBe(wording.notes.messageChanged);
    expect(server.runs).toEqual([]);
  });
});

describe("a write", () => {
  it("runs for every call on an approved card, in order", async () => {
    const states = ["unlocked", "locked", "unlocked"];
    model.script = ({ toolResults, findToolName }) =>
      toolResults.length
        ? "Done."
        : { calls: states.map((state) => ({ name: findToolName("set_lock"), arguments: { state } })) };
    const chat = createChat();
    await click(chat, await chat.sendAndWaitForReply("Cycle the lock"));
    expect(getLockStates()).toEqual(states);
  });

  it.each([APPROVE, ALWAYS_ALLOW])("is repeated in a later step only with a new card, after %s", async (title) => {
    model.script = createLockScript("unlocked", "locked", "unlocked");
    const chat = createChat({ user: createTestUser(`User ${title}`) });
    let card = await click(chat, await chat.sendAndWaitForReply("Cycle the lock"), title);
    if (title === APPROVE) card = await click(chat, card);
    expect(getLockStates()).toEqual(["unlocked", "locked"]);
    expect((await click(chat, card)).text).toBe("Done.");
    expect(getLockStates()).toEqual(["unlocked", "locked", "unlocked"]);
  });

  it.each([
    [429, ["locked"]],
    [502, []],
  ])("that got status %i and is called again runs as %j", async (status, expected) => {
    server.injectFault({ status, when: matchRpcMethod("tools/call") });
    model.script = createLockScript("locked", "locked");
    const chat = createChat();
    const reply = await click(chat, await chat.sendAndWaitForReply("Lock it"));
    if (reply.card) await click(chat, reply);
    expect(getLockStates()).toEqual(expected);
  });

  it.each([
    ["the output limit", () => ({ text: "Well", stopReason: "length" })],
    ["the content filter", () => ({ text: "Well", stopReason: "filtered" })],
    ["another card", ({ findToolName }) => ({ calls: [{ name: findToolName("wipe") }] })],
  ])("is reported and remembered when the turn ends in %s", async (_, createReply) => {
    model.script = (request) =>
      request.toolResults.length ? createReply(request) : createLockScript("locked")(request);
    const chat = createChat();
    await click(chat, await chat.sendAndWaitForReply("Lock it"));
    expect(chat.texts.join()).toContain(DID_RUN);
    model.script = () => "Nothing.";
    await chat.sendAndWaitForReply("Try again");
    expect(getLastPrompt(environment)).toMatch(/Set lock\*\* had already run|had already run for it: Set lock/);
  });
});
