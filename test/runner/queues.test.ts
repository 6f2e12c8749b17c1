import { AccountSASPermissions, QueueClient, QueueServiceClient } from "@azure/storage-queue";
import * as fc from "fast-check";
import { afterAll, afterEach, expect, it, vi } from "vitest";
import { createQueueClient } from "../../local/runner/queue-client.ts";
import { startQueueListener } from "../../local/runner/queue-listener.ts";
import { MINUTE } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { createStorageAccount } from "../support/storage-account.ts";
import { waitForAssertion } from "./process.ts";

const CONFIG = {
  maxPollingIntervalMs: 100,
  batchSize: 2,
  newBatchThreshold: 1,
  maxDequeueCount: 5,
  retryDelayMs: 0,
  visibilityTimeoutMs: 10 * MINUTE,
};
const EMPTY_JOB = btoa("{}");

const { connectionString, setClockOffset, close } = await createStorageAccount();
afterAll(close);
afterEach(() => vi.useRealTimers());

async function startListenerWithMessages(queueName, messageCount, invoke) {
  const queue = createQueueClient(connectionString, queueName);
  for (let index = 0; index < messageCount; index++) await queue.sendMessage(EMPTY_JOB);
  return startQueueListener({ name: queueName, trigger: { queueName }, invoke }, connectionString, CONFIG);
}

it("keeps a message invisible while its function runs, and then deletes it", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  using updateMessage = vi.spyOn(QueueClient.prototype, "updateMessage");
  const [started, finished] = [Promise.withResolvers(), Promise.withResolvers()];
  const invoke = vi.fn(() => {
    started.resolve();
    return finished.promise;
  });
  const listener = await startListenerWithMessages("renewed", 1, invoke);
  await started.promise;
  await setClockOffset(6 * MINUTE);
  await vi.advanceTimersByTimeAsync(6 * MINUTE);
  await updateMessage.mock.results[0].value;
  await setClockOffset(12 * MINUTE);

  const queue = new QueueClient(connectionString, "renewed");
  expect((await queue.receiveMessages()).receivedMessageItems).toEqual([]);
  finished.resolve();
  await listener.drain();
  expect(invoke).toHaveBeenCalledOnce();
  expect((await queue.getProperties()).approximateMessagesCount).toBe(0);
});

it("runs at most batchSize plus newBatchThreshold invocations concurrently", async () => {
  let [runningCount, maxRunningCount, finishedCount] = [0, 0, 0];
  const listener = await startListenerWithMessages("bounded", 8, async () => {
    maxRunningCount = Math.max(maxRunningCount, ++runningCount);
    await sleep(100);
    runningCount--;
    finishedCount++;
  });
  await waitForAssertion(() => expect(finishedCount).toBe(8));
  await listener.drain();
  expect(maxRunningCount).toBeOneOf([2, 3]);
});

it("receives any base64 text unchanged", async () => {
  const queue = createQueueClient(connectionString, "codec");
  const batches = fc.array(fc.base64String({ minLength: 4 }), { maxLength: 4 });
  const property = fc.property(batches, async (texts) => {
    for (const text of texts) await queue.sendMessage(text);
    const batch = await queue.receiveMessages(32, MINUTE);
    expect(batch.map(({ messageText }) => messageText).sort()).toEqual(texts.toSorted());
    await Promise.all(batch.map(queue.deleteMessage));
  });
  // The examples are base64 that an XML parser could convert to numbers and booleans.
  await fc.assert(property, { seed: 1, numRuns: 10, examples: [[["0012", "1e10", "true"]]] });
});

it("ignores an update or a deletion of a message that no longer exists", async () => {
  const queue = createQueueClient(connectionString, "deleted");
  await queue.sendMessage(EMPTY_JOB);
  const [message] = await queue.receiveMessages(1, MINUTE);
  await queue.deleteMessage(message);
  await expect(queue.deleteMessage(message)).resolves.toBeUndefined();
  await expect(queue.setVisibilityTimeout(message, 0)).resolves.toBeUndefined();
});

it("authenticates with a shared access signature, and reports a wrong key", async () => {
  const service = QueueServiceClient.fromConnectionString(connectionString);
  const expiry = new Date(Date.now() + 60 * MINUTE);
  const [, signature] = service.generateAccountSasUrl(expiry, AccountSASPermissions.parse("rwdlacup")).split("?");
  const sasConnectionString = connectionString.replace(/AccountKey=[^;]+/, () => `SharedAccessSignature=${signature}`);
  const queue = createQueueClient(sasConnectionString, "signed");
  await queue.sendMessage(EMPTY_JOB);
  expect(await queue.receiveMessages(1, MINUTE)).toMatchObject([{ messageText: EMPTY_JOB, dequeueCount: 1 }]);

  const unauthorized = createQueueClient(connectionString.replace(/AccountKey=..../, "AccountKey=AAAA"), "signed");
  await expect(unauthorized.receiveMessages(1, MINUTE)).rejects.toThrow('queue "signed" returned 403');
});
