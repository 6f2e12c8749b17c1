import { TableClient } from "@azure/data-tables";
import { expect, it } from "vitest";
import { EMPTY_SUMMARY } from "../../shared/domain/transitions.ts";
import { getLastPrompt, setUpEnvironment } from "./fixtures.ts";

const environment = await setUpEnvironment({ settings: { FOLLOW_UPS: "off" } });
const { model, storage, createChat, requestRoute } = environment;
const table = TableClient.fromConnectionString(environment.connectionString, "conversations", {
  allowInsecureConnection: true,
});

/** Returns a chat whose first message was clarified, answered, rated, quoted, and then deleted as 0.1.0 stored that. */
async function createChatWithLegacyDeletion() {
  model.script = ({ question }) => {
    if (!question.includes("Plan legacy-secret")) return "About legacy-secret.";
    return {
      calls: [
        { name: "request_clarification", arguments: { question: "Which legacy-secret?", options: ["This", "That"] } },
      ],
    };
  };
  const chat = createChat();
  const { id } = await chat.sendMessage("Plan legacy-secret");
  const answer = await chat.waitForReply(() => chat.clickButton(chat.messages.at(-1), "This"));
  await chat.sendFeedback(answer.id, "like", { feedbackText: chat.id });
  await chat.sendMessage("Translate this", { quote: { id, text: "Plan legacy-secret" } });
  await chat.waitUntilIdle();
  const { head, etag, turns } = await storage.store.load(chat.conversationKey, 10);
  const trigger = { kind: "message", text: "", quotes: [], files: [] };
  await storage.store.commit(chat.conversationKey, etag, {
    head: { ...head, firstFilterableSeq: undefined },
    put: [
      { ...turns[0], trigger, revision: { at: Date.now(), isDeleted: true } },
      { ...EMPTY_SUMMARY, lastSeq: 2, text: "They discussed legacy-secret.", revision: 2 },
    ],
  });
  model.script = () => "Done.";
  return { chat, answer };
}

it("erases the answers and quotes before the conversation's next turn", async () => {
  const { chat } = await createChatWithLegacyDeletion();
  const callCount = model.calls.length;
  await chat.sendMessage("What did we discuss?");
  expect(chat.texts.at(-1)).toBe("Done.");
  expect(getLastPrompt(environment)).toContain("Translate this");
  expect(JSON.stringify(model.calls.slice(callCount))).not.toContain("legacy-secret");
  const queryOptions = { filter: `PartitionKey eq '${chat.conversationKey}'` };
  expect(JSON.stringify(await Array.fromAsync(table.listEntities({ queryOptions })))).not.toContain("legacy-secret");
  expect((await storage.store.load(chat.conversationKey, 0)).head.areLegacyDeletionsErased).toBe(true);
});

it("shows them in no rating and no export, and accepts no feedback on them", async () => {
  const { chat, answer } = await createChatWithLegacyDeletion();
  const { ratings } = (await requestRoute("/api/operator/ratings.json")).json();
  expect(ratings.find(({ comment }) => comment === chat.id)).toMatchObject({
    question: "(deleted by its sender)",
    answer: "",
  });
  expect((await chat.sendFeedback(answer.id, "dislike")).status).toBe(404);
  const exported = (await requestRoute(`/api/operator/export?conversation=${encodeURIComponent(chat.id)}`)).json();
  expect(JSON.stringify(exported)).toContain("Translate this");
  expect(JSON.stringify(exported)).not.toContain("legacy-secret");
});
