// The composition root: creates the adapters and passes them to the code that uses them.
import type { Assistant } from "./agent/local-tool.ts";
import type { PromptShield } from "./agent/shield.ts";
import type { DoctorAdapters } from "./doctor/adapters.ts";
import type { DoctorResponse } from "./doctor/index.ts";
import type { Credentials } from "./domain/credentials.ts";
import { readFileContent } from "./files/index.ts";
import { createCredentials } from "./identity/index.ts";
import { runWhenIdle } from "./lib/idle.ts";
import { createToolService, type ToolService } from "./mcp/index.ts";
import { getServerTitle } from "./mcp/names.ts";
import { createModel, getDeploymentConfigs, type ModelAdapter } from "./model/index.ts";
import { createOperator, type Operator } from "./operator/index.ts";
import { type Environment, readSettings, type Settings } from "./settings.ts";
import { createStorage, type Storage } from "./storage/index.ts";
import { createBotIdentity } from "./teams/bot-identity.ts";
import { SHAREPOINT_SCOPE } from "./teams/download.ts";
import { createTeams, type MessagesEndpoint, type Teams } from "./teams/index.ts";
import { listOAuthConnections } from "./teams/sign-in.ts";
import { discoverSigningKeys } from "./teams/signing-keys.ts";
import { createTokenService } from "./teams/token-service.ts";
import { startTelemetry, type Telemetry } from "./telemetry/index.ts";
import { createShield, createThreatReports, type ThreatReports } from "./threat/index.ts";
import { createHistoryUploader } from "./threat/upload.ts";
import { createTurnEngine, type TurnEngine } from "./turns/engine.ts";

const PRELOAD_DELAY_MS = 1000;

export interface AppOptions {
  assistant: Assistant;
  /** The source of the settings. Defaults to `process.env`. */
  environment?: Environment;
}

/** The handlers behind the app's triggers. */
export interface App {
  handleMessage: MessagesEndpoint;
  engine: TurnEngine;
  threatReports: ThreatReports;
  operator: Operator;
  /** Checks each service. Tools are listed for `user`, a Teams user id, if it is given. */
  runDoctor(user: string | undefined): Promise<DoctorResponse>;
  start(): Promise<void>;
  stop(): Promise<void>;
}

export interface Adapters {
  credentials: Credentials;
  storage: Storage;
  teams: Teams;
  toolService: ToolService;
  model: ModelAdapter;
  shield: PromptShield | undefined;
}

/** Makes no request and loads no SDK. */
export function createAdapters(settings: Settings): Adapters {
  const credentials = createCredentials(settings);
  const storage = createStorage(settings, credentials);
  const teams = createTeams(settings, credentials, storage.queues.enqueueNotice);
  return {
    credentials,
    teams,
    storage,
    toolService: createToolService(settings, { credentials, signIns: teams.signIns }),
    model: createModel(settings, credentials),
    shield: createShield(settings, credentials),
  };
}

/** Unlike `createAdapters`, defers the constructors that can throw, so that an invalid setting fails only its check. */
export function createDoctorAdapters(settings: Settings): DoctorAdapters {
  const credentials = createCredentials(settings);
  const botIdentity = createBotIdentity(settings, credentials);
  const tokenService = createTokenService(settings, botIdentity);
  return {
    getStorage() {
      const storage = createStorage(settings, credentials);
      return {
        store: storage.store,
        userStore: storage.userStore,
        queues: storage.queues,
        fileStore: storage.fileStore,
      };
    },
    bot: {
      oauthConnections: listOAuthConnections(settings),
      fetchBotToken: () => botIdentity.getHeaders(),
      fetchSharePointToken: settings.BOT_CLIENT_SECRET ? undefined : () => credentials.getBotToken(SHAREPOINT_SCOPE),
      fetchSigningKeys: () => discoverSigningKeys(settings.BOT_OPENID_METADATA_URL)(""),
      createSignInCard: (caller, connection) => tokenService.createSignInCard(caller, connection),
    },
    tools: {
      userTokenService: tokenService,
      discoverTools: async (request, signIns, token) =>
        createToolService(settings, { credentials, signIns }).addToolServersToAgent(request, { token }),
      getServerTitle,
    },
    models: getDeploymentConfigs(settings).map(({ endpoint, name, key }) => {
      const overrides = { AZURE_OPENAI_ENDPOINT: endpoint, AZURE_OPENAI_DEPLOYMENT: name, AZURE_OPENAI_API_KEY: key };
      return createModel({ ...settings, ...overrides, AZURE_OPENAI_FALLBACK_DEPLOYMENT: undefined }, credentials);
    }),
    shield: createShield(settings, credentials),
  };
}

/** Throws a `SettingsError` that names every invalid setting. */
export function createApp({ assistant, environment = process.env }: AppOptions): App {
  const settings = readSettings(environment);
  const { credentials, storage, teams, toolService, model, shield } = createAdapters(settings);
  // In the order in which a turn needs them. Each loads during one of the network waits of the first tool discovery.
  const pendingPreloads = [storage.preload, toolService.preload, model.preload];
  const preloadSdks = (): void => runWhenIdle(pendingPreloads.splice(0));
  const engine = createTurnEngine({
    settings,
    assistant,
    store: storage.store,
    queues: storage.queues,
    userStore: storage.userStore,
    usageStore: storage.usageStore,
    fileStore: storage.fileStore,
    model,
    shield,
    replyService: teams.replyService,
    credentials,
    userTokens: teams.signIns,
    uploadHistory: createHistoryUploader(settings),
    findTools(request) {
      preloadSdks();
      return toolService.addToolServersToAgent(request);
    },
    fileReader: { download: teams.downloadFile, read: readFileContent },
  });
  /** The `wake` queue also carries the notices that Teams could not take. */
  const routeNotices =
    (handleRecovery: TurnEngine["handleRecoveryMessage"]) =>
    async (message: unknown): Promise<void> => {
      if (!(await teams.resumeNotice(message))) await handleRecovery(message);
    };
  let telemetry: Telemetry | undefined;
  return {
    async start() {
      telemetry = await startTelemetry(settings, credentials);
      // For an instance that starts without a request, such as an always-ready one.
      setTimeout(preloadSdks, PRELOAD_DELAY_MS).unref();
    },
    async stop() {
      await engine.shutDown();
      await telemetry?.close();
    },
    handleMessage: teams.createEndpoint(engine.inbox),
    engine: {
      ...engine,
      handleRecoveryMessage: routeNotices(engine.handleRecoveryMessage),
      requeueRecoveryMessage: routeNotices(engine.requeueRecoveryMessage),
    },
    threatReports: createThreatReports(settings, { store: storage.store, backlog: storage.reportBacklog }),
    operator: createOperator(settings, { adminStore: storage.adminStore, store: storage.store }, teams.replyService),
    runDoctor: async (userId) => {
      const { handleDoctorRequest } = await import("./doctor/index.ts");
      return handleDoctorRequest(createDoctorAdapters(settings), { settings, assistant, userId });
    },
  };
}
