// Exports the stored data of one user or one conversation, in pages of bounded size.
// The keys are a public format: records are in storage format 1, and no domain object is spread into the result.
import type { AdminStore } from "../conversation/admin-store.ts";
import { eraseLegacyDeletionsByKey } from "../conversation/legacy-deletions.ts";
import type { Store } from "../conversation/store.ts";
import { getBlobIndex } from "../domain/file.ts";
import type { ConversationRecord } from "../domain/records.ts";
import { coversTurn } from "../domain/transitions.ts";
import type { Turn } from "../domain/turn.ts";
import {
  findScopes,
  listScopeHeldTurns,
  listScopeRatings,
  type PartitionScope,
  scanScopeTurns,
} from "./data-subjects.ts";
import type { DataSubject } from "./parameters.ts";

/** Further files are listed without content, to be fetched from `export/file`. */
const MAX_EMBEDDED_BYTES = 20_000_000;
/** The length of a page's records as JSON, after which it takes no further turn. */
const MAX_PAGE_CHARACTERS = 30_000_000;

/** The state of the page that is being filled. */
interface ExportPage {
  adminStore: AdminStore;
  store: Store;
  remainingCharacters: number;
  remainingBytes: number;
  /** `<conversation key>-<seq>`: the newest turn that did not fit. */
  cursor?: string;
}

function addRow(page: ExportPage, row: object): object {
  page.remainingCharacters -= JSON.stringify(row).length;
  return row;
}

const addRecord = (page: ExportPage, record: ConversationRecord): object =>
  addRow(page, page.adminStore.serializeRecord(record));

async function exportFiles(page: ExportPage, key: string, turns: readonly Turn[]): Promise<object[]> {
  const files: object[] = [];
  for (const { seq, result, editedFiles } of turns) {
    for (const [index, file] of (result?.files ?? editedFiles ?? []).entries()) {
      const { name, type, mediaType } = file;
      const blobIndex = getBlobIndex(file, index);
      const bytes = page.remainingBytes > 0 ? await page.adminStore.getFile(key, seq, blobIndex) : undefined;
      page.remainingBytes -= bytes?.length ?? 0;
      files.push({ id: `${key}-${seq}-${blobIndex}`, seq, name, type, mediaType, base64: bytes?.toString("base64") });
    }
  }
  return files;
}

/** With `lastSeq`, continues a conversation whose ratings and newer turns were on an earlier page. */
async function exportScope(page: ExportPage, scope: PartitionScope, lastSeq?: number): Promise<object | undefined> {
  const { adminStore, store } = page;
  const { key, userKeys } = scope;
  await eraseLegacyDeletionsByKey(store, key);
  const [summary, dependentRefs, ratings, heldTurns] = await Promise.all([
    store.get(key, { kind: "summary" }),
    adminStore.listDependentRefs(key),
    lastSeq ? [] : listScopeRatings(adminStore, scope),
    lastSeq ? [] : listScopeHeldTurns(adminStore, scope),
  ]);
  const refsBySeq = Map.groupBy(dependentRefs, ({ seq }) => seq);
  const turns: Turn[] = [];
  const turnRows: object[] = [];
  const working: object[] = [];
  for await (const turn of scanScopeTurns(store, scope, lastSeq)) {
    if (page.remainingCharacters <= 0) {
      page.cursor = `${key}-${turn.seq}`;
      break;
    }
    turns.push(turn);
    turnRows.push(addRecord(page, turn));
    for (const ref of refsBySeq.get(turn.seq) ?? []) {
      const record = await store.get(key, ref);
      if (record) working.push(addRecord(page, record));
    }
  }
  const hasSummary = summary?.text && (!userKeys.length || turns.some(({ seq }) => coversTurn(summary, seq)));
  if (!turns.length && !ratings.length && !heldTurns.length && !hasSummary) return undefined;
  return {
    key,
    id: turns[0]?.address.conversationId,
    summary: hasSummary ? addRecord(page, summary) : undefined,
    turns: turnRows.reverse(),
    ratings: ratings.map((rating) => addRow(page, adminStore.serializeRating(rating))),
    files: await exportFiles(page, key, turns.reverse()),
    working,
    heldForThreatReports: heldTurns.length ? heldTurns.map((turn) => addRecord(page, turn)) : undefined,
  };
}

/** `cursor` is that of the previous page. A page has one unless it is the last. */
export async function exportSubjectData(
  adminStore: AdminStore,
  store: Store,
  subject: DataSubject,
  cursor = "",
): Promise<object> {
  const { userKeys, scopes } = await findScopes(adminStore, subject);
  const [firstKey = "", lastSeq] = cursor.split("-");
  const page: ExportPage = {
    adminStore,
    store,
    remainingCharacters: MAX_PAGE_CHARACTERS,
    remainingBytes: MAX_EMBEDDED_BYTES,
  };
  const conversations: object[] = [];
  for (const scope of scopes.filter(({ key }) => key >= firstKey)) {
    const conversation = await exportScope(page, scope, scope.key === firstKey ? Number(lastSeq) : undefined);
    if (conversation) conversations.push(conversation);
    if (page.cursor) break;
  }
  const userStates = await Promise.all(userKeys.map(adminStore.getUserState));
  const userFields = subject.kind === "person" && {
    alwaysAllowed: userStates.flatMap(({ grants }) =>
      grants.map(({ toolId, server, tool }) => ({ toolId, server, tool })),
    ),
    tokensToday: userStates.reduce((sum, { tokensToday }) => sum + tokensToday, 0),
  };
  const continuation = page.cursor && { complete: false, cursor: page.cursor };
  return {
    exportedAt: new Date().toISOString(),
    ...continuation,
    [subject.kind]: subject.id,
    ...userFields,
    conversations,
  };
}
