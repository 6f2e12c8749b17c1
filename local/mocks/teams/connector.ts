// The Bot Connector's REST routes, and the download URLs of attachments.
import { randomUUID } from "node:crypto";
import { createCache } from "../../../shared/lib/cache.ts";
import type { Entra } from "../entra.ts";
import {
  createNotFoundError,
  type KeyValueStore,
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
} from "../service.ts";
import { AGENT_MESSAGING_APP_ID, CONNECTOR_AUDIENCE } from "../tenant.ts";
import { MockConversations } from "./conversations.ts";

const AUDIENCES = [CONNECTOR_AUDIENCE, AGENT_MESSAGING_APP_ID, "https://botapi.skype.com"];
const ACTIVITIES_ROUTE = /^\/connector\/emea\/v3\/conversations\/([^/]+)\/activities(?:\/([^/]+))?\/?$/;
const PASTED_IMAGE_ROUTE = /^\/connector\/emea\/v3\/attachments\/([^/]+)\/views\/original$/;

export type Attachment = { contentType: string } & Record<string, unknown>;

export class MockConnector extends MockService {
  readonly conversations = new MockConversations({ maxRecords: this.maxRecords });
  readonly settings = { BOT_TRUSTED_SERVICE_URLS: this.origin, BOT_TRUSTED_FILE_HOSTS: new URL(this.origin).hostname };
  /** The content of attachments, by id. */
  uploads: KeyValueStore<Uint8Array> = createCache<string, Uint8Array>({
    maxSize: 200_000_000,
    sizeCalculation: ({ length }) => length + 1,
  });
  readonly #entra: Entra;

  constructor(context: MockContext, entra: Entra) {
    super(context);
    this.#entra = entra;
  }

  /** Creates a file attachment of a personal chat. Its download URL is pre-authenticated and rejects a token. */
  createFileAttachment(name: string, content: Uint8Array | string): Attachment {
    const uniqueId = this.#storeUpload(Buffer.from(content));
    return {
      contentType: "application/vnd.microsoft.teams.file.download.info",
      name,
      contentUrl: `${this.origin}/files/pages/${encodeURIComponent(name)}`,
      content: {
        downloadUrl: `${this.origin}/files/${uniqueId}?tempauth=1`,
        uniqueId,
        fileType: name.split(".").at(-1),
      },
    };
  }

  /** Creates the attachment of a pasted image. Its URL requires the bot's token. */
  createImageAttachment(bytes: Uint8Array): Attachment {
    const contentUrl = `${this.origin}/connector/emea/v3/attachments/${this.#storeUpload(bytes)}/views/original`;
    return { contentType: "image/*", contentUrl };
  }

  override reset(): void {
    super.reset();
    this.conversations.reset();
  }

  protected async handleRequest(request: MockRequest): Promise<MockResponse> {
    const { method, path, query, token, json } = request;
    if (path.startsWith("/files/")) {
      if (token)
        throw new MockHttpError(401, "Unauthorized", "A pre-authenticated download URL does not accept a token");
      return this.#serveUpload(request, path.slice("/files/".length));
    }
    await this.#entra.signer.requireToken(token, ...AUDIENCES);
    const imageId = PASTED_IMAGE_ROUTE.exec(path)?.[1];
    if (imageId) return this.#serveUpload(request, imageId);

    const [, conversationId, id] = ACTIVITIES_ROUTE.exec(path)?.map((part) => part && decodeURIComponent(part)) ?? [];
    const targeted = query.get("isTargetedActivity") === "true";
    if (!conversationId) throw createNotFoundError(request);
    if (method === "POST") return this.conversations.sendActivity(conversationId, json, { targeted, replyToId: id });
    if (method === "PUT" && id) return this.conversations.updateActivity(conversationId, id, json, { targeted });
    if (method === "DELETE" && id) return this.conversations.deleteActivity(conversationId, id, { targeted });
    throw createNotFoundError(request);
  }

  #storeUpload(bytes: Uint8Array): string {
    const id = randomUUID();
    this.uploads.set(id, bytes);
    return id;
  }

  #serveUpload(request: MockRequest, id: string): MockResponse {
    const body = this.uploads.get(id);
    if (!body) throw createNotFoundError(request);
    const headers = { "content-type": "application/octet-stream", "content-length": String(body.length) };
    return { status: 200, headers, body };
  }
}
