// Isolated storage accounts on the Azurite process that a test run shares.
import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import { type Azurite, startAzurite } from "../../local/azurite.ts";
import { sendRequest } from "../../shared/lib/http.ts";
import { MINUTE } from "../../shared/lib/time.ts";

export interface StorageAccount {
  connectionString: string;
  /** Sets how far the clock of this account's queues is ahead, so that delayed messages become visible early. */
  setClockOffset(offsetMs: number): Promise<void>;
  close(): Promise<void>;
}

export function startMultiAccountAzurite(): Promise<Azurite> {
  return startAzurite({ nodeArguments: [`--require=${resolve("test/support/azurite-accounts.cjs")}`] });
}

/** Outside vitest, as in a benchmark, there is no shared Azurite, so this starts one. */
async function connectToAzurite(): Promise<Azurite> {
  const url = process.env.SHARED_AZURITE_URL;
  if (!url) return startMultiAccountAzurite();
  const { ok, bytes } = await sendRequest(url, { timeoutMs: MINUTE });
  if (!ok) throw new Error(bytes.toString());
  return { connectionString: bytes.toString(), close: async () => {} };
}

/** Returns an empty account with a random name. */
export async function createStorageAccount(): Promise<StorageAccount> {
  const azurite = await connectToAzurite();
  const accountName = `test${randomBytes(8).toString("hex")}`;
  const connectionString = azurite.connectionString.replaceAll("devstoreaccount1", accountName);
  const [, queueEndpoint = ""] = /QueueEndpoint=([^;]+)/i.exec(connectionString) ?? [];
  return {
    connectionString,
    async setClockOffset(offsetMs) {
      await sendRequest(queueEndpoint, { headers: { "x-clock-offset-ms": String(offsetMs) } });
    },
    close: azurite.close,
  };
}
