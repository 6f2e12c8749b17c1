// The built app in child processes, with a storage account and the mocks. Start one environment for each test file:
//
//   const environment = await startTestEnvironment();
//   afterAll(environment.close);
//   beforeEach(environment.reset);
//   it("answers", async () => {
//     expect((await environment.createChat().sendAndWaitForReply("Hello")).text).toContain("Hello");
//   });
import { type ChatOptions, type MockOptions, type Mocks, startMocks, TestChat } from "../../local/mocks/index.ts";
import { createCredentials } from "../../shared/identity/index.ts";
import { type HttpResponse, sendRequest } from "../../shared/lib/http.ts";
import { MINUTE } from "../../shared/lib/time.ts";
import { type Environment, readSettings } from "../../shared/settings.ts";
import { createStorage, type Storage } from "../../shared/storage/index.ts";
import { type AppInstance, startAppInstance } from "./instance.ts";
import { createStorageAccount } from "./storage-account.ts";
import { startTcpProxy, type TcpProxy } from "./tcp-proxy.ts";

export * from "../../local/mocks/index.ts";
export type { AppInstance };

export const FUNCTION_KEY = "test-function-key";

export interface TestEnvironmentOptions extends MockOptions {
  /** Runs before any instance starts, so the servers that it mounts are listed in `MCP_SERVERS`. */
  configureMocks?(mocks: Mocks): unknown;
  /** Overrides the default settings. A value of undefined removes a setting. */
  settings?: Environment;
  /** The number of instances to start. Defaults to 1. */
  instanceCount?: number;
  /** For measurements: runs dist/app with the polling interval of `host.json`, without the proxy or `advanceClock`. */
  productionDefaults?: boolean;
}

export interface TestEnvironment extends Omit<Mocks, "createChat" | "settings"> {
  /** The environment variables of a new instance. */
  readonly settings: Environment;
  /** The app's storage adapter. It bypasses `storageProxy`, as does `connectionString`. */
  storage: Storage;
  connectionString: string;
  storageProxy: TcpProxy;
  /** The running instances, oldest first. */
  readonly instances: AppInstance[];
  /** The oldest running instance. */
  readonly bot: AppInstance;
  /** The output of all instances, including exited ones, since the last `reset`. */
  readonly log: string;
  /** `program` is a bot to run instead of this app, such as a benchmark's peer. */
  startInstance(settings?: Environment, program?: string): Promise<AppInstance>;
  /** Kills every instance and starts one. */
  restartInstances(settings?: Environment): Promise<AppInstance>;
  /**
   * Moves the clocks of all instances and of the queues forward, and fires the timers that become due, including the
   * timeouts of requests in flight. The mocks and the test keep the real clock. `reset` does not undo it.
   */
  advanceClock(durationMs: number): Promise<void>;
  /** Defaults to a new personal chat. Its requests are distributed round-robin over the running instances. */
  createChat(options?: Partial<ChatOptions>): TestChat;
  /** Requests a route such as `/api/operator/...` with the function key. */
  requestRoute(path: string, method?: string): Promise<HttpResponse>;
}

export async function startTestEnvironment(options: TestEnvironmentOptions = {}): Promise<TestEnvironment> {
  const [account, mocks] = await Promise.all([createStorageAccount(), startMocks(options)]);
  const { connectionString } = account;
  const storageProxy = await startTcpProxy(connectionString);
  const storageSettings = readSettings({ ...mocks.settings, AzureWebJobsStorage: connectionString });
  const storage = createStorage(storageSettings, createCredentials(storageSettings));
  // dist/test-app is the app with fixture-assistant.ts in place of shared/assistant.ts.
  const appDirectory = options.productionDefaults ? "dist/app" : "dist/test-app";
  /** Maps every instance that was started to the length of its log at the last `reset`. */
  const logOffsets = new Map<AppInstance, number>();
  let clockOffsetMs = 0;
  let requestCount = 0;

  const killInstances = (): Promise<unknown> => Promise.all(environment.instances.map(({ kill }) => kill()));

  function getNextBotUrl(): string {
    const { instances } = environment;
    return (instances[requestCount++ % instances.length] ?? environment.bot).url;
  }

  function getDiagnostics(): string {
    const { connector, model, entra, userTokens, gateway } = mocks;
    const rejections = [connector, model, entra, userTokens, gateway].flatMap((mock) => mock.rejections.slice(-3));
    return `Rejected requests: ${rejections.join("; ") || "none"}\nEnd of the log:\n${environment.log.slice(-3000)}`;
  }

  const environment: TestEnvironment = {
    ...mocks,
    storage,
    connectionString,
    storageProxy,
    get settings() {
      return {
        ...mocks.settings,
        RUNNER_FUNCTION_KEY: FUNCTION_KEY,
        AzureWebJobsStorage: connectionString,
        // As in infra/main.bicep.
        ...(options.productionDefaults && { NODE_OPTIONS: "--max-semi-space-size=16" }),
        ...(!options.productionDefaults && {
          AzureWebJobsStorage: storageProxy.connectionString,
          AzureFunctionsJobHost__extensions__queues__maxPollingInterval: "00:00:00.200",
          TEST_CLOCK_OFFSET_MS: String(clockOffsetMs),
        }),
        ...options.settings,
      };
    },
    get instances() {
      return [...logOffsets.keys()].filter(({ isRunning }) => isRunning);
    },
    get bot() {
      const [oldestInstance] = environment.instances;
      if (!oldestInstance) throw new Error(`No instance is running\n${environment.log}`);
      return oldestInstance;
    },
    get log() {
      return [...logOffsets].map(([{ log }, offset]) => log.slice(offset)).join("");
    },
    async startInstance(settings, program) {
      const variables = { ...environment.settings, ...settings };
      const instance = await (program
        ? startAppInstance(variables, program)
        : startAppInstance(variables, "dist/runner/main.js", [appDirectory]));
      logOffsets.set(instance, 0);
      return instance;
    },
    async restartInstances(settings) {
      await killInstances();
      return environment.startInstance(settings);
    },
    async advanceClock(durationMs) {
      if (options.productionDefaults) throw new Error("advanceClock is not available with productionDefaults");
      clockOffsetMs += durationMs;
      // Instances go first, so that a queue message is never delivered before its due time by their clocks.
      await Promise.all(environment.instances.map((instance) => instance.setClockOffset(clockOffsetMs)));
      await account.setClockOffset(clockOffsetMs);
    },
    createChat: (chatOptions) =>
      new TestChat({ ...mocks, store: storage.store, getDiagnostics }, { botUrl: getNextBotUrl, ...chatOptions }),
    requestRoute: (path, method = "GET") =>
      sendRequest(environment.bot.origin + path, {
        method,
        headers: { "x-functions-key": FUNCTION_KEY },
        timeoutMs: MINUTE,
        maxBytes: 1e9,
      }),
    reset() {
      mocks.reset();
      storageProxy.reconnect();
      for (const instance of logOffsets.keys()) logOffsets.set(instance, instance.log.length);
    },
    async close() {
      await killInstances();
      storageProxy.close();
      await Promise.all([mocks.close(), account.close()]);
    },
  };

  try {
    await options.configureMocks?.(mocks);
    await Promise.all(Array.from({ length: options.instanceCount ?? 1 }, () => environment.startInstance()));
    return environment;
  } catch (error) {
    await environment.close();
    throw error;
  }
}
