// The operator's routes and the purge, with 100,000 turns that the storage adapter has written to Azurite.
import assert from "node:assert/strict";
import { startAzurite } from "../../local/azurite.ts";
import { getUserKey } from "../../shared/domain/keys.ts";
import { createOperator } from "../../shared/operator/index.ts";
import { createStorage } from "../../shared/storage/index.ts";
import { createRating, createSampleTurn } from "../operator/sample-usage.ts";
import { createHead, getConversationKey, TENANT_ID } from "../storage/samples.ts";
import { formatCount, IS_SMOKE_RUN, type Measurements, measureDuration, measureMedians } from "./measure.ts";

const CONVERSATION_COUNT = IS_SMOKE_RUN ? 20 : 1250;
const TURNS_PER_CONVERSATION = 80;
const TURN_COUNT = CONVERSATION_COUNT * TURNS_PER_CONVERSATION;
const EXPIRED_ROWS_PER_CONVERSATION = 2;
const EXPIRED_ROW_COUNT = CONVERSATION_COUNT * EXPIRED_ROWS_PER_CONVERSATION;
const INSTANCE_COUNT = 8;

type Storage = ReturnType<typeof createStorage>;

async function seedConversation(storage: Storage, conversationIndex: number): Promise<void> {
  const key = getConversationKey(`a:${conversationIndex}`);
  const user = { id: `29:${conversationIndex}`, name: `User ${conversationIndex}` };
  const turns = Array.from({ length: TURNS_PER_CONVERSATION }, (_, index) =>
    createSampleTurn(index * CONVERSATION_COUNT + conversationIndex, TURN_COUNT, index + 1, { user }),
  );
  const expiredRecords = turns
    .slice(0, EXPIRED_ROWS_PER_CONVERSATION)
    .map(({ seq }) => ({ kind: "deduplication", id: `${seq}`, expiresAt: 0 }));
  await storage.store.commit(key, undefined, { head: createHead(turns.length), insert: [...turns, ...expiredRecords] });
  await storage.userStore.addConversation(getUserKey(user), key);
  const reaction = conversationIndex % 4 ? "like" : "dislike";
  await storage.usageStore.saveRating(
    createRating(key, turns[conversationIndex % turns.length], reaction, "A comment"),
  );
}

/** Each instance writes its own usage rows, which the operator's page sums. */
const seedUsage = (storage: Storage, instanceIndex: number): Promise<unknown> =>
  Promise.all(
    Array.from({ length: TURN_COUNT / INSTANCE_COUNT }, (_, index) =>
      storage.usageStore.recordTurn(createSampleTurn(index * INSTANCE_COUNT + instanceIndex, TURN_COUNT, 1)),
    ),
  );

export async function runBenchmark(): Promise<Measurements> {
  // The audit log would be interleaved with the table on stdout.
  console.info = () => {};
  const azurite = await startAzurite();
  const connectStorage = () => createStorage({ AzureWebJobsStorage: azurite.connectionString }, {});
  const storage = connectStorage();
  const operator = createOperator({ BOT_TENANT_ID: TENANT_ID }, storage);

  async function measureRoute(method: string, path: string, query: string, expected: RegExp): Promise<number> {
    const { durationMs, value } = await measureDuration(() =>
      operator.handleRequest({ method, path, query: new URLSearchParams(query) }),
    );
    assert.match(value.body, expected);
    return durationMs;
  }

  async function measurePurge(): Promise<number> {
    const { durationMs, value } = await measureDuration(() =>
      storage.adminStore.purge({ deadline: Number.POSITIVE_INFINITY }),
    );
    assert.deepEqual(value, { deletedCount: EXPIRED_ROW_COUNT, complete: true });
    return durationMs;
  }

  try {
    for (let index = 0; index < CONVERSATION_COUNT; index++) await seedConversation(storage, index);
    for (let index = 0; index < INSTANCE_COUNT; index++) await seedUsage(connectStorage(), index);
    const [turns, conversations, rows] = [TURN_COUNT, CONVERSATION_COUNT, EXPIRED_ROW_COUNT].map(formatCount);
    const measurePage = () => measureRoute("GET", "", "", new RegExp(`${turns}.*(<article>.*?</article>){20}`, "s"));
    return {
      [`page with ${turns} turns, first request, ms`]: await measurePage(),
      ...(await measureMedians(async () => ({ [`page with ${turns} turns, ms`]: await measurePage() }), {
        runCount: 5,
        warmUpCount: 0,
      })),
      [`CSV of ${conversations} ratings, ms`]: await measureRoute("GET", "ratings.csv", "", /A comment/),
      "export of a conversation of 80 turns, ms": await measureRoute(
        "GET",
        "export",
        "conversation=a:1",
        /Question 80/,
      ),
      "erasure of a user with 80 turns, ms": await measureRoute("POST", "erase", "person=29:1", /"turns": 80/),
      [`purge of ${rows} rows in ${conversations} conversations, ms`]: await measurePurge(),
    };
  } finally {
    await azurite.close();
  }
}
