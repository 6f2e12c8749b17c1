import type { ToolCatalog } from "../../agent/tools.ts";
import type { Lease } from "../../conversation/lease.ts";
import type { UserState } from "../../conversation/store.ts";
import type { StoredFile } from "../../domain/file.ts";
import type { Caller } from "../../domain/inbound.ts";
import type { ReplyWriter } from "../delivery/reply.ts";
import type { Decision } from "./decision.ts";

/** What the intake looked up for turn `traceId` while it was storing it. */
export interface Prefetch {
  traceId: string;
  userState: UserState;
  catalog: Promise<ToolCatalog> | undefined;
  isUserIndexed: boolean;
}

/** The state of one attempt at one turn. */
export interface TurnContext {
  lease: Lease;
  reply: ReplyWriter;
  prefetch: Prefetch | undefined;
  /** The message's files, if an earlier invocation of this turn has stored them. */
  storedFiles?: StoredFile[];
}

/** The turn continues in a queue invocation. */
export interface Handoff {
  /** Whether that invocation starts with all the text that this one appended to the reply. */
  keepsText: boolean;
}

/** Maps every error to a result that the user can see. Rejects only if the lease is lost. */
export type ExecuteTurn = (context: TurnContext) => Promise<Decision | Handoff>;

/** Returns the caller's tools, including the assistant's local tools. Never rejects. */
export type LoadCatalog = (caller: Caller, userMessage: string) => Promise<ToolCatalog>;
