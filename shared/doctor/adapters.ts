import type { Model } from "../agent/model.ts";
import type { PromptShield } from "../agent/shield.ts";
import type { ToolCatalog, ToolRequest } from "../agent/tools.ts";
import type { FileStore, Queues, Store, UserStore } from "../conversation/store.ts";
import type { UserTokenService } from "../domain/credentials.ts";
import type { Caller } from "../domain/inbound.ts";

export interface StorageAdapters {
  store: Store;
  userStore: UserStore;
  queues: Queues;
  fileStore: FileStore;
}

/** Each method makes one request, and rejects if it fails. */
export interface BotAdapter {
  /** The names of the OAuth connections that the settings refer to. */
  oauthConnections: readonly string[];
  fetchBotToken(): Promise<unknown>;
  /** Undefined if the bot authenticates with a client secret, whose tokens SharePoint rejects. */
  fetchSharePointToken: (() => Promise<unknown>) | undefined;
  fetchSigningKeys(): Promise<unknown>;
  createSignInCard(caller: Caller, connection: string): Promise<unknown>;
}

export interface ToolAdapter {
  userTokenService: UserTokenService;
  /** `gatewayToken` replaces the user's Agent 365 token. Rejects if `TOOLING_MANIFEST` is invalid. */
  discoverTools(request: ToolRequest, userTokenService: UserTokenService, gatewayToken?: string): Promise<ToolCatalog>;
  /** Returns the title of a server that `MCP_SERVERS` does not list. */
  getServerTitle(serverName: string): string;
}

/** The adapters for one run. They must be new, because a cached token or tool list would hide a failure. */
export interface DoctorAdapters {
  /** Throws if the storage settings are invalid. */
  getStorage(): StorageAdapters;
  bot: BotAdapter;
  tools: ToolAdapter;
  /** One model for each deployment, without failover. The primary deployment is first. */
  models: readonly Model[];
  shield: PromptShield | undefined;
}
