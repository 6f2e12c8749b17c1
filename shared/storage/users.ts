// The `people` table: one partition for each user, with row `0` for grants and counters, and a row for each conversation.
import type { AdminStore } from "../conversation/admin-store.ts";
import type { UserStore } from "../conversation/store.ts";
import { formatUtcDate, MINUTE, SECOND } from "../lib/time.ts";
import { quoteString } from "./entities.ts";
import { createPrefixRange, PART_PREFIX } from "./row-keys.ts";
import { type UserRow, userRowSchema } from "./row-schemas.ts";
import { createSharedRows } from "./shared-rows.ts";
import type { Table } from "./table.ts";

const STATE_ROW_KEY = "0";
export const CONVERSATION_PREFIX = "1:";

export type TableUserStore = UserStore &
  Pick<
    AdminStore,
    "listUserConversations" | "listUserAliases" | "findUsersByAlias" | "deleteUserState" | "removeUserConversation"
  >;

/** Resets `tokens` on a new UTC day, and drops the turn counts that are older than a minute. */
function dropExpiredCounts(row: UserRow): UserRow {
  const now = Date.now();
  const today = formatUtcDate(now);
  const recent = row.recent.filter(({ at }) => at > now - MINUTE);
  return { ...row, ...(today > row.day && { day: today, tokens: 0 }), recent };
}

function addTurn(buckets: UserRow["recent"], acceptedAt: number): UserRow["recent"] {
  const at = acceptedAt - (acceptedAt % SECOND);
  const existing = buckets.find((bucket) => bucket.at === at);
  return [...buckets.filter((bucket) => bucket !== existing), { at, turns: (existing?.turns ?? 0) + 1 }];
}

const omitGrant = ({ grants }: UserRow, toolId: string): UserRow["grants"] =>
  grants.filter((grant) => grant.toolId !== toolId);

export function createUserStore(table: Table): TableUserStore {
  const rows = createSharedRows(table, userRowSchema, { grants: [], day: "", tokens: 0, recent: [] });
  const updateState = (userKey: string, getChanges: (row: UserRow) => Partial<UserRow>): Promise<UserRow> =>
    rows.update(userKey, STATE_ROW_KEY, (storedRow) => {
      const row = dropExpiredCounts(storedRow);
      return { ...row, ...getChanges(row) };
    });

  return {
    async getState(userKey) {
      const { grants, tokens, recent, signedOut } = dropExpiredCounts(await rows.read(userKey, STATE_ROW_KEY));
      const turnsLastMinute = recent.reduce((sum, { turns }) => sum + turns, 0);
      return { grants, tokensToday: tokens, turnsLastMinute, ...(signedOut && { hasSignedOut: true }) };
    },
    async addConversation(userKey, key, alias) {
      await table.write(userKey, [{ rowKey: CONVERSATION_PREFIX + key, value: {}, columns: { alias } }]);
    },
    async recordUsage(userKey, tokenCount, acceptedAt) {
      await updateState(userKey, ({ tokens, recent }) => ({
        tokens: tokens + tokenCount,
        recent: acceptedAt === undefined ? recent : addTurn(recent, acceptedAt),
      }));
    },
    async recordSignOut(userKey) {
      await updateState(userKey, () => ({ signedOut: true }));
    },
    async addGrant(userKey, grant) {
      await updateState(userKey, (row) => ({ grants: [...omitGrant(row, grant.toolId), grant] }));
    },
    async revokeGrant(userKey, toolId) {
      return (await updateState(userKey, (row) => ({ grants: omitGrant(row, toolId) }))).grants;
    },
    async listUserConversations(userKey) {
      const entities = await table.queryRange(userKey, createPrefixRange(CONVERSATION_PREFIX));
      return entities.map(({ rowKey }) => rowKey.slice(CONVERSATION_PREFIX.length));
    },
    async listUserAliases(userKey) {
      const entities = await table.queryRange(userKey, createPrefixRange(CONVERSATION_PREFIX));
      return [...new Set(entities.flatMap(({ alias }) => (typeof alias === "string" ? [alias] : [])))];
    },
    async findUsersByAlias(alias) {
      const userKeys = new Set<string>();
      for await (const { entities } of table.scan({ filter: `alias eq ${quoteString(alias)}`, select: [] })) {
        for (const { partitionKey } of entities) userKeys.add(partitionKey);
      }
      return [...userKeys];
    },
    async deleteUserState(userKey) {
      const parts = await table.queryRange(userKey, createPrefixRange(PART_PREFIX));
      await table.deleteRows(userKey, [STATE_ROW_KEY, ...parts.map(({ rowKey }) => rowKey)]);
    },
    removeUserConversation: (userKey, key) => table.deleteRows(userKey, [CONVERSATION_PREFIX + key]),
  };
}
