// Read-modify-write updates of rows that many instances change: a user's counters and a day's totals.
import { randomUUID } from "node:crypto";
import type * as z from "zod";
import { StoreError } from "../conversation/store.ts";
import { createCache } from "../lib/cache.ts";
import { type RetryOptions, retry } from "../lib/retry.ts";
import { createSharedRowSchema } from "./row-schemas.ts";
import type { Table } from "./table.ts";

type Updater<Value> = (value: Value) => Value;

export interface SharedRows<Value> {
  /** Always reads from storage. */
  read(partitionKey: string, rowKey: string): Promise<Value>;
  /** `updater` can run more than once and must not mutate its argument. Resolves to the stored value. */
  update(partitionKey: string, rowKey: string, updater: Updater<Value>): Promise<Value>;
}

/** Retries an update whose ETag did not match. */
export const CONFLICT_RETRY_OPTIONS: RetryOptions = {
  isRetryable: (error) => error instanceof StoreError && error.code === "conflict",
  initialDelayMs: 10,
  maxDelayMs: 500,
  maxAttempts: 10,
};

const MAX_WRITE_IDS = 8;
const MAX_CACHED_ROWS = 1000;

/**
 * An update starts from the cached version of its row, without a read. Updates that arrive during a write are batched
 * into the next one.
 */
export function createSharedRows<Value>(
  table: Table,
  schema: z.ZodType<Value>,
  initialValue: Value,
): SharedRows<Value> {
  type Version = { value: Value; stamps: string[]; etag?: string };
  const rowSchema = createSharedRowSchema(schema);
  const versions = createCache<string, Version>({ max: MAX_CACHED_ROWS });
  const batches = new Map<string, { updaters: Updater<Value>[]; isStarted: boolean; result: Promise<Value> }>();

  async function readVersion(partitionKey: string, rowKey: string): Promise<Version> {
    const row = await table.get(partitionKey, rowKey, rowSchema);
    const version = row ? { ...row.value, etag: row.etag } : { value: initialValue, stamps: [] };
    versions.set(`${partitionKey}/${rowKey}`, version);
    return version;
  }

  function applyUpdaters(partitionKey: string, rowKey: string, updaters: readonly Updater<Value>[]): Promise<Value> {
    const cacheKey = `${partitionKey}/${rowKey}`;
    const writeId = randomUUID().slice(0, 8);
    return retry(async (attemptNumber) => {
      const cachedVersion = attemptNumber === 1 ? versions.get(cacheKey) : undefined;
      const { value: previousValue, stamps, etag } = cachedVersion ?? (await readVersion(partitionKey, rowKey));
      // An earlier attempt was applied, and its response was lost.
      if (stamps.includes(writeId)) return previousValue;
      const value = updaters.reduce((current, updater) => updater(current), previousValue);
      const row = { value, stamps: [writeId, ...stamps].slice(0, MAX_WRITE_IDS) };
      const result = await table.write(partitionKey, [{ rowKey, value: row, etag, isInsert: !etag }]);
      if (!result.ok) throw new StoreError("conflict", `row ${rowKey} changed during every attempt to update it`);
      versions.set(cacheKey, { ...row, etag: result.etag });
      return value;
    }, CONFLICT_RETRY_OPTIONS);
  }

  return {
    read: async (partitionKey, rowKey) => (await readVersion(partitionKey, rowKey)).value,
    update(partitionKey, rowKey, updater) {
      const batchKey = `${partitionKey}/${rowKey}`;
      const previousBatch = batches.get(batchKey);
      if (previousBatch && !previousBatch.isStarted) {
        previousBatch.updaters.push(updater);
        return previousBatch.result;
      }
      const writeBatch = async (): Promise<Value> => {
        batch.isStarted = true;
        try {
          return await applyUpdaters(partitionKey, rowKey, batch.updaters);
        } finally {
          if (batches.get(batchKey) === batch) batches.delete(batchKey);
        }
      };
      const result = Promise.resolve(previousBatch?.result).then(writeBatch, writeBatch);
      const batch = { updaters: [updater], isStarted: false, result };
      batches.set(batchKey, batch);
      return result;
    },
  };
}
