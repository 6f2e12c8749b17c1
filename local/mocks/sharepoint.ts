// The files that need a token: SharePoint download links without `tempauth`, and Graph's route for a shared item.
import { randomUUID } from "node:crypto";
import type { Entra } from "./entra.ts";
import {
  createNotFoundError,
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
} from "./service.ts";
import type { Attachment } from "./teams/connector.ts";
import { AGENT, APP_ID, TENANT_ID } from "./tenant.ts";

const SHARE_ROUTE = /^\/graph\/v1\.0\/shares\/u!([\w-]+)\/driveItem\/content$/;

export class MockSharePoint extends MockService {
  readonly settings = { GRAPH_ENDPOINT: `${this.origin}/graph` };
  /** An administrator can turn pre-authenticated links off. */
  acceptsTempAuth = true;
  readonly #entra: Entra;
  readonly #files = new Map<string, Uint8Array | string>();

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  /** An agent identity gets `link: "none"`: its attachment has only `contentUrl`. */
  createFileAttachment(name: string, content: Uint8Array | string, link: "bare" | "tempauth" | "none"): Attachment {
    const uniqueId = randomUUID();
    this.#files.set(uniqueId, content);
    const downloadUrl = `${this.origin}/sharepoint/download/${uniqueId}${link === "tempauth" ? "?tempauth=1" : ""}`;
    return {
      contentType: "application/vnd.microsoft.teams.file.download.info",
      name,
      contentUrl: `${this.origin}/sharepoint/Chat Files/${uniqueId}`,
      content: { uniqueId, tenantId: TENANT_ID, ...(link !== "none" && { downloadUrl }) },
    };
  }

  override reset(): void {
    super.reset();
    this.acceptsTempAuth = true;
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    const { path, query, token } = request;
    const { signer } = this.#entra;
    const shareId = SHARE_ROUTE.exec(path)?.[1];
    const fileId = (shareId ? Buffer.from(shareId, "base64url").toString() : path).split("/").at(-1) ?? "";
    if (shareId) {
      const { oid } = await signer.requireToken(token, this.settings.GRAPH_ENDPOINT);
      if (oid !== AGENT.userId) throw new MockHttpError(403, "accessDenied", "The item is not shared with the caller.");
      return { status: 302, headers: { location: `${this.origin}/sharepoint/download/${fileId}?tempauth=1` } };
    }
    const body = path.startsWith("/sharepoint/download/") ? this.#files.get(fileId) : undefined;
    if (body === undefined) throw createNotFoundError(request);
    if (token || !query.has("tempauth") || !this.acceptsTempAuth) {
      const { appid, appidacr } = await signer.requireToken(token, this.origin);
      if (appid !== APP_ID || appidacr === "1")
        throw new MockHttpError(401, "Unauthorized", "Unsupported app only token.");
    }
    return { status: 200, body };
  }
}
