// `Action.Execute` invokes. The client controls their data, so the inbox validates it against the pending question.
import * as z from "zod";
import { isShared } from "../domain/inbound.ts";
import type { Inbox } from "../turns/intake/inbox.ts";
import { wording } from "../wording.ts";
import { ADAPTIVE_CARD_TYPE } from "./card-elements.ts";
import { updateCard } from "./card-update.ts";
import { createClosedCard, createGrantsCard } from "./cards.ts";
import type { Connector } from "./connector.ts";
import type { ActivityHandler, EndpointResponse } from "./handler.ts";

const fieldSchema = z.string().max(1000);
const cardActionSchema = z.object({
  action: z.discriminatedUnion("verb", [
    z.object({
      verb: z.enum(["clarification", "approval", "forget"]),
      data: z.object({ pendingId: fieldSchema, choice: fieldSchema }),
    }),
    z.object({ verb: z.literal("revoke"), data: z.object({ toolId: fieldSchema }) }),
  ]),
});

const createInvokeResponse = (type: string, value: unknown): EndpointResponse => ({
  status: 200,
  jsonBody: { statusCode: 200, type, value },
});

const createToastResponse = (text: string): EndpointResponse =>
  createInvokeResponse("application/vnd.microsoft.activity.message", text);

export function createCardActionHandler(
  inbox: Pick<Inbox, "submitCardAction" | "revokeGrant">,
  connector: Pick<Connector, "updateActivity">,
): ActivityHandler {
  return async ({ value, replyToId }, event) => {
    const action = cardActionSchema.safeParse(value).data?.action;
    if (!action) return createToastResponse(wording.click.unknown);
    if (action.verb === "revoke") {
      const remainingGrants = await inbox.revokeGrant(event, action.data.toolId);
      return createInvokeResponse(ADAPTIVE_CARD_TYPE, createGrantsCard(remainingGrants));
    }
    const result = await inbox.submitCardAction(event, action.data.pendingId, action.data.choice);
    if (!("question" in result)) return createToastResponse(wording.click[result.kind]);
    const card = createClosedCard(result);
    // The invoke response replaces the card only for the user who pressed the button. Other users need an edit.
    if (result.kind === "decided" && isShared(event.address) && replyToId) {
      void updateCard(connector, {
        recipient: event,
        messageId: replyToId,
        card,
        isApproval: action.verb === "approval",
      });
    }
    return createInvokeResponse(ADAPTIVE_CARD_TYPE, card);
  };
}
