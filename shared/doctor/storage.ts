import { randomUUID } from "node:crypto";
import { computeDigest } from "../lib/text.ts";
import type { Settings } from "../settings.ts";
import type { StorageAdapters } from "./adapters.ts";
import { type Finding, failCheck, passCheck, runCheck } from "./findings.ts";

/** The only lasting effect is a recovery message for a nonexistent conversation, which the app ignores. */
export function checkStorage(
  getStorage: () => StorageAdapters,
  settings: Pick<Settings, "AzureWebJobsStorage">,
): Promise<Finding[]> {
  const key = computeDigest("doctor", randomUUID());
  const formatFix = (service: string, role: string): string =>
    settings.AzureWebJobsStorage
      ? "Check AzureWebJobsStorage, and that the account allows shared keys and this network."
      : `Check AzureWebJobsStorage__${service}ServiceUri, and give the app's identity the ${role} role.`;

  return Promise.all([
    runCheck("Tables", formatFix("table", "Storage Table Data Contributor"), async () => {
      const { store, userStore } = getStorage();
      await Promise.all([store.load(key, 1), userStore.getState(key)]);
      // Replacing a nonexistent row requires write permission, and fails with `conflict` without writing.
      await store.commit(key, "*", { head: { kind: "head", nextSeq: 1, settledSeq: 0 } }).catch((error) => {
        if (error.code !== "conflict") throw error;
      });
      return passCheck("can be read and written");
    }),
    runCheck("Queues", formatFix("queue", "Storage Queue Data Contributor"), async () => {
      await getStorage().queues.enqueueRecovery({ key }, 0);
      return passCheck("enqueued a message");
    }),
    runCheck("Files", formatFix("blob", "Storage Blob Data Owner"), async () => {
      const { fileStore } = getStorage();
      await fileStore.put(key, 1, 0, Buffer.from(key));
      const bytes = await fileStore.get(key, 1, 0).finally(() => fileStore.remove(key, 1));
      return String(bytes) === key
        ? passCheck("wrote, read and deleted a blob")
        : failCheck("the blob that was read differs from the one that was written");
    }),
  ]);
}
