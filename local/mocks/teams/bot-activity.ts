// Validates one activity from a bot against the Teams rules that do not depend on earlier activities.
import * as z from "zod";
import { MockHttpError, parseOrReject } from "../service.ts";

export const ADAPTIVE_CARD = "application/vnd.microsoft.card.adaptive";
export const OAUTH_CARD = "application/vnd.microsoft.card.oauth";
/** 100 KB, counted as UTF-16. */
const MAX_ACTIVITY_LENGTH = 51_200;

const citationSchema = z.looseObject({
  position: z.number(),
  appearance: z.looseObject({
    name: z.string().min(1).max(80),
    url: z.string().optional(),
    abstract: z.string().max(160).optional(),
    keywords: z.array(z.string().max(28)).max(3).optional(),
  }),
});

const entitySchema = z.looseObject({
  type: z.string(),
  additionalType: z.array(z.string()).optional(),
  citation: z.array(citationSchema).max(20).optional(),
  streamId: z.string().optional(),
  streamType: z.enum(["informative", "streaming", "final"]).optional(),
  streamSequence: z.number().optional(),
});

const activitySchema = z.looseObject({
  type: z.string(),
  text: z.string().optional(),
  textFormat: z.enum(["plain", "markdown", "extendedmarkdown", "xml"]).optional(),
  replyToId: z.string().optional(),
  recipient: z.looseObject({ id: z.string(), isTargeted: z.boolean().optional() }).optional(),
  entities: z.array(entitySchema).optional(),
  attachments: z.array(z.looseObject({ contentType: z.string(), content: z.looseObject({}) })).optional(),
  suggestedActions: z
    .looseObject({ actions: z.array(z.looseObject({ type: z.string(), title: z.string(), value: z.unknown() })) })
    .optional(),
  channelData: z.looseObject({ feedbackLoop: z.object({ type: z.enum(["default", "custom"]) }).optional() }).optional(),
});

export type BotActivity = z.infer<typeof activitySchema>;
export type Entity = z.infer<typeof entitySchema>;

export const createBadArgumentError = (message: string): MockHttpError =>
  new MockHttpError(400, "BadArgument", message);
export const createStreamNotAllowedError = (message: string): MockHttpError =>
  new MockHttpError(403, "ContentStreamNotAllowed", message);

const isMessageEntity = ({ type }: Entity): boolean => type === "https://schema.org/Message";
export const getMessageEntity = ({ entities }: BotActivity): Entity | undefined => entities?.find(isMessageEntity);
export const getStreamInfo = ({ entities }: BotActivity): Entity | undefined =>
  entities?.find(({ type }) => type.toLowerCase() === "streaminfo");

export function parseBotActivity(body: unknown): BotActivity {
  const activity = parseOrReject(activitySchema, body, "BadArgument");
  const { type, text, attachments = [], entities = [], suggestedActions } = activity;
  if (JSON.stringify(body).length > MAX_ACTIVITY_LENGTH) {
    const message = "Message size too large";
    throw getStreamInfo(activity)
      ? createStreamNotAllowedError(message)
      : new MockHttpError(413, "MessageSizeTooBig", message);
  }
  if (type === "message" && !text?.trim() && !attachments.length)
    throw createBadArgumentError("The message has no content");
  if (entities.filter(isMessageEntity).length > 1)
    throw createBadArgumentError("Only one root message entity is allowed");
  // Teams documents this combination as unsupported. The mock rejects it so that a test fails on it.
  if (attachments.length && suggestedActions?.actions.length) {
    throw createBadArgumentError("Suggested actions are not supported on a message with attachments");
  }
  return activity;
}
