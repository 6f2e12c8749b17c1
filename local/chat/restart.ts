// Carries the mocks' state, and the turns that were interrupted, over to the next run.
import { Conversation } from "../../shared/conversation/conversation.ts";
import type { Credentials } from "../../shared/domain/credentials.ts";
import { getConversationKey } from "../../shared/domain/keys.ts";
import { countPendingTurns, withoutLease } from "../../shared/domain/transitions.ts";
import type { Turn } from "../../shared/domain/turn.ts";
import { AppError } from "../../shared/lib/errors.ts";
import { type Environment, readSettings } from "../../shared/settings.ts";
import { createStorage } from "../../shared/storage/index.ts";
import { type BotMessage, type Mocks, TENANT_ID } from "../mocks/index.ts";
import type { ChatDatabase } from "./database.ts";
import type { LocalRoom } from "./rooms.ts";
import { MAX_TRANSCRIPT_ITEMS } from "./transcript.ts";

const MAX_STORED_UPLOADS = 50;

const NO_CREDENTIALS: Pick<Credentials, "getAppToken"> = {
  getAppToken: () => Promise.reject(new AppError("settings", "local storage requires a connection string")),
};

/** Restores the bot's messages, the uploads and the sign-ins of the previous run, and stores each later change. */
export function persistMocks({ connector, userTokens }: Mocks, database: ChatDatabase): void {
  const messages = database.openCollection<BotMessage>("bot_messages", MAX_TRANSCRIPT_ITEMS);
  for (const message of messages.values()) connector.conversations.restoreMessage(message);
  connector.conversations.on("change", ({ kind, message }) =>
    kind === "removed" ? messages.delete(message.id) : messages.set(message.id, { ...message, history: [] }),
  );
  connector.uploads = database.openCollection("uploads", MAX_STORED_UPLOADS);
  userTokens.signInStates = database.openCollection("sign_ins");
}

/** The mocks listen on a new port in each run. Returns `value` with the origin of `serviceUrl` replaced by `origin`. */
export function replaceMockOrigin<Value>(value: Value, serviceUrl: string, origin: string): Value {
  return JSON.parse(JSON.stringify(value).replaceAll(`"${new URL(serviceUrl).origin}/`, `"${origin}/`));
}

const hasFiles = ({ trigger }: Turn): boolean => trigger.kind === "message" && trigger.files.length > 0;

/**
 * Releases the leases of the previous run and enqueues its pending turns. Call it before the functions start: the
 * caller's lock on the data directory then guarantees that no worker is alive.
 */
export async function resumeTurns(mocks: Mocks, rooms: readonly LocalRoom[], environment: Environment): Promise<void> {
  const { store, queues } = createStorage(readSettings(environment), NO_CREDENTIALS);

  async function resumeRoom({ conversationId }: LocalRoom): Promise<void> {
    const key = getConversationKey({ tenantId: TENANT_ID, conversationId });
    const conversation = await Conversation.load(store, key);
    const { head, turns } = conversation;
    // The files of a settled turn are downloaded later if it ended in a sign-in card.
    const put = turns
      .filter((turn) => turn.seq > head.settledSeq || hasFiles(turn))
      .map((turn) => replaceMockOrigin(turn, turn.address.serviceUrl, mocks.origin));
    if (put.length) await conversation.update(() => ({ head: withoutLease(head), put }));
    if (countPendingTurns(head)) await queues.enqueueRecovery({ key }, 0);

    const ownedMessageIds = turns.flatMap(({ seq, reply }) => (seq > head.settledSeq && reply?.messageIds) || []);
    const { conversations } = mocks.connector;
    for (const { id, state, targetUserId } of conversations.getVisibleMessages(conversationId)) {
      // The process ended before the stream's id was stored, so no turn will close it.
      if (state !== "streaming" || ownedMessageIds.includes(id)) continue;
      conversations.deleteActivity(conversationId, id, { targeted: Boolean(targetUserId) });
    }
  }

  await Promise.all(rooms.map(resumeRoom));
}
