// The Bot Connector's routes that read a member and find a personal chat.
import * as z from "zod";
import type { Entra } from "../entra.ts";
import {
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
  parseOrReject,
} from "../service.ts";
import { AGENT_MESSAGING_APP_ID, CONNECTOR_AUDIENCE, getObjectId, TENANT_ID } from "../tenant.ts";

export const ROSTER_ROUTE = /^\/connector\/[^/]+\/v3\/conversations(?:\/[^/]+\/members\/([^/]+))?$/;

const createConversationSchema = z.object({
  members: z.tuple([z.object({ id: z.string() })]),
  channelData: z.object({ tenant: z.object({ id: z.literal(TENANT_ID) }) }),
});

export class MockRoster extends MockService {
  /** By user id. Other users are ordinary members of the tenant. */
  readonly members = new Map<string, { tenantId?: string; userRole?: string }>();
  /** By user id. Other users have not installed the app personally. */
  readonly personalChatIds = new Map<string, string>();
  readonly #entra: Entra;

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  protected async handleRequest({ path, token, json }: MockRequest): Promise<MockResponse> {
    await this.#entra.signer.requireToken(token, CONNECTOR_AUDIENCE, AGENT_MESSAGING_APP_ID);
    const userId = decodeURIComponent(ROSTER_ROUTE.exec(path)?.[1] ?? "");
    if (userId) {
      const member = { id: userId, aadObjectId: getObjectId(userId), tenantId: TENANT_ID, userRole: "user" };
      return { status: 200, json: { ...member, ...this.members.get(userId) } };
    }
    const id = this.personalChatIds.get(parseOrReject(createConversationSchema, json, "BadArgument").members[0].id);
    if (!id) throw new MockHttpError(403, "ForbiddenOperationException", "The app is not installed for this user.");
    return { status: 201, json: { id } };
  }
}
