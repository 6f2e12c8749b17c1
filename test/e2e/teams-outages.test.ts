import { describe, expect, it } from "vitest";
import { LIMITS } from "../../shared/domain/limits.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { waitUntil } from "../support/environment.ts";
import { setUpEnvironment } from "./fixtures.ts";

const COPILOT = { fields: { entities: [{ type: "ProductInfo", id: "COPILOT" }] } };

const environment = await setUpEnvironment({ settings: { FOLLOW_UPS: "off" } });
const { model, connector, createChat } = environment;

/** Advances the clock by `stepMs` before each check of `probe`. */
const advanceUntil = (description, probe, stepMs = 2 * SECOND) =>
  waitUntil(description, () => environment.advanceClock(stepMs).then(probe), 45 * SECOND);

const countDeferrals = () => environment.log.split("turn.delivery_deferred").length - 1;

describe("an answer", () => {
  it.each([
    ["every request", () => true],
    ["edits", ({ method }) => method === "PUT"],
  ])("arrives after Teams has responded with 500 to %s for more than three attempts", async (_name, isAffected) => {
    connector.conversations.rules.streaming = "nowhere";
    model.script = () => "Stored.";
    let isDown = true;
    connector.injectFault({ status: 500, times: Infinity, when: (request) => isDown && isAffected(request) });
    const chat = createChat();
    const response = chat.sendMessage("Hello");
    await advanceUntil("the deferrals", () => countDeferrals() > LIMITS.attempts);
    isDown = false;
    await advanceUntil("the answer", () => chat.texts.includes("Stored."));
    await response;
    expect([chat.texts, model.calls.length]).toEqual([["Stored."], 1]);
  });

  it("that Teams never accepts leaves a notice and no placeholder", async () => {
    connector.conversations.rules.streaming = "nowhere";
    connector.injectFault({ status: 400, times: Infinity, when: ({ method }) => method === "PUT" });
    const chat = createChat();
    await chat.sendMessage("Hello");
    const notice = wording.failed.undelivered((await chat.loadTurns())[0].traceId);
    await advanceUntil("the notice", () => chat.texts.includes(notice));
    expect(chat.texts).toEqual([notice]);
  });
});

it("an operator's erasure of a running turn deletes its placeholder", async () => {
  connector.conversations.rules.streaming = "nowhere";
  const reply = Promise.withResolvers();
  model.script = () => reply.promise;
  const chat = createChat();
  const response = chat.sendMessage("Hello");
  await waitUntil("the saved placeholder", async () => (await chat.loadTurns())[0]?.reply);
  await environment.requestRoute(`/api/operator/erase?conversation=${encodeURIComponent(chat.id)}`, "POST");
  expect(chat.messages).toEqual([]);
  reply.resolve("Too late.");
  await response;
  expect(chat.messages).toEqual([]);
});

it.each([429, 503])("a refusal that gets %d survives its instance", async (status) => {
  let isDown = true;
  connector.injectFault({ status, headers: { "retry-after": "30" }, times: Infinity, when: () => isDown });
  const chat = createChat();
  await chat.sendMessage("x".repeat(LIMITS.messageCharacters + 1));
  await environment.restartInstances();
  isDown = false;
  await environment.advanceClock(MINUTE);
  await chat.waitForMessage(wording.refused.tooLong);
  expect(chat.texts).toEqual([wording.refused.tooLong]);
});

it("the mock refuses edits in Copilot, and the bot attempts none", async () => {
  const text = "Some words here.\n\n".repeat(3000).trim();
  model.script = () => text;
  const chat = createChat();
  const { id } = await chat.sendAndWaitForReply("Explain", COPILOT);
  expect(chat.texts.join("")).toBe(text);
  expect(connector.requests.filter(({ method }) => method !== "POST")).toEqual([]);
  expect(() => connector.conversations.updateActivity(chat.id, id, { type: "message", text: "x" })).toThrow("Copilot");
});
