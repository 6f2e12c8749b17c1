// `teams-mcp-agent/testing`: runs a project's built app against Azurite and the mocks, with a scripted model.
import { hash } from "node:crypto";
import { resolve } from "node:path";
import { createAdapters } from "../../shared/app.ts";
import { readSettings } from "../../shared/settings.ts";
import { startAzurite } from "../azurite.ts";
import { buildApp } from "../build/app.ts";
import { startFunctions } from "../functions-process.ts";
import { type BotMessage, CONNECTIONS, createTestUser, type Mocks, startMocks, TestChat } from "../mocks/index.ts";
import { ModelScript } from "./model-script.ts";
import type { AgentChat, TestAgent, TestAgentOptions } from "./types.ts";

export type * from "./types.ts";

const MAX_DIAGNOSTIC_LOG_LENGTH = 3000;

function buildTestApp({ projectDirectory = ".", assistantFile }: TestAgentOptions): Promise<string> {
  const outputDirectory = assistantFile && `dist/.test-apps/${hash("sha256", assistantFile).slice(0, 12)}`;
  return buildApp({ projectDirectory: resolve(projectDirectory), assistantFile, outputDirectory });
}

function createAgentChat(chat: TestChat, mocks: Mocks, script: ModelScript): AgentChat {
  const waitForReply = (action: () => Promise<{ status: number }>): Promise<BotMessage> =>
    chat.waitForReply(action).finally(() => script.throwIfFailed());
  return {
    get messages() {
      return chat.messages;
    },
    sendMessage(text, files) {
      const attachments = files?.map(({ name, content }) => mocks.connector.createFileAttachment(name, content));
      return waitForReply(() => chat.sendMessage(text, { attachments }));
    },
    clickButton: (message, title, inputs) => waitForReply(() => chat.clickButton(message, title, inputs)),
    installApp: () =>
      waitForReply(async () => ({ status: Math.max(...(await chat.installApp()).map(({ status }) => status)) })),
    asUser: (userName) => createAgentChat(chat.asUser(createTestUser(userName)), mocks, script),
  };
}

/**
 * Builds the project if it has changed, and starts it in a child process with empty storage. Every service that the
 * library calls is a mock on loopback. Rejects with the app's output if the app fails to start.
 */
export async function startAgent(options: TestAgentOptions = {}): Promise<TestAgent> {
  await using services = new AsyncDisposableStack();
  const appDirectory = await buildTestApp(options);
  const azurite = services.adopt(await startAzurite(), (service) => service.close());
  const mocks = services.adopt(await startMocks(), (service) => service.close());
  const script = new ModelScript();
  mocks.model.script = (call) => script.respond(call);
  for (const [name, tools] of Object.entries(options.mcpServers ?? {}))
    mocks.mountMcpServer(name, { tools: [...tools] });

  const mockSettings = {
    ...mocks.settings,
    BOT_SSO_CONNECTION: CONNECTIONS.sso,
    AzureWebJobsStorage: azurite.connectionString,
  };
  let log = "";
  const functions = await startFunctions({
    appDirectory,
    environment: { SystemRoot: process.env.SystemRoot, ...mockSettings, ...options.settings },
    onOutput(text) {
      log += text;
    },
  });
  services.defer(() => functions.close());
  if (!(await functions.ready)) throw new Error(`The app exited during startup:\n${log}`);

  const { store } = createAdapters(readSettings(mockSettings)).storage;
  const getDiagnostics = (): string => `The app's log ends:\n${log.slice(-MAX_DIAGNOSTIC_LOG_LENGTH)}`;
  const runningServices = services.move();
  const close = (): Promise<void> => runningServices.disposeAsync();
  return {
    scriptModel: (...steps) => script.setSteps(steps),
    createChat({ scope, userName } = {}) {
      const user = userName === undefined ? undefined : createTestUser(userName);
      const chat = new TestChat(
        { ...mocks, store, getDiagnostics },
        { botUrl: `${functions.origin}/api/messages`, scope, user },
      );
      return createAgentChat(chat, mocks, script);
    },
    modelRequests: mocks.model.calls,
    get log() {
      return log;
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
