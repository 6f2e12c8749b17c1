import { TableClient, TableServiceClient } from "@azure/data-tables";
import { afterAll, beforeEach, expect } from "vitest";
import { createStorage } from "../../shared/storage/index.ts";
import { createStorageAccount } from "../support/storage-account.ts";
import { createConversationKey, createHead, createTurn } from "./samples.ts";
import { startStrictProxy } from "./strict-proxy.ts";

const CLIENT_OPTIONS = { allowInsecureConnection: true };

export const createErrorMatcher = (code, message = /./) => ({ code, message: expect.stringMatching(message) });

const createTableClient = (connectionString, name) =>
  TableClient.fromConnectionString(connectionString, name, CLIENT_OPTIONS);

/** Writes `tables`, an object of entity arrays by table name, without the storage adapter. */
export async function importTables(connectionString, tables) {
  for (const [name, entities] of Object.entries(tables)) {
    const client = createTableClient(connectionString, name);
    await client.createTable();
    // Outside a transaction, Azurite can corrupt multibyte characters.
    for (const entity of entities) await client.submitTransaction([["create", entity]]);
  }
}

/** Starts an Azurite account behind the strict proxy, for one test file. Each test starts with no tables. */
export async function startStorageFixture() {
  const { connectionString, close } = await createStorageAccount();
  const proxy = await startStrictProxy(connectionString);
  /** Creates the storage adapter of another app instance. */
  const createInstance = (settings = {}) =>
    createStorage({ AzureWebJobsStorage: proxy.connectionString, ...settings }, {});
  beforeEach(async () => {
    proxy.fault = undefined;
    proxy.requests.length = 0;
    const service = TableServiceClient.fromConnectionString(connectionString, CLIENT_OPTIONS);
    for await (const { name } of service.listTables()) await service.deleteTable(name);
  });
  afterAll(async () => {
    proxy.close();
    await close();
  });
  return {
    proxy,
    /** Bypasses the proxy, as do `createTableClient` and `listEntities`. */
    directConnectionString: connectionString,
    createTableClient: (name) => createTableClient(connectionString, name),
    createInstance,
    /** Commits `put` to a new conversation. Returns a new instance's adapter, with the conversation's key and ETag. */
    async createConversation(put = [createTurn(1)]) {
      const storage = createInstance();
      const key = createConversationKey();
      return { ...storage, key, etag: await storage.store.commit(key, undefined, { head: createHead(1), put }) };
    },
    async listEntities(name) {
      const client = createTableClient(connectionString, name);
      await client.createTable();
      return Array.fromAsync(client.listEntities());
    },
  };
}
