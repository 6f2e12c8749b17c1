// The public types of `teams-mcp-agent/testing`. They import nothing, so the mocks' internals can change.

export interface TestAgentOptions {
  /** The directory that contains `functions/index.ts` and `host.json`. Defaults to the current directory. */
  projectDirectory?: string;
  /** A module to use in place of `shared/assistant.ts`, relative to `projectDirectory`. */
  assistantFile?: string;
  /** The app's environment variables, in addition to those for the mocks. `process.env` is not inherited. */
  settings?: Readonly<Record<string, string>>;
  /** Mock MCP servers to start and connect: the tools of each, by server name. */
  mcpServers?: Readonly<Record<string, readonly MockTool[]>>;
}

export interface MockTool {
  name: string;
  description: string;
  readOnly?: boolean;
  run(args: Record<string, unknown>): string | Promise<string>;
}

/** What the agent sent to the model in one step of a turn. */
export interface ModelRequest {
  instructions: string;
  messages: readonly { role: "user" | "assistant" | "tool"; text: string }[];
  tools: readonly { name: string; description: string }[];
  /** The latest user message. */
  question: string;
  /** The tool results that follow `question`. */
  toolResults: readonly string[];
}

/** A string is a final answer. */
export type ModelResponse = string | { text?: string; toolCalls?: readonly { name: string; arguments?: object }[] };

export type ModelStep = ModelResponse | ((request: ModelRequest) => ModelResponse | Promise<ModelResponse>);

/** A message from the agent, as Teams displays it. */
export interface AgentMessage {
  id: string;
  text: string;
  citations: readonly { position: number; name: string; url?: string }[];
  suggestedActions: readonly string[];
  /** The Adaptive Card of an approval or a clarification. */
  card: Record<string, unknown> | undefined;
}

export interface TestChatOptions {
  /** Defaults to `personal`. */
  scope?: "personal" | "groupChat" | "channel";
  /** The same name always denotes the same user. */
  userName?: string;
}

/** One user in one conversation. Each action waits for its turn to finish, and returns the last new message. */
export interface AgentChat {
  /** The agent's messages that this user can see, oldest first. */
  readonly messages: readonly AgentMessage[];
  sendMessage(text: string, files?: readonly { name: string; content: string | Uint8Array }[]): Promise<AgentMessage>;
  clickButton(message: AgentMessage, title: string, inputs?: Record<string, unknown>): Promise<AgentMessage>;
  installApp(): Promise<AgentMessage>;
  /** Returns the same conversation for another user. */
  asUser(userName: string): AgentChat;
}

export interface TestAgent extends AsyncDisposable {
  /**
   * Replaces the model's script. Each model request consumes one step. The chat action in progress rejects if no step
   * is left, if a step throws, or if it calls a tool that the agent did not offer.
   */
  scriptModel(...steps: ModelStep[]): void;
  /** Starts a new conversation. */
  createChat(options?: TestChatOptions): AgentChat;
  /** Excludes the requests for follow-up suggestions and summaries, which consume no step. */
  readonly modelRequests: readonly ModelRequest[];
  /** The app's stdout and stderr. */
  readonly log: string;
  close(): Promise<void>;
}
