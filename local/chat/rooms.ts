// The page's sample users and conversations. Their ids are constant, so the stored history is found after a restart.
import { type ChatScope, createTestUser, type TestUser } from "../mocks/index.ts";
import type { Room } from "./protocol.ts";

/** By member id. */
export const USERS: ReadonlyMap<string, TestUser> = new Map([
  ["alex", createTestUser("Alex")],
  ["sam", createTestUser("Sam")],
]);

/** A room and the Teams conversation that it displays. */
export type LocalRoom = Room & { conversationId: string; scope: ChatScope };

const memberIds = [...USERS.keys()];

export const createRooms = (botName: string): LocalRoom[] => [
  ...memberIds.map(
    (id): LocalRoom => ({
      id,
      kind: "personal",
      title: botName,
      subtitle: "Personal chat",
      memberIds: [id],
      conversationId: `a:1local-${id}`,
      scope: "personal",
    }),
  ),
  {
    id: "group",
    kind: "group",
    title: "Launch crew",
    subtitle: "Group chat",
    memberIds,
    conversationId: "19:local-group@thread.v2",
    scope: "groupChat",
  },
  {
    id: "channel",
    kind: "channel",
    title: "General",
    subtitle: "Channel thread",
    memberIds,
    conversationId: "19:local-channel@thread.tacv2;messageid=1",
    scope: "channel",
  },
];

export const findMemberId = (teamsUserId: string | undefined): string | undefined =>
  memberIds.find((id) => USERS.get(id)?.id === teamsUserId);
