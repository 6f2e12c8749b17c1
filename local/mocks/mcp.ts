// An MCP server on the official 1.x SDK, served over Streamable HTTP with sessions.
import { randomUUID } from "node:crypto";
import type { Server } from "@modelcontextprotocol/sdk/server/index.js";
import type { WebStandardStreamableHTTPServerTransport as Transport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import type { CallToolResult, Tool } from "@modelcontextprotocol/sdk/types.js";
import { createCache } from "../../shared/lib/cache.ts";
import type { Entra } from "./entra.ts";
import {
  type MockContext,
  MockHttpError,
  type MockRequest,
  type MockResponse,
  MockService,
  pushBounded,
} from "./service.ts";

export interface ToolRun {
  name: string;
  arguments: Record<string, unknown>;
  /** The object id of the user whose token the call carried. */
  user: string | undefined;
  headers: Record<string, string | string[] | undefined>;
  /** Aborts when the client cancels the call. */
  signal: AbortSignal;
  reportProgress(message: string): Promise<void>;
}

export interface McpTool extends Partial<Tool> {
  name: string;
  /** Shorthand for the `readOnlyHint` annotation. */
  readOnly?: boolean;
  /** A returned string becomes one text block, and a thrown error becomes a JSON-RPC error. */
  run?(args: ToolRun["arguments"], run: ToolRun): CallToolResult | string | Promise<CallToolResult | string>;
}

export interface McpOptions {
  tools?: McpTool[] | ((user: string | undefined) => McpTool[]);
  /** Creates each session's server, instead of `tools`. */
  createServer?: () => Pick<Server, "connect">;
  pageSize?: number;
  /** Responds with JSON instead of an event stream. */
  json?: boolean;
  /** Requires a token for this audience. */
  audience?: string;
  /** Requires these headers, named in lower case. */
  headers?: Record<string, string>;
}

interface MockSession {
  transport: Transport;
  user: string | undefined;
}

/** The SDK takes longer to load than all other mocks together, and many tests mount no MCP server. */
async function loadSdk() {
  const [server, transport, types, { AjvJsonSchemaValidator }] = await Promise.all([
    import("@modelcontextprotocol/sdk/server/index.js"),
    import("@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js"),
    import("@modelcontextprotocol/sdk/types.js"),
    import("@modelcontextprotocol/sdk/validation/ajv"),
  ]);
  return { ...server, ...transport, ...types, jsonSchemaValidator: new AjvJsonSchemaValidator() };
}

let sdk: ReturnType<typeof loadSdk> | undefined;

/** Serializes search results in the format of Microsoft Learn. */
export const formatSearchResults = (pages: { title: string; url: string; content: string }[]): string =>
  JSON.stringify({ results: pages.map(({ url, ...page }) => ({ ...page, contentUrl: url })) });

/** Returns a fault's `when` predicate for a JSON-RPC method such as `tools/call`. */
export const matchRpcMethod =
  (method: string) =>
  ({ json }: MockRequest): boolean =>
    (json as { method?: string } | undefined)?.method === method;

export class McpMock extends MockService {
  readonly url: string;
  /** May be changed while the server runs. */
  readonly options: McpOptions;
  readonly runs: ToolRun[] = [];
  readonly #entra: Entra;
  readonly #sdk: ReturnType<typeof loadSdk>;
  readonly #sessions = createCache<string, MockSession>({
    max: 2000,
    disposeAfter: ({ transport }) => void transport.close(),
  });

  constructor(context: MockContext, entra: Entra, path: string, options: McpOptions) {
    super(context);
    this.url = this.origin + path;
    this.#entra = entra;
    this.options = options;
    sdk ??= loadSdk();
    this.#sdk = sdk;
  }

  get sessionCount(): number {
    return this.#sessions.size;
  }

  expireSessions(): void {
    this.#sessions.clear();
  }

  override reset(): void {
    super.reset();
    this.runs.length = 0;
  }

  protected async handleRequest({ method, headers, token, json }: MockRequest): Promise<MockResponse> {
    const { audience, headers: requiredHeaders = {} } = this.options;
    const user = audience
      ? ((await this.#entra.signer.requireToken(token, audience)).oid as string | undefined)
      : undefined;
    if (Object.entries(requiredHeaders).some(([name, value]) => headers[name] !== value)) {
      throw new MockHttpError(401, "Unauthorized", "A required header is missing or invalid");
    }
    if (method === "GET") return { status: 405 };

    const sessionId = headers["mcp-session-id"];
    const session = sessionId ? this.#sessions.get(String(sessionId)) : await this.#openSession(user);
    if (!session)
      return { status: 404, json: { jsonrpc: "2.0", id: null, error: { code: -32001, message: "Session not found" } } };
    if (session.user !== user) throw new MockHttpError(403, "Forbidden", "The session belongs to another user");
    const request = new Request(this.url, { method, headers: headers as Record<string, string> });
    const response = await session.transport.handleRequest(request, { parsedBody: json });
    return { status: response.status, headers: Object.fromEntries(response.headers), body: response.body ?? undefined };
  }

  async #openSession(user: string | undefined): Promise<MockSession> {
    const { WebStandardStreamableHTTPServerTransport } = await this.#sdk;
    const transport: Transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: this.options.json,
      onsessioninitialized: (id) => void this.#sessions.set(id, { transport, user }),
      onsessionclosed: (id) => void this.#sessions.delete(id),
    });
    await (this.options.createServer?.() ?? (await this.#createServer(user))).connect(transport);
    return { transport, user };
  }

  async #createServer(user: string | undefined): Promise<Server> {
    const { Server, CallToolRequestSchema, ListToolsRequestSchema, ErrorCode, McpError, jsonSchemaValidator } =
      await this.#sdk;
    const server = new Server({ name: "mock", version: "1.0.0" }, { capabilities: { tools: {} }, jsonSchemaValidator });
    const getTools = (): McpTool[] => {
      const { tools = [] } = this.options;
      return typeof tools === "function" ? tools(user) : tools;
    };

    server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
      const allTools = getTools();
      const start = Number(params?.cursor ?? 0);
      if (!(start >= 0 && start <= allTools.length)) throw new McpError(ErrorCode.InvalidParams, "Invalid cursor");
      const end = start + (this.options.pageSize ?? allTools.length);
      return {
        tools: allTools.slice(start, end).map(toListedTool),
        nextCursor: end < allTools.length ? String(end) : undefined,
      };
    });

    server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, requestInfo, sendNotification }) => {
      const { name, arguments: args = {}, _meta } = params;
      const tool = getTools().find((candidate) => candidate.name === name);
      if (!tool) throw new McpError(ErrorCode.InvalidParams, `Unknown tool: ${name}`);
      const progressToken = _meta?.progressToken;
      let progressCount = 0;
      const reportProgress = async (message: string): Promise<void> => {
        if (progressToken === undefined) return;
        await sendNotification({
          method: "notifications/progress",
          params: { progressToken, progress: ++progressCount, message },
        });
      };
      const run = { name, arguments: args, user, headers: requestInfo?.headers ?? {}, signal, reportProgress };
      pushBounded(this.runs, run, this.maxRecords);
      const result = (await tool.run?.(args, run)) ?? "Done.";
      return typeof result === "string" ? { content: [{ type: "text", text: result }] } : result;
    });
    return server;
  }
}

function toListedTool({ run: _, readOnly, ...tool }: McpTool): Tool {
  return {
    inputSchema: { type: "object", properties: {} },
    ...(readOnly && { annotations: { readOnlyHint: true } }),
    ...tool,
  };
}
