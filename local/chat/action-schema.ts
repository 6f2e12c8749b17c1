// The actions that the page posts. The page imports only the types, so its bundle does not include zod.
import * as z from "zod";

const roomActionSchema = z.object({ memberId: z.string(), roomId: z.string() });
const messageActionSchema = roomActionSchema.extend({ messageId: z.string() });
const reactionSchema = z.enum(["like", "dislike"]);
const cardDataSchema = z.record(z.string(), z.unknown());
const uploadSchema = z.object({ name: z.string(), base64: z.string(), isPasted: z.boolean() });

export const actionSchema = z.discriminatedUnion("type", [
  roomActionSchema.extend({ type: z.literal("open") }),
  roomActionSchema.extend({
    type: z.literal("send"),
    text: z.string(),
    mentionsBot: z.boolean(),
    isPrivate: z.boolean(),
    quotedMessageId: z.string().optional(),
    files: z.array(uploadSchema),
  }),
  messageActionSchema.extend({ type: z.literal("edit"), text: z.string() }),
  messageActionSchema.extend({ type: z.literal("delete") }),
  messageActionSchema.extend({ type: z.literal("stop") }),
  messageActionSchema.extend({
    type: z.literal("execute"),
    title: z.string(),
    verb: z.string().optional(),
    data: cardDataSchema,
  }),
  messageActionSchema.extend({ type: z.literal("open-feedback"), reaction: reactionSchema }),
  messageActionSchema.extend({ type: z.literal("send-feedback"), reaction: reactionSchema, inputs: cardDataSchema }),
  messageActionSchema.extend({ type: z.literal("sign-in") }),
]);

export type Action = z.infer<typeof actionSchema>;
export type Upload = z.infer<typeof uploadSchema>;
