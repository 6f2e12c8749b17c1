// Reads and writes of raw table entities, through `@azure/data-tables`.
import type { TableClient, TableEntity, TransactionAction } from "@azure/data-tables";
import { SECOND } from "../lib/time.ts";
import type { Account } from "./account.ts";
import type { Properties } from "./codec.ts";
import { createResource, ResponseError } from "./resource.ts";

export interface Entity extends Properties {
  partitionKey: string;
  rowKey: string;
  etag: string;
}

/** `etag` is that of the first action's entity. `failedIndex` is the action whose precondition failed. */
export type WriteResult = { ok: true; etag: string } | { ok: false; failedIndex: number };

/** Row keys from `from` inclusive to `below` exclusive. */
export interface RangeQuery {
  from: string;
  below: string;
  limit?: number;
}

export interface ScanQuery {
  /** An OData filter. */
  filter: string;
  /** The properties to return besides the keys. Defaults to all. */
  select?: string[];
  continuationToken?: string;
}

/** A page can be short or empty and still have a `continuationToken`. */
export interface Page {
  entities: Entity[];
  continuationToken: string | undefined;
}

export interface EntityClient {
  preload(): void;
  get(partitionKey: string, rowKey: string, select?: string[]): Promise<Entity | undefined>;
  queryRange(partitionKey: string, query: RangeQuery): Promise<Entity[]>;
  /** For work outside turns. A page has a longer timeout than one of `queryRange`. */
  scan(query: ScanQuery): AsyncIterable<Page>;
  /** Applies `actions` atomically. An update or upsert must have the mode `Replace`. A delete is unconditional. */
  write(actions: TransactionAction[]): Promise<WriteResult>;
  /** Returns false if the entity is missing or no longer has its `etag`. */
  deleteIfUnchanged(entity: Entity): Promise<boolean>;
}

const MAX_PAGE_SIZE = 1000;
const SCAN_TIMEOUT_MS = 35 * SECOND;
const NON_ASCII = /[\u0080-\uffff]/;

/** Formats `text` as an OData string literal. */
export const quoteString = (text: string): string => `'${text.replaceAll("'", "''")}'`;

const isAscii = (entity: TableEntity): boolean =>
  Object.values(entity).every((value) => typeof value !== "string" || !NON_ASCII.test(value));

async function submitAction(client: TableClient, action: TransactionAction): Promise<{ etag?: string }> {
  switch (action[0]) {
    case "create":
      return client.createEntity(action[1]);
    case "update":
      return client.updateEntity(action[1], "Replace", action[3]);
    case "upsert":
      return client.upsertEntity(action[1], "Replace");
    case "delete":
      await client.deleteEntity(action[1].partitionKey, action[1].rowKey);
      return {};
  }
}

/** A failed transaction also has status 202, and the SDK rejects only if it finds a JSON error in the body. */
async function submitTransaction(client: TableClient, actions: TransactionAction[]): Promise<{ etag?: string }> {
  const [first] = (await client.submitTransaction(actions)).subResponses;
  if (first && first.status < 300) return first;
  throw new ResponseError("the transaction failed without a JSON error", first?.status ?? 502);
}

export function createEntityClient(account: Account, tableName: string): EntityClient {
  const { preload, execute } = createResource<TableClient>({
    service: "table",
    name: tableName,
    loadClient: async () => (await import("./sdk-table.ts")).createTableClient(account, tableName),
    create: (client) => client.createTable(),
  });

  /** Uses a new iterator for each page, because one that has rejected cannot be retried. */
  function readPage(query: ScanQuery, options: { maxPageSize?: number; timeout?: number }): Promise<Page> {
    const { filter, select, continuationToken } = query;
    const { maxPageSize, timeout } = options;
    const queryOptions = { filter, select: select && ["PartitionKey", "RowKey", ...select] };
    return execute(async (client) => {
      const results = client.listEntities({ queryOptions, requestOptions: { timeout } });
      const { value } = await results.byPage({ maxPageSize, continuationToken }).next();
      return { entities: [...value], continuationToken: value.continuationToken };
    });
  }

  return {
    preload,
    get: (partitionKey, rowKey, select) =>
      execute(
        (client) => client.getEntity<Entity>(partitionKey, rowKey, { queryOptions: { select } }),
        () => undefined,
      ),
    async queryRange(partitionKey, { from, below, limit = Number.POSITIVE_INFINITY }) {
      const rowFilter = `RowKey ge ${quoteString(from)} and RowKey lt ${quoteString(below)}`;
      const filter = `PartitionKey eq ${quoteString(partitionKey)} and ${rowFilter}`;
      const entities: Entity[] = [];
      let continuationToken: string | undefined;
      do {
        const maxPageSize = Math.min(MAX_PAGE_SIZE, limit - entities.length);
        const page = await readPage({ filter, continuationToken }, { maxPageSize });
        entities.push(...page.entities);
        continuationToken = page.continuationToken;
      } while (continuationToken && entities.length < limit);
      return entities;
    },
    async *scan(query) {
      let { continuationToken } = query;
      do {
        const page = await readPage({ ...query, continuationToken }, { timeout: SCAN_TIMEOUT_MS });
        yield page;
        continuationToken = page.continuationToken;
      } while (continuationToken);
    },
    write(actions) {
      const [first] = actions;
      // Outside a transaction, Azurite corrupts a multibyte character that is split between two TCP packets.
      const isSingle = first && actions.length === 1 && isAscii(first[1]);
      return execute<WriteResult, WriteResult>(
        async (client) => {
          const { etag = "" } = await (isSingle ? submitAction(client, first) : submitTransaction(client, actions));
          return { ok: true, etag };
        },
        // The message of a transaction's error starts with the index of the failed action.
        ({ message }) => ({ ok: false, failedIndex: Number(/^(\d+):/.exec(message)?.[1] ?? 0) }),
      );
    },
    deleteIfUnchanged: ({ partitionKey, rowKey, etag }) =>
      execute(
        (client) => client.deleteEntity(partitionKey, rowKey, { etag }).then(() => true),
        () => false,
      ),
  };
}
