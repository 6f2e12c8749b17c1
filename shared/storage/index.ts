import type { AdminStore } from "../conversation/admin-store.ts";
import type { FileStore, Queues, ReportBacklog, Store, UsageStore, UserStore } from "../conversation/store.ts";
import type { Credentials } from "../domain/credentials.ts";
import type { Settings } from "../settings.ts";
import { createAccount, type StorageSettings } from "./account.ts";
import { createConversationStore } from "./conversations.ts";
import { deleteTurns } from "./delete-turns.ts";
import { addExpiryEntries, createPartsEntry, withExpiryIndex } from "./expiry-index.ts";
import { createFileStore } from "./files.ts";
import { createHeldReportStore } from "./held-reports.ts";
import { QUEUES, TABLES } from "./names.ts";
import { purgeExpired } from "./purge.ts";
import { createQueue } from "./queues.ts";
import { createRatingStore } from "./ratings.ts";
import { createReportStore } from "./reports.ts";
import { serializeRating, serializeRecord } from "./row-mappers.ts";
import { createTable } from "./table.ts";
import { createTotalsStore } from "./totals.ts";
import { createUserStore } from "./users.ts";

export interface Storage {
  /** Starts loading the table and queue SDKs, which the first call would otherwise wait for. Idempotent. */
  preload(): void;
  store: Store;
  queues: Queues;
  userStore: UserStore;
  usageStore: UsageStore;
  fileStore: FileStore;
  reportBacklog: ReportBacklog;
  adminStore: AdminStore;
}

/** Makes no request and loads no SDK. Throws if the connection string is incomplete. */
export function createStorage(
  settings: StorageSettings & Pick<Settings, "AGENT365_ENDPOINT">,
  credentials: Pick<Credentials, "getAppToken">,
): Storage {
  const account = createAccount(settings, credentials);
  const ledgerTable = createTable(account, TABLES.ledger);
  const userTable = createTable(account, TABLES.users);
  const conversationTable = withExpiryIndex(
    createTable(account, TABLES.conversations, (key) => addExpiryEntries(ledgerTable, [createPartsEntry(key)])),
    ledgerTable,
  );
  const recoveryQueue = createQueue(account, QUEUES.recovery);
  const conversations = createConversationStore(conversationTable);
  const users = createUserStore(userTable);
  const fileStore = createFileStore(account);
  const totals = createTotalsStore(ledgerTable);
  const ratings = createRatingStore({ conversationTable, ledgerTable, store: conversations, totals });
  const reports = createReportStore(
    ledgerTable,
    createQueue(account, QUEUES.threatProtection),
    createHeldReportStore(conversationTable),
  );
  return {
    preload() {
      conversationTable.preload();
      recoveryQueue.preload();
    },
    store: {
      ...conversations,
      deleteTurns: (...args) => deleteTurns({ conversationTable, files: fileStore, ratings }, ...args),
      deleteUserRatings: ratings.deleteUserRatings,
      updateHeldTurns: reports.updateHeldTurns,
    },
    queues: {
      enqueueRecovery: recoveryQueue.enqueue,
      enqueueNotice: recoveryQueue.enqueue,
      enqueueThreatReport: settings.AGENT365_ENDPOINT ? reports.enqueueThreatReport : async () => {},
      holdThreatReports: settings.AGENT365_ENDPOINT ? reports.holdThreatReports : async () => {},
    },
    userStore: users,
    usageStore: {
      recordTurn: totals.recordTurn,
      recordUsage: (usage) => totals.addToDay(Date.now(), { usage }),
      saveRating: ratings.saveRating,
      getRating: ratings.getRating,
    },
    fileStore,
    reportBacklog: reports,
    adminStore: {
      ...users,
      ...ratings,
      ...reports,
      listRecords: conversations.listRecords,
      listDependentRefs: conversations.listDependentRefs,
      getUsage: totals.getUsage,
      getFile: fileStore.get,
      getUserState: users.getState,
      serializeRecord,
      serializeRating,
      purge: (options) =>
        purgeExpired({ conversationTable, ledgerTable, userTable, store: conversations, ratings }, options),
    },
  };
}
