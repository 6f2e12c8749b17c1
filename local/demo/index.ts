// The offline demo: a rule-based model and three MCP servers, installed on the mocks.
import { CONNECTIONS, type Mocks, type ModelCall, type ModelReply, type TestUser } from "../mocks/index.ts";
import type { Manual } from "./manual.ts";
import { CALENDAR_TITLE, chooseResponse, suggestFollowUps, summarizeHistory } from "./rules.ts";
import { createCalendarTools, createDocsServer, createHelpdeskTools, type TicketStore } from "./servers.ts";

export const DEMO_DEPLOYMENT = "demo";
const CALENDAR_CONNECTION = "calendar";
const CALENDAR_AUDIENCE = "api://demo-calendar";
const HELPDESK_TITLE = "Helpdesk";
/** The service behind each OAuth connection, for the sign-in dialog. */
export const DEMO_SERVICE_NAMES: ReadonlyMap<string, string> = new Map([
  [CALENDAR_CONNECTION, CALENDAR_TITLE],
  [CONNECTIONS.agent365, `${HELPDESK_TITLE} (Agent 365)`],
]);
/** Long enough for a user to see an answer stream, and to stop a long one. */
const STREAM_DELAYS = { firstTokenMs: 250, tokenMs: 12 };

function runDemoStep({ question, messages, tools, toolResults }: ModelCall): ModelReply {
  const userMessages = messages.filter(({ role }) => role === "user");
  const [toolName, result] = [messages.flatMap(({ calls }) => calls).at(-1)?.name, toolResults.at(-1)];
  const response = chooseResponse({
    message: question,
    previousMessages: userMessages.slice(0, -1).map(({ text }) => text),
    mediaKinds: userMessages.at(-1)?.media.map(({ kind }) => (kind === "image" ? "image" : "PDF")) ?? [],
    toolNames: tools.map(({ name }) => name),
    lastToolCall: toolName && result !== undefined ? { toolName, result } : undefined,
  });
  return { ...STREAM_DELAYS, ...("text" in response ? response : { calls: [response] }) };
}

export interface DemoOptions {
  manual: Manual;
  docsUrl: string;
  users: readonly TestUser[];
  tickets: TicketStore;
}

export function installDemo(mocks: Mocks, { manual, docsUrl, users, tickets }: DemoOptions): void {
  const { model, userTokens } = mocks;
  model.deployments.add(DEMO_DEPLOYMENT);
  model.script = runDemoStep;
  model.completionScript = ({ schema, question }) =>
    schema ? JSON.stringify(suggestFollowUps(question)) : summarizeHistory(question);

  mocks.mountMcpServer("docs", {
    title: "Project docs",
    public: true,
    internal: true,
    createServer: () => createDocsServer(manual, docsUrl),
  });
  mocks.mountGatewayServer(HELPDESK_TITLE, { tools: createHelpdeskTools(users, tickets) });
  mocks.mountMcpServer("calendar", {
    title: CALENDAR_TITLE,
    internal: true,
    auth: { type: "oauth", connection: CALENDAR_CONNECTION },
    audience: CALENDAR_AUDIENCE,
    tools: createCalendarTools(users),
  });
  userTokens.connections.set(CALENDAR_CONNECTION, CALENDAR_AUDIENCE);
  userTokens.initiallySignedOutConnections.add(CALENDAR_CONNECTION);
}
