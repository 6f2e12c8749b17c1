import type { Action } from "../action-schema.ts";
import type { ActionResult, Member, PageConfig, Room } from "../protocol.ts";
import { showToast } from "./dom.ts";

/** The selected member and room. */
export interface Session {
  config: PageConfig;
  member: Member;
  room: Room;
}

/** An `Action` without the fields that the session supplies. */
type ActionPayload<Variant = Action> = Variant extends Action ? Omit<Variant, "memberId" | "roomId"> : never;

/** Posts `action` to the server. On failure, shows a toast and resolves to undefined. */
export async function postAction({ member, room }: Session, action: ActionPayload): Promise<ActionResult | undefined> {
  try {
    const response = await fetch("/actions", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ ...action, memberId: member.id, roomId: room.id }),
    });
    const result: ActionResult = await response.json();
    if (result.notice) showToast(result.notice);
    return response.ok ? result : undefined;
  } catch {
    showToast("The local server is not responding.");
    return undefined;
  }
}

export const getSenderName = ({ config }: Session, senderId: string): string =>
  config.members.find(({ id }) => id === senderId)?.name ?? config.botName;
