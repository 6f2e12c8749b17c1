// Admits the messages and ratings of the tenant's members only. In a shared channel, an activity names the host's tenant.
import { type InboundEvent, isShared } from "../domain/inbound.ts";
import { getUserKey } from "../domain/keys.ts";
import { log } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import type { ReplyService } from "../turns/delivery/reply.ts";
import { wording } from "../wording.ts";
import type { Activity } from "./activity.ts";
import { type ActivityHandler, OK_RESPONSE } from "./handler.ts";
import { isAddressedToBot } from "./message-parser.ts";
import type { Member, Roster } from "./roster.ts";

interface Dependencies {
  settings: Pick<Settings, "BOT_TENANT_ID" | "BOT_EXTERNAL_TENANT_IDS">;
  roster: Pick<Roster, "getMember">;
  replies: Pick<ReplyService, "sendNotice">;
}

/** Each method wraps a handler. A personal chat belongs to its user's tenant, so it needs no look-up. */
export interface SenderGuard {
  /** A refused sender gets a notice. */
  restrictMessages(handleMessage: ActivityHandler): ActivityHandler;
  /** A refused sender gets status 403. */
  restrictInvokes(handleInvoke: ActivityHandler): ActivityHandler;
}

export function createSenderGuard({ settings, roster, replies }: Dependencies): SenderGuard {
  const allowedTenantIds = [settings.BOT_TENANT_ID, ...(settings.BOT_EXTERNAL_TENANT_IDS ?? [])];

  /** Sources disagree on which field has the sender's tenant, so every field that is present must be allowed. */
  function findRefusal({ from, channelData }: Activity, member: Member | undefined): string | undefined {
    const tenantIds = [member?.tenantId, from?.tenantId, channelData?.tenant?.id];
    const isExternal = tenantIds.some((id) => id && !allowedTenantIds.includes(id.toLowerCase()));
    if (isExternal || member?.userRole?.toLowerCase() === "anonymous") return wording.refused.externalMember;
    return member?.tenantId || from?.tenantId ? undefined : wording.refused.unknownMember;
  }

  /** Resolves to the text of the refusal, if the sender is refused. */
  async function checkSender(activity: Activity, event: InboundEvent): Promise<string | undefined> {
    const refusal = await roster.getMember(event).then(
      (member) => findRefusal(activity, member),
      (error) => {
        log.warn("teams.member_lookup_failed", { error });
        return wording.refused.unknownMember;
      },
    );
    if (refusal) log.warn("teams.sender_refused", { person: getUserKey(event.user) });
    return refusal;
  }

  return {
    restrictMessages: (handleMessage) => async (activity, event) => {
      const { address, user } = event;
      if (address.scope === "personal") return handleMessage(activity, event);
      if (user.id === address.botId || (isShared(address) && !isAddressedToBot(activity))) return OK_RESPONSE;
      const refusal = await checkSender(activity, event);
      if (!refusal) return handleMessage(activity, event);
      await replies.sendNotice(event, refusal);
      return OK_RESPONSE;
    },
    restrictInvokes: (handleInvoke) => async (activity, event) =>
      event.address.scope !== "personal" && (await checkSender(activity, event))
        ? { status: 403 }
        : handleInvoke(activity, event),
  };
}
