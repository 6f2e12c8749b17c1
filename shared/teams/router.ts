// Dispatches each authorized activity to the handler for its type.
import { isShared } from "../domain/inbound.ts";
import { log } from "../lib/log.ts";
import { SECOND } from "../lib/time.ts";
import { withTimeout } from "../lib/timeout.ts";
import type { ReplyService } from "../turns/delivery/reply.ts";
import { wording } from "../wording.ts";
import { type Activity, createEventParser, getChannelId, parseScope } from "./activity.ts";
import { RequestError } from "./authenticate.ts";
import { type ActivityHandler, type EndpointResponse, OK_RESPONSE } from "./handler.ts";
import type { Roster } from "./roster.ts";
import { resolveThread } from "./threads.ts";

const NOTICE_TIMEOUT_MS = 2 * SECOND;

export interface Routes {
  message: ActivityHandler;
  edit: ActivityHandler;
  install: ActivityHandler;
  uninstall: ActivityHandler;
  /** By invoke name. */
  invokes: ReadonlyMap<string, ActivityHandler>;
}

/** Rejects with `RequestError` if a routed activity lacks a required field. */
export type Router = (activity: Activity) => Promise<EndpointResponse>;

function selectHandler(activity: Activity, routes: Routes): ActivityHandler | undefined {
  // An agent identity also receives mail and comment notifications, on other channels.
  if (getChannelId(activity) !== "msteams") return undefined;
  switch (activity.type) {
    case "message":
      return routes.message;
    case "invoke":
      return routes.invokes.get(activity.name ?? "");
    case "messageUpdate":
      return /^(edit|undelete)Message$/.test(activity.channelData?.eventType ?? "") ? routes.edit : undefined;
    case "messageDelete":
      return routes.edit;
    case "installationUpdate":
      if (activity.action === "remove") return routes.uninstall;
      return activity.action === "add" ? routes.install : undefined;
    case "conversationUpdate":
      if (activity.membersRemoved?.some(({ id }) => id === activity.recipient?.id)) {
        // This event does not distinguish an uninstallation from an upgrade, so it must not erase a personal chat.
        return activity.conversation && parseScope(activity.conversation) !== "personal" ? routes.uninstall : undefined;
      }
      return activity.membersAdded?.some(({ id }) => id === activity.recipient?.id) ? routes.install : undefined;
    default:
      return undefined;
  }
}

export function createRouter(
  tenantId: string,
  routes: Routes,
  replies: Pick<ReplyService, "sendNotice">,
  roster: Roster,
): Router {
  const parseEvent = createEventParser(tenantId);
  return async (activity) => {
    const handler = selectHandler(activity, routes);
    if (!handler) return OK_RESPONSE;
    const event = parseEvent(activity);
    if (!event) throw new RequestError("malformed", "the activity requires id, from, recipient and conversation");
    try {
      return await handler(activity, await resolveThread(activity, event, roster));
    } catch (error) {
      log.error("teams.not_accepted", { error });
      // Teams may not redeliver, so the sender is notified. An edit in a group may not have been meant for the bot.
      const isSilent =
        handler === routes.install ||
        handler === routes.uninstall ||
        (handler === routes.edit && isShared(event.address));
      if (!isSilent) await withTimeout(NOTICE_TIMEOUT_MS, replies.sendNotice(event, wording.refused.storage));
      return { status: 503 };
    }
  };
}
