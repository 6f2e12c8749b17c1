// Agent 365: the gateway that lists a user's MCP servers, and the threat-protection endpoint that receives chat history.
import * as z from "zod";
import type { Entra } from "./entra.ts";
import {
  createNotFoundError,
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
  parseOrReject,
  pushBounded,
} from "./service.ts";
import { CONNECTIONS } from "./teams/user-tokens.ts";
import { AGENT365_AUDIENCE } from "./tenant.ts";

export interface GatewayEntry {
  mcpServerName: string;
  url: string;
  audience?: string;
  scope?: string;
  /** Anything but `Ready` means that a connection is missing. */
  connectivityStatus?: string;
  missingConnectionsUrl?: string;
  /** If set, only the users with these object ids get the entry. */
  users?: string[];
}

export class GatewayMock extends MockService {
  readonly settings = {
    AGENT365_ENDPOINT: this.origin,
    BOT_OAUTH_CONNECTION: CONNECTIONS.agent365,
    BOT_SSO_CONNECTION: CONNECTIONS.sso,
  };
  /** Keyed by server name. */
  readonly entries = new Map<string, GatewayEntry>();
  /** Older gateways return a bare array. */
  responseFormat: "wrapped" | "array" = "wrapped";
  readonly #entra: Entra;

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    const agentId = /^\/agents\/v2\/([^/]+)\/mcpServers$/.exec(request.path)?.[1];
    if (!agentId || request.method !== "GET") throw createNotFoundError(request);
    const { appid, oid } = await this.#entra.signer.requireToken(request.token, AGENT365_AUDIENCE);
    if (agentId !== appid) throw new MockHttpError(403, "Forbidden", "The token was not issued to this agent");
    const mcpServers = [...this.entries.values()]
      .filter(({ users }) => users?.includes(String(oid)) ?? true)
      .map(({ users: _, ...entry }) => ({ id: entry.mcpServerName, connectivityStatus: "Ready", ...entry }));
    if (this.responseFormat === "array") return { status: 200, json: mcpServers };
    const pending = mcpServers.find(({ connectivityStatus }) => connectivityStatus !== "Ready");
    const { connectivityStatus = "Ready", missingConnectionsUrl = null } = pending ?? {};
    return { status: 200, json: { mcpServers, allConnectionsUrl: null, missingConnectionsUrl, connectivityStatus } };
  }
}

const idSchema = z.string().min(1);
const threatReportSchema = z.object({
  conversationId: idSchema,
  messageId: idSchema,
  userMessage: z.string().min(1),
  chatHistory: z.array(
    z.object({ id: idSchema, role: idSchema, content: z.string(), timestamp: z.iso.datetime({ offset: true }) }),
  ),
});

export type ThreatReport = z.infer<typeof threatReportSchema>;

export class ThreatProtectionMock extends MockService {
  readonly reports: ThreatReport[] = [];
  onReport: ((report: ThreatReport) => void) | undefined;

  override reset(): void {
    super.reset();
    this.reports.length = 0;
  }

  protected handleRequest(request: MockRequest): MockResponse {
    if (request.method !== "POST" || !request.path.endsWith("/chat-message")) throw createNotFoundError(request);
    const report = parseOrReject(threatReportSchema, request.json, "BadRequest");
    pushBounded(this.reports, report, this.maxRecords);
    this.onReport?.(report);
    return { status: 200 };
  }
}
