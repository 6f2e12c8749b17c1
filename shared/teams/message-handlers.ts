// New, edited and deleted messages, and installations.
import { isShared, WELCOME_EVENT_ID } from "../domain/inbound.ts";
import { LIMITS } from "../domain/limits.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import type { Inbox } from "../turns/intake/inbox.ts";
import type { Activity } from "./activity.ts";
import { type ActivityHandler, OK_RESPONSE, respondAfterTurn } from "./handler.ts";
import { isAddressedToBot, isStopCommand, parseCommand, parseUserMessage } from "./message-parser.ts";
import type { SignInHandlers } from "./sign-in.ts";

const getEventTime = ({ timestamp }: Activity): number => Date.parse(timestamp ?? "") || Date.now();

export function createMessageHandler(
  inbox: Pick<Inbox, "submit" | "stopTurn">,
  handleTypedCode: SignInHandlers["handleTypedCode"],
): ActivityHandler {
  return async (activity, event) => {
    const { address, user } = event;
    if (user.id === address.botId || (isShared(address) && !isAddressedToBot(activity))) return OK_RESPONSE;
    const message = await parseUserMessage(activity);
    if (isStopCommand(message, address.isPrivate)) return inbox.stopTurn(event).then(() => OK_RESPONSE);
    const signInResponse = await handleTypedCode(message.text, event);
    if (signInResponse) return signInResponse;
    return respondAfterTurn(await inbox.submit(event, parseCommand(message, address.isPrivate) ?? message));
  };
}

/** Handles both `messageUpdate` and `messageDelete`. */
export function createEditHandler(inbox: Pick<Inbox, "editMessage">): ActivityHandler {
  return async (activity, event) => {
    const message = activity.type === "messageDelete" ? undefined : await parseUserMessage(activity);
    await inbox.editMessage(event, {
      messageId: event.address.activityId,
      text: message && truncateWithEllipsis(message.text, LIMITS.messageCharacters),
      files: message?.files,
      editedAt: getEventTime(activity),
    });
    return OK_RESPONSE;
  };
}

export function createUninstallHandler(inbox: Pick<Inbox, "uninstall">): ActivityHandler {
  return (activity, event) => inbox.uninstall(event, getEventTime(activity)).then(() => OK_RESPONSE);
}

export function createInstallHandler(inbox: Pick<Inbox, "submit">): ActivityHandler {
  return async (_activity, event) =>
    respondAfterTurn(await inbox.submit({ ...event, eventId: WELCOME_EVENT_ID }, { kind: "command", name: "welcome" }));
}
