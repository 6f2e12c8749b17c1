// Replaces a card that has already been delivered.
import type { IAdaptiveCard } from "@microsoft/teams.cards";
import { type Caller, isShared } from "../domain/inbound.ts";
import { log } from "../lib/log.ts";
import { createCardMessage } from "./card-elements.ts";
import { type Connector, toPrivateRecipient } from "./connector.ts";
import { isRejection } from "./connector-errors.ts";

interface CardUpdate {
  recipient: Caller;
  messageId: string;
  card: IAdaptiveCard;
  isApproval: boolean;
}

/** Never rejects. */
export async function updateCard(
  connector: Pick<Connector, "updateActivity">,
  { recipient, messageId, card, isApproval }: CardUpdate,
): Promise<void> {
  const sendUpdate = (target: Caller): Promise<unknown> =>
    connector.updateActivity(target, messageId, createCardMessage(card));
  // In a group an approval card is a targeted message, unless Teams rejected that. Which of the two is not stored.
  const update =
    isApproval && isShared(recipient.address)
      ? sendUpdate(toPrivateRecipient(recipient)).catch((error) =>
          isRejection(error) ? sendUpdate(recipient) : Promise.reject(error),
        )
      : sendUpdate(recipient);
  await update.catch((error) => log.warn("teams.card_not_updated", { error }));
}
