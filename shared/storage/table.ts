// A table of versioned, validated values of any length.
import { randomUUID } from "node:crypto";
import type { TableEntity, TransactionAction } from "@azure/data-tables";
import type * as z from "zod";
import { StoreError } from "../conversation/store.ts";
import { mapConcurrently } from "../lib/concurrency.ts";
import type { Account } from "./account.ts";
import { assertFormatVersion, decodeValue, encodeValue, FORMAT_VERSION, type Properties } from "./codec.ts";
import { createEntityClient, type Entity, type EntityClient, type WriteResult } from "./entities.ts";
import { REQUEST_CONCURRENCY } from "./resource.ts";
import { createPrefixRange, getOwnerRowKey, PART_PREFIX } from "./row-keys.ts";

export interface RowWrite {
  rowKey: string;
  value: unknown;
  /** Properties stored beside the value, for scans to filter on. */
  columns?: Properties;
  /** The row must have this ETag. */
  etag?: string;
  /** The row must not exist. */
  isInsert?: boolean;
}

export type Write = RowWrite | { rowKey: string; isDelete: true };

export interface Table extends Pick<EntityClient, "preload" | "queryRange" | "scan"> {
  get<Value>(
    partitionKey: string,
    rowKey: string,
    schema: z.ZodType<Value>,
  ): Promise<{ value: Value; etag: string } | undefined>;
  /** Reads one entity without decoding its value. */
  getEntity: EntityClient["get"];
  /** Decodes the value of `entity`, after reading its parts if it has any. */
  readValue<Value>(entity: Entity, schema: z.ZodType<Value>): Promise<Value>;
  /** Applies `writes` atomically. */
  write(partitionKey: string, writes: readonly Write[]): Promise<WriteResult>;
  /** Deletes the rows in order, in batches. Ignores missing rows. */
  deleteRows(partitionKey: string, rowKeys: readonly string[]): Promise<void>;
  /** Deletes the entities that still have their ETag, and returns their number. */
  deleteUnchanged(entities: readonly Entity[]): Promise<number>;
  /** Whether `part` belongs to a value that its row no longer references. */
  isOrphanedPart(part: Pick<Entity, "partitionKey" | "rowKey">): Promise<boolean>;
  /** Deletes those of the parts `rowKeys` that are orphaned. No write that references them may be in progress. */
  deleteOrphanedParts(partitionKey: string, rowKeys: readonly string[]): Promise<void>;
}

const MAX_TRANSACTION_ROWS = 100;
/** The limit is 4 MiB. The remainder is for the multipart headers, the keys and the columns. */
const MAX_TRANSACTION_BYTES = 3_900_000;
/** In a request body, a UTF-16 code unit takes at most 3 bytes of UTF-8, or 2 if JSON escapes it. */
const MAX_BYTES_PER_CODE_UNIT = 3;

const estimateByteCount = (properties: Properties): number =>
  Object.values(properties).reduce<number>((sum, value) => sum + String(value).length * MAX_BYTES_PER_CODE_UNIT, 0);

const getPartRowKey = (prefix: string, index: number): string => prefix + String(index).padStart(3, "0");

function createEntity(partitionKey: string, rowKey: string, columns?: Properties, data?: Properties): TableEntity {
  return { partitionKey, rowKey, v: FORMAT_VERSION, ...columns, ...data };
}

function createAction(entity: TableEntity, { etag, isInsert }: RowWrite): TransactionAction {
  if (isInsert) return ["create", entity];
  return etag ? ["update", entity, "Replace", { etag }] : ["upsert", entity, "Replace"];
}

/** `beforeWritingParts` is awaited before a value is written as parts. */
export function createTable(
  account: Account,
  name: string,
  beforeWritingParts?: (partitionKey: string) => Promise<void>,
): Table {
  const client = createEntityClient(account, name);

  /** Writes `parts` under a new prefix and returns it. The row then switches to the new value in one write. */
  async function writeParts(partitionKey: string, { rowKey, columns }: RowWrite, parts: Properties[]): Promise<string> {
    await beforeWritingParts?.(partitionKey);
    const prefix = ["", rowKey, randomUUID(), ""].join(PART_PREFIX);
    await mapConcurrently(parts, REQUEST_CONCURRENCY, (part, index) => {
      const entity = createEntity(partitionKey, getPartRowKey(prefix, index), { seq: columns?.seq }, part);
      return client.write([["upsert", entity, "Replace"]]);
    });
    return prefix;
  }

  async function readValue<Value>(entity: Entity, schema: z.ZodType<Value>): Promise<Value> {
    assertFormatVersion(entity);
    const { partitionKey, rowKey, parts: prefix } = entity;
    const parts =
      typeof prefix === "string" ? await client.queryRange(partitionKey, createPrefixRange(prefix)) : [entity];
    return decodeValue(parts, schema, `${name}/${partitionKey}/${rowKey}`);
  }

  const table: Table = {
    preload: client.preload,
    queryRange: client.queryRange,
    scan: client.scan,
    getEntity: client.get,
    readValue,
    async get(partitionKey, rowKey, schema) {
      const entity = await client.get(partitionKey, rowKey);
      return entity && { value: await readValue(entity, schema), etag: entity.etag };
    },
    async write(partitionKey, writes) {
      if (writes.length > MAX_TRANSACTION_ROWS) {
        throw new StoreError("too-large", `a change has ${writes.length} rows; the limit is ${MAX_TRANSACTION_ROWS}`);
      }
      const actions: TransactionAction[] = [];
      const partRowKeys: string[] = [];
      let remainingBytes = MAX_TRANSACTION_BYTES;
      for (const write of writes) {
        const { rowKey } = write;
        if ("isDelete" in write) {
          actions.push(["delete", { partitionKey, rowKey }]);
          continue;
        }
        const parts = encodeValue(write.value);
        let data = parts.length === 1 ? parts[0] : undefined;
        if (!data || estimateByteCount(data) > remainingBytes) {
          const prefix = await writeParts(partitionKey, write, parts);
          partRowKeys.push(...parts.map((_, index) => getPartRowKey(prefix, index)));
          data = { parts: prefix };
        }
        remainingBytes -= estimateByteCount(data);
        actions.push(createAction(createEntity(partitionKey, rowKey, write.columns, data), write));
      }
      const result = await client.write(actions);
      // A write that lost to an erasure must not leave its content behind.
      if (!result.ok) await table.deleteOrphanedParts(partitionKey, partRowKeys);
      return result;
    },
    async deleteRows(partitionKey, rowKeys) {
      const actions = rowKeys.map((rowKey): TransactionAction => ["delete", { partitionKey, rowKey }]);
      while (actions.length) {
        const batch = actions.splice(0, MAX_TRANSACTION_ROWS);
        // One missing row fails the whole transaction.
        if ((await client.write(batch)).ok || batch.length === 1) continue;
        await mapConcurrently(batch, REQUEST_CONCURRENCY, (action) => client.write([action]));
      }
    },
    async deleteUnchanged(entities) {
      // One request each: the SDK drops the ETag of a delete inside a transaction.
      return (await mapConcurrently(entities, REQUEST_CONCURRENCY, client.deleteIfUnchanged)).filter(Boolean).length;
    },
    async isOrphanedPart({ partitionKey, rowKey }) {
      const owner = await client.get(partitionKey, getOwnerRowKey(rowKey));
      return typeof owner?.parts !== "string" || !rowKey.startsWith(owner.parts);
    },
    async deleteOrphanedParts(partitionKey, rowKeys) {
      const versions = Map.groupBy(rowKeys, (rowKey) => rowKey.slice(0, rowKey.lastIndexOf(PART_PREFIX) + 1));
      await mapConcurrently(versions, REQUEST_CONCURRENCY, async ([rowKey, parts]) => {
        if (await table.isOrphanedPart({ partitionKey, rowKey })) await table.deleteRows(partitionKey, parts);
      });
    },
  };
  return table;
}
