import * as z from "zod";
import type { Address } from "../domain/inbound.ts";

/** Validates an address in a table row or a queue message. It is a stored format, so a new field must be optional. */
export const addressSchema = z.object({
  tenantId: z.string(),
  conversationId: z.string(),
  chatId: z.string().optional(),
  scope: z.enum(["personal", "group", "channel"]),
  serviceUrl: z.string(),
  channelId: z.string(),
  botId: z.string(),
  activityId: z.string(),
  isPrivate: z.boolean(),
  agent: z
    .object({
      instanceId: z.string(),
      userId: z.string().optional(),
      blueprintId: z.string().optional(),
      tenantId: z.string(),
    })
    .optional(),
}) satisfies z.ZodType<Address>;
