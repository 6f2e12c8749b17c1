// The schema of the inbound activity fields that the bot reads, and their mapping to an `InboundEvent`.
import * as z from "zod";
import type { Address, AgentIdentity, InboundEvent, User } from "../domain/inbound.ts";
import { createCache } from "../lib/cache.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";

/** A zero offset may only mean that the timestamp was normalized to UTC. */
const UTC_OFFSET = /[+-](?!00:00)\d\d:\d\d$/;

const requiredId = z.string().min(1).max(1000);
// Teams sends an absent value as null or as an empty string, or omits it. A preview may end in a lone surrogate.
const optionalText = z
  .string()
  .nullish()
  .transform((value) => value?.toWellFormed() || undefined);

const referenceSchema = z.object({ id: optionalText }).nullish();

const accountSchema = z.object({
  id: requiredId,
  name: optionalText,
  aadObjectId: optionalText,
  role: optionalText,
  isTargeted: z.boolean().nullish(),
  tenantId: optionalText,
  agenticAppId: optionalText,
  agenticUserId: optionalText,
  agenticAppBlueprintId: optionalText,
});

/** An entity that does not match is parsed as empty, so that it does not invalidate the activity. */
const entitySchema = z
  .object({
    type: optionalText,
    id: optionalText,
    text: optionalText,
    mentioned: z.object({ id: optionalText, name: optionalText }).nullish(),
    locale: optionalText,
    timezone: optionalText,
    quotedReply: z
      .object({
        messageId: optionalText,
        senderId: optionalText,
        senderName: optionalText,
        preview: optionalText,
        isReplyDeleted: z.boolean().nullish(),
      })
      .nullish(),
  })
  .partial()
  .catch({});

const attachmentSchema = z.object({
  contentType: optionalText,
  contentUrl: optionalText,
  name: optionalText,
  content: z.unknown().optional(),
});

export const activitySchema = z.object({
  type: z.string(),
  id: requiredId.nullish(),
  timestamp: optionalText,
  serviceUrl: z.string(),
  channelId: z.string(),
  from: accountSchema.nullish(),
  recipient: accountSchema.nullish(),
  conversation: z
    .object({ id: requiredId, conversationType: optionalText, isGroup: z.boolean().nullish(), tenantId: optionalText })
    .nullish(),
  channelData: z
    .object({ tenant: referenceSchema, eventType: optionalText, chat: referenceSchema, replyChain: referenceSchema })
    .nullish(),
  replyToId: optionalText,
  locale: optionalText,
  localTimestamp: optionalText,
  localTimezone: optionalText,
  text: optionalText,
  entities: z.array(entitySchema).nullish(),
  attachments: z.array(attachmentSchema).nullish(),
  membersAdded: z.array(z.object({ id: optionalText })).nullish(),
  membersRemoved: z.array(z.object({ id: optionalText })).nullish(),
  action: optionalText,
  name: optionalText,
  value: z.unknown().optional(),
});

export type Activity = z.infer<typeof activitySchema>;
type Entity = z.infer<typeof entitySchema>;

export const getEntities = (activity: Activity, type: string): Entity[] =>
  activity.entities?.filter((candidate) => candidate.type?.toLowerCase() === type.toLowerCase()) ?? [];

/** Returns `channelId` without its sub-channel suffix. */
export const getChannelId = ({ channelId }: { channelId: string }): string => channelId.replace(/:.*/s, "");

/** Some activities for an agent identity have its ids but no `role`. */
export const isAgentic = ({ recipient }: Activity): boolean =>
  /^agentic(User|AppInstance)$/i.test(recipient?.role ?? "") || Boolean(recipient?.agenticAppId);

/** In a shared channel `channelData.tenant` may be the sender's, which `restrictToTenant` checks. */
export function getTenantIds({ channelData, conversation, recipient }: Activity): string[] {
  const hasHostTenant = conversation?.conversationType === "channel" && conversation.tenantId;
  const tenantIds = [hasHostTenant ? undefined : channelData?.tenant?.id, conversation?.tenantId, recipient?.tenantId];
  return tenantIds.filter((tenant) => tenant !== undefined);
}

/** A message's id is a timestamp. An invoke or an event has the id `f:<guid>`, which is not valid as `replyToId`. */
export const isMessageId = (activityId: string): boolean => !activityId.startsWith("f:");

function parseAgentIdentity(activity: Activity, tenantId: string): AgentIdentity | undefined {
  const { role, agenticAppId, agenticUserId, agenticAppBlueprintId } = activity.recipient ?? {};
  if (!isAgentic(activity) || !agenticAppId) return undefined;
  const userId = role?.toLowerCase() === "agenticappinstance" ? undefined : agenticUserId;
  return { instanceId: agenticAppId, userId, blueprintId: agenticAppBlueprintId, tenantId };
}

export function parseScope({ conversationType, isGroup }: NonNullable<Activity["conversation"]>): Address["scope"] {
  if (conversationType === "channel") return "channel";
  return isGroup || (conversationType ?? "personal") !== "personal" ? "group" : "personal";
}

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

/** The parser returns undefined for an activity without `id`, `from`, `recipient` or `conversation`. */
export function createEventParser(tenantId: string): (activity: Activity) => InboundEvent | undefined {
  const timeZoneValidity = createCache<string, boolean>({ max: 200, memoMethod: isTimeZone });

  function parseUser(activity: Activity, from: z.infer<typeof accountSchema>): User {
    const [client] = getEntities(activity, "clientInfo");
    return {
      id: from.id,
      name: truncateWithEllipsis(collapseWhitespace(from.name ?? ""), 100),
      objectId: from.aadObjectId,
      locale: [activity.locale, client?.locale].find((tag) => /^[a-z]{2,3}(-[a-z\d]{2,8}){0,3}$/i.test(tag ?? "")),
      timeZone: [activity.localTimezone, client?.timezone, activity.localTimestamp?.match(UTC_OFFSET)?.[0]].find(
        (zone) => zone && zone.length < 64 && timeZoneValidity.memo(zone),
      ),
    };
  }

  return (activity) => {
    const { from, recipient, conversation } = activity;
    if (!activity.id || !from || !recipient || !conversation) return undefined;
    const scope = parseScope(conversation);
    const isCopilot = getEntities(activity, "ProductInfo").some((product) => product.id === "COPILOT");
    return {
      eventId: `${activity.type}:${activity.id}`,
      user: parseUser(activity, from),
      address: {
        tenantId,
        conversationId: conversation.id,
        scope,
        serviceUrl: activity.serviceUrl,
        channelId: isCopilot ? `${getChannelId(activity)}:COPILOT` : activity.channelId,
        botId: recipient.id,
        activityId: activity.id,
        isPrivate: scope !== "personal" && Boolean(recipient.isTargeted),
        agent: parseAgentIdentity(activity, tenantId),
      },
    };
  };
}
