import { getUserKey, getUserKeyById } from "../../shared/domain/keys.ts";
import { createOperator } from "../../shared/operator/index.ts";
import { createHead, getConversationKey, TENANT_ID } from "../storage/samples.ts";
import { startStorageFixture } from "../storage/storage-fixture.ts";

export const GROUP_KEY = getConversationKey("19:group");

/** Extends the storage fixture with an operator on its storage. Call it once in a test file. */
export async function startOperatorFixture() {
  const fixture = await startStorageFixture();
  const { createInstance, listEntities } = fixture;

  function createTestOperator(settings = {}) {
    const storage = createInstance({ AGENT365_ENDPOINT: "https://example.com" });
    const operator = createOperator({ BOT_TENANT_ID: TENANT_ID, ...settings }, storage);
    async function requestRoute(target, method = "GET") {
      const [path, query] = target.split("?");
      const response = await operator.handleRequest({ method, path, query: new URLSearchParams(query) });
      return { ...response, json: response.headers["content-type"].includes("json") && JSON.parse(response.body) };
    }
    async function addTurns(key, turns, otherRecords = [], head = createHead(turns.length)) {
      for (const { user } of turns)
        await storage.userStore.addConversation(getUserKey(user), key, getUserKeyById(user.id));
      return storage.store.commit(key, undefined, { head, put: [...turns, ...otherRecords] });
    }
    const saveRating = (key, seq, user, comment, overrides = {}) =>
      storage.usageStore.saveRating({
        key,
        seq,
        userKey: getUserKey(user),
        reaction: "like",
        comment,
        at: Date.now(),
        ...overrides,
      });
    return { ...storage, purge: operator.purge, requestRoute, addTurns, saveRating };
  }

  const dumpTables = async () =>
    JSON.stringify(await Promise.all(["conversations", "people", "ledger"].map(listEntities)));

  return { ...fixture, createTestOperator, dumpTables };
}
