// Finds, counts and erases the stored data of one user or one conversation.
import type { AdminStore } from "../conversation/admin-store.ts";
import { eraseParticipant, eraseTurns, getSequenceRange } from "../conversation/erasure.ts";
import type { Store } from "../conversation/store.ts";
import { listUserKeys } from "../domain/keys.ts";
import type { Rating } from "../domain/rating.ts";
import { countPendingTurns } from "../domain/transitions.ts";
import type { Turn } from "../domain/turn.ts";
import type { ReplyService } from "../turns/delivery/reply.ts";
import type { DataSubject } from "./parameters.ts";

/** The field names are those of the erasure response. */
export interface DataCounts {
  conversations: number;
  turns: number;
  ratings: number;
  files: number;
}

/** The data of one user in conversation `key`, or the whole conversation if `userKeys` is empty. */
export interface PartitionScope {
  key: string;
  userKeys: readonly string[];
}

export type ReplyDiscarder = Pick<ReplyService, "discardMessages">;

const ZERO_COUNTS: DataCounts = { conversations: 0, turns: 0, ratings: 0, files: 0 };

/** `scopes` are in the order of their keys. */
export async function findScopes(
  adminStore: AdminStore,
  subject: DataSubject,
): Promise<{ userKeys: string[]; scopes: PartitionScope[] }> {
  if (subject.kind === "conversation") return { userKeys: [], scopes: [{ key: subject.key, userKeys: [] }] };
  // A user who has an object id is stored under that id's key, and the key of their channel id is an alias.
  const aliasedKeys = subject.id.includes(":") ? await adminStore.findUsersByAlias(subject.key) : [];
  // The conversations in which a user is only quoted are indexed under the key of their channel id.
  const userKeys = [...new Set([...aliasedKeys, subject.key, ...(await adminStore.listUserAliases(subject.key))])];
  const keys = new Set((await Promise.all(userKeys.map(adminStore.listUserConversations))).flat());
  return { userKeys, scopes: [...keys].sort().map((key) => ({ key, userKeys })) };
}

/** Yields the turns of `scope` up to `lastSeq`, in descending order. */
export const scanScopeTurns = (
  store: Store,
  { key, userKeys }: PartitionScope,
  lastSeq?: number,
): AsyncIterable<Turn> =>
  store.scanTurns(key, userKeys.length ? { kind: "sent-by", userKeys, lastSeq } : { kind: "all", lastSeq });

export async function listScopeRatings(adminStore: AdminStore, { key, userKeys }: PartitionScope): Promise<Rating[]> {
  if (!userKeys.length) return adminStore.listConversationRatings(key);
  return (await Promise.all(userKeys.map((userKey) => adminStore.listConversationRatings(key, userKey)))).flat();
}

/** Returns the copies that are held for the threat reports of `scope`. */
export async function listScopeHeldTurns(adminStore: AdminStore, { key, userKeys }: PartitionScope): Promise<Turn[]> {
  const turns = await adminStore.listHeldTurns(key);
  return turns.filter(({ user }) => !userKeys.length || listUserKeys(user).some((each) => userKeys.includes(each)));
}

async function countScopeData(store: Store, scope: PartitionScope, ratings: readonly Rating[]): Promise<DataCounts> {
  let [turns, files] = [0, 0];
  for await (const { result } of scanScopeTurns(store, scope)) {
    turns++;
    files += result?.files.length ?? 0;
  }
  return { conversations: Number(turns + ratings.length > 0), turns, ratings: ratings.length, files };
}

const addCounts = (a: DataCounts, b: DataCounts): DataCounts => ({
  conversations: a.conversations + b.conversations,
  turns: a.turns + b.turns,
  ratings: a.ratings + b.ratings,
  files: a.files + b.files,
});

export async function countSubjectData(
  adminStore: AdminStore,
  store: Store,
  subject: DataSubject,
): Promise<DataCounts> {
  let counts = ZERO_COUNTS;
  for (const scope of (await findScopes(adminStore, subject)).scopes) {
    counts = addCounts(counts, await countScopeData(store, scope, await listScopeRatings(adminStore, scope)));
  }
  return counts;
}

/** Erases every sequence number, which also covers the records that outlived their turns. */
async function eraseConversation(store: Store, key: string): Promise<void> {
  const head = await store.get(key, { kind: "head" });
  await eraseTurns(store, key, getSequenceRange((head?.nextSeq ?? 1) - 1));
}

/** Returns the unsettled turn of `scope` that has messages in the channel. Only a conversation's oldest can have any. */
async function findUnfinishedReply(store: Store, { key, userKeys }: PartitionScope): Promise<Turn | undefined> {
  const head = await store.get(key, { kind: "head" });
  if (!head || !countPendingTurns(head)) return undefined;
  const [turn] = await store.getTurns(key, head.settledSeq + 1, head.settledSeq + 1);
  if (!turn?.reply) return undefined;
  return !userKeys.length || listUserKeys(turn.user).some((each) => userKeys.includes(each)) ? turn : undefined;
}

/** Stops with `complete: false` after `deadline` (epoch milliseconds). A repeated call erases the remainder. */
export async function eraseSubjectData(
  adminStore: AdminStore,
  store: Store,
  subject: DataSubject,
  deadline: number,
  replyService?: ReplyDiscarder,
): Promise<DataCounts & { complete: boolean }> {
  const { userKeys, scopes } = await findScopes(adminStore, subject);
  let counts = ZERO_COUNTS;
  // User state is deleted first, because a channel id resolves to the user only while a conversation is indexed.
  await Promise.all(userKeys.map(adminStore.deleteUserState));
  for (const scope of scopes) {
    const { key } = scope;
    // Repeats until the scope is empty, because a message can arrive or be edited during the deletion.
    for (let pass = 0; ; pass++) {
      if (Date.now() > deadline) return { ...counts, complete: false };
      const [ratings, heldTurns] = await Promise.all([
        listScopeRatings(adminStore, scope),
        listScopeHeldTurns(adminStore, scope),
      ]);
      const scopeCounts = await countScopeData(store, scope, ratings);
      // The first pass always runs: a user who has no data in a conversation can still be quoted in it.
      if (pass > 0 && !scopeCounts.conversations && !heldTurns.length) break;
      counts = addCounts(counts, scopeCounts);
      for (const rating of ratings) await adminStore.deleteRating(rating);
      for (const { seq } of heldTurns) await adminStore.releaseTurn({ key, seq });
      const unfinishedTurn = await findUnfinishedReply(store, scope);
      await (userKeys.length ? eraseParticipant(store, key, userKeys) : eraseConversation(store, key));
      if (unfinishedTurn?.reply) await replyService?.discardMessages(unfinishedTurn, unfinishedTurn.reply.messageIds);
    }
    // In reverse order, because the entries of the first keys lead to the others.
    for (const userKey of userKeys.toReversed()) await adminStore.removeUserConversation(userKey, key);
  }
  return { ...counts, complete: true };
}
