import type { Address } from "../domain/inbound.ts";
import { createCache } from "../lib/cache.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import { withTimeout } from "../lib/timeout.ts";
import type { ReplyService } from "../turns/delivery/reply.ts";
import { isMessageId } from "./activity.ts";
import { updateCard } from "./card-update.ts";
import { createWithdrawnCard } from "./cards.ts";
import type { Composer } from "./compose.ts";
import type { Connector } from "./connector.ts";
import { isCopilotAddress } from "./copilot-delivery.ts";
import { isDirectPost } from "./message-list.ts";
import type { OutgoingActivity } from "./outgoing-activity.ts";
import { PacedReply } from "./paced-reply.ts";

/** How long a conversation that rejected a stream gets edits without another attempt to stream. */
const STREAM_REJECTION_TTL_MS = 10 * MINUTE;
/** How long a caller, which may hold an HTTP request open, waits for a deletion or a card update. */
const MAX_WAIT_MS = 5 * SECOND;

/** Makes Teams show the targeted message `activityId` above each message of its reply, which is targeted too. */
function withPromptPreview(connector: Connector, { activityId }: Address): Connector {
  if (!isMessageId(activityId)) return connector;
  const entity = { type: "targetedMessageInfo", messageId: activityId };
  const addEntity = (activity: OutgoingActivity): OutgoingActivity =>
    activity.type === "message" ? { ...activity, entities: [...(activity.entities ?? []), entity] } : activity;
  return {
    ...connector,
    postActivity: (recipient, activity, options) => connector.postActivity(recipient, addEntity(activity), options),
    updateActivity: (recipient, id, activity, options) =>
      connector.updateActivity(recipient, id, addEntity(activity), options),
  };
}

export function createReplyService(
  connector: Connector,
  composeParts: Composer,
  sendNotice: ReplyService["sendNotice"],
): ReplyService {
  const nonStreamingConversations = createCache<string, true>({ max: 5000, ttl: STREAM_REJECTION_TTL_MS });
  return {
    open: (recipient, owner) =>
      new PacedReply({
        connector: recipient.address.isPrivate ? withPromptPreview(connector, recipient.address) : connector,
        nonStreamingConversations,
        recipient,
        owner,
        composeParts: (outcome) => composeParts(outcome, recipient),
      }),
    sendNotice,
    async discardMessages(recipient, messageIds) {
      if (isCopilotAddress(recipient.address)) return;
      const deletions = messageIds
        .filter((id) => !isDirectPost(id))
        .map((id) => connector.discardPlaceholder(recipient, id));
      await withTimeout(MAX_WAIT_MS, Promise.all(deletions));
    },
    async withdrawCard(recipient, messageId, question) {
      const card = createWithdrawnCard(question);
      await withTimeout(MAX_WAIT_MS, updateCard(connector, { recipient, messageId, card, isApproval: true }));
    },
  };
}
