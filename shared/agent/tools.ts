// The port through which the agent loop finds and calls tools.
import type { ToolCallStatus } from "../domain/agent-state.ts";
import type { Source } from "../domain/citation.ts";
import type { StoredFile } from "../domain/file.ts";
import type { Address, Caller } from "../domain/inbound.ts";
import type { ImagePart } from "../domain/messages.ts";
import { AppError } from "../lib/errors.ts";
import type { JsonObject } from "../lib/json.ts";

/** The definition that the model receives. `name` and `parameters` satisfy the model API's restrictions. */
export interface ToolSpec {
  name: string;
  description: string;
  parameters: JsonObject;
}

/** The loop assigns a citation number to each part that has a `source`, and truncates `text` to its budget. */
export type ResultPart = { type: "text"; text: string; source?: Source } | ImagePart;

export interface ToolResult {
  status: ToolCallStatus;
  parts: readonly ResultPart[];
  /** The call certainly did not run, so repeating it is safe. */
  wasRejected?: boolean;
}

/** What an approval card needs besides the arguments, or a tool result that says why they are invalid. */
export type CallPreview = { schema: JsonObject; summary?: string } | { error: string };

/** The user who sent the request, as authenticated by the channel. */
export interface Asker {
  name: string;
  /** The Microsoft Entra object id. */
  objectId?: string;
  locale?: string;
  timeZone?: string;
}

export interface ToolAttachment extends StoredFile {
  /** Returns an image or a PDF as it was sent, and any other file as its extracted UTF-8 text. */
  read(): Promise<Buffer>;
}

/** The second argument of a local tool's `run`. */
export interface ToolContext {
  asker: Asker;
  conversation: {
    /** The Teams conversation id. */
    id: string;
    tenantId: string;
    scope: Address["scope"];
    /** Whether users other than the asker see the answer. */
    isShared: boolean;
  };
  /** The files of this request and of the earlier turns that it may recall, oldest first. */
  attachments: readonly ToolAttachment[];
  /**
   * Returns an Entra access token for `scope`, issued to the app's identity. With `as: "asker"`, which only a
   * `personal` tool may use, it is issued on behalf of the asker; if they have not signed in, it rejects, the user gets
   * a sign-in card, and the tool is called again afterwards. So call it before the tool changes anything.
   */
  getToken(scope: string, options?: { as: "app" | "asker" }): Promise<string>;
  /** Aborts when the user stops the answer or the turn times out. */
  signal: AbortSignal;
}

export class SignInRequiredError extends AppError<"sign-in-required"> {
  readonly connection: string;
  readonly toolTitle: string;

  constructor(connection: string, toolTitle = "") {
    super("sign-in-required", `the user has not signed in to connection "${connection}"`);
    this.connection = connection;
    this.toolTitle = toolTitle;
  }
}

export interface CallContext {
  signal: AbortSignal;
  onProgress(text: string): void;
  /** For local tools. */
  turn: Omit<ToolContext, "signal">;
}

export interface Tool extends ToolSpec {
  /** `<server name>/<the server's name for the tool>`. Used in policies, grants and logs. */
  id: string;
  /** Display names. */
  serverTitle: string;
  title: string;
  access: "read" | "write";
  /** Whether the tool acts with the asker's own token or returns their own data. */
  personal: boolean;
  /** Whether its server is on the Agent 365 gateway, where threat protection inspects each call. */
  isOnGateway?: boolean;
  /** Whether its results contain no private data: the operator marked its server `public`. */
  isPublic: boolean;
  /** Whether its arguments stay in the organization: it is local, on the Agent 365 gateway, or marked `internal`. */
  isInternal: boolean;
  /** Whether its results contain neither private data nor text that a third party wrote. */
  isTrusted?: boolean;
  /** The host of its server. */
  host?: string;
  /** Whether no standing approval may cover it: it is marked destructive, or its TOOL_POLICY is `ask`. */
  alwaysAsks?: boolean;
  /** Validates `args` before the user is asked to approve them. Has no effect, and never rejects. */
  preview?(args: JsonObject): Promise<CallPreview>;
  /** A failure is a result. Rejects only with `signal.reason` or `SignInRequiredError`. Sends a write at most once. */
  call(args: JsonObject, context: CallContext): Promise<ToolResult>;
}

/** A server whose tools are missing from this turn. */
export type UnavailableServer = { serverTitle: string } & (
  | { reason: "down" | "denied" }
  /** A downstream connection is missing. The user can create it at `link`. */
  | { reason: "not-connected"; link?: string }
  /** If `required`, the turn waits for the sign-in. Otherwise the model may request it. */
  | { reason: "sign-in"; connection: string; required: boolean }
);

/** The tools that one user may use in one turn. Only `listTools` takes time proportional to `size`. */
export interface ToolCatalog {
  size: number;
  unavailableServers: readonly UnavailableServer[];
  listTools(): readonly Tool[];
  getTool(name: string): Tool | undefined;
  /**
   * Selects the tools to show the model: all of a small catalog; otherwise those in `previousNames`, in that order,
   * followed by the best matches for `query`. Leaves at least 16 of the model's 128 slots free.
   */
  selectTools(query: string, previousNames: readonly string[]): readonly Tool[];
  /** Returns the best match first. */
  searchTools(query: string, limit: number): readonly Tool[];
  /** Returns one line for each server, which tells the model what a search can find. */
  describeServers(): string;
  /** Excludes a tool whose definition the model API rejected, in this and later turns. */
  removeTool(name: string): void;
}

export interface ToolRequest extends Caller {
  /** The user's text, for the threat-detection headers. */
  userMessage: string;
  localTools: readonly Tool[];
}

/** Never rejects: a server that fails is listed in `unavailableServers`. */
export type FindTools = (request: ToolRequest) => Promise<ToolCatalog>;
