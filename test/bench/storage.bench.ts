// The CPU time of the storage adapter for each kind of call that a turn makes.
import assert from "node:assert/strict";
import { startAzurite } from "../../local/azurite.ts";
import { createStorage } from "../../shared/storage/index.ts";
import { createHead, createTurn } from "../storage/samples.ts";
import { IS_SMOKE_RUN, type Measurements, measureMedians } from "./measure.ts";

const CALLS_PER_RUN = IS_SMOKE_RUN ? 5 : 100;

export async function runBenchmark(): Promise<Measurements> {
  const { connectionString, close } = await startAzurite();
  try {
    const { store, queues } = createStorage({ AzureWebJobsStorage: connectionString }, {});
    const change = { head: createHead(2), put: [createTurn(1), createTurn(2)] };
    const operations = {
      "commit of 3 rows": (key: string) => store.commit(key, undefined, change),
      "load of 3 rows": async (key: string) => assert((await store.load(key, 40)).head),
      "queue message": (key: string) => queues.enqueueRecovery({ key }, 0),
    };
    return await measureMedians(async (runIndex) => {
      const measurements: Measurements = {};
      for (const [label, operation] of Object.entries(operations)) {
        const baseline = process.cpuUsage();
        for (let index = 0; index < CALLS_PER_RUN; index++) await operation(`key${runIndex}-${index}`);
        const { user, system } = process.cpuUsage(baseline);
        measurements[`${label}, CPU ms`] = (user + system) / 1000 / CALLS_PER_RUN;
      }
      return measurements;
    });
  } finally {
    await close();
  }
}
