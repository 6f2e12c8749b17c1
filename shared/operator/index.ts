import type { AdminStore } from "../conversation/admin-store.ts";
import { eraseTurns } from "../conversation/erasure.ts";
import type { Store } from "../conversation/store.ts";
import { log } from "../lib/log.ts";
import { DAY, MINUTE } from "../lib/time.ts";
import type { Settings } from "../settings.ts";
import type { ReplyDiscarder } from "./data-subjects.ts";
import type { OperatorRequest, OperatorResponse } from "./types.ts";

export interface Operator {
  /** The Functions host has already verified the function key. */
  handleRequest(request: OperatorRequest): Promise<OperatorResponse>;
  /** Deletes expired records, and erases turns older than `RETENTION_DAYS`. */
  purge(): Promise<void>;
}

/** Below the function timeout in host.json. The next run resumes where this one stops. */
const PURGE_TIMEOUT_MS = 20 * MINUTE;

export function createOperator(
  { BOT_TENANT_ID, RETENTION_DAYS }: Pick<Settings, "BOT_TENANT_ID" | "RETENTION_DAYS">,
  { adminStore, store }: { adminStore: AdminStore; store: Store },
  replyService?: ReplyDiscarder,
): Operator {
  return {
    async handleRequest(request) {
      const { createRoutes, routeRequest } = await import("./routes.ts");
      return routeRequest(createRoutes(adminStore, store, BOT_TENANT_ID, replyService), request);
    },
    async purge() {
      const startedAt = Date.now();
      const eraseExpired = (key: string, seqs: ReadonlySet<number>): Promise<void> => eraseTurns(store, key, seqs);
      const retention = RETENTION_DAYS ? { before: startedAt - RETENTION_DAYS * DAY, eraseExpired } : undefined;
      const { deletedCount, complete } = await adminStore.purge({ deadline: startedAt + PURGE_TIMEOUT_MS, retention });
      const fields = { removed: deletedCount, ms: Date.now() - startedAt };
      if (complete) log.info("purge.done", fields);
      else log.warn("purge.paused", fields);
    },
  };
}
