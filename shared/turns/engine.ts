// Composes the stages of a turn. Each stage receives only the ports that it uses.
import type { Assistant } from "../agent/local-tool.ts";
import type { Model } from "../agent/model.ts";
import { buildInstructions } from "../agent/prompt.ts";
import type { PromptShield } from "../agent/shield.ts";
import type { FindTools } from "../agent/tools.ts";
import { runOnce } from "../conversation/idempotency.ts";
import type { Lease } from "../conversation/lease.ts";
import type { FileStore, Queues, Store, UsageStore, UserStore } from "../conversation/store.ts";
import type { Credentials, UserTokenService } from "../domain/credentials.ts";
import { getUserKey } from "../domain/keys.ts";
import { isAgentTurn } from "../domain/request.ts";
import { createMemoryBudget } from "../lib/memory-budget.ts";
import { Shutdown } from "../lib/shutdown.ts";
import { SECOND } from "../lib/time.ts";
import type { Settings } from "../settings.ts";
import type { FileReader } from "../tools/file-reader.ts";
import type { ReplyService } from "./delivery/reply.ts";
import { createAgentTurnExecutor } from "./execution/agent-turn.ts";
import { createFileLoader } from "./execution/attachments.ts";
import { createCommandExecutor } from "./execution/commands.ts";
import type { ExecuteTurn, LoadCatalog } from "./execution/context.ts";
import { createFileDownloader } from "./execution/downloads.ts";
import type { UploadHistory } from "./execution/history-upload.ts";
import { createInputBuilder } from "./execution/input.ts";
import { createScreener } from "./execution/screening.ts";
import { createToolContextFactory } from "./execution/tool-context.ts";
import { createCardActionIntake } from "./intake/card-actions.ts";
import { createMessageEditor } from "./intake/edit-message.ts";
import { createTurnEnqueuer, type EnqueueTurn } from "./intake/enqueue.ts";
import type { Inbox } from "./intake/inbox.ts";
import { createMessageIntake } from "./intake/messages.ts";
import { createRatingIntake } from "./intake/ratings.ts";
import { createSignInIntake } from "./intake/sign-in.ts";
import { createStopIntake } from "./intake/stop.ts";
import { createUninstaller } from "./intake/uninstall.ts";
import { createAttemptRunner } from "./worker/attempt.ts";
import { createRecoveryHandlers, type RecoveryHandlers } from "./worker/recovery.ts";
import { createSummaryUpdater } from "./worker/summary.ts";
import { createUsageRecorder } from "./worker/usage.ts";
import { createTurnProcessor, type ProcessTurns } from "./worker/worker.ts";

/** The Functions host gives a worker process 5 s to exit. */
const SHUTDOWN_TIMEOUT_MS = 4 * SECOND;

/** The files that an instance's turns hold at once. Encoding a file for the model takes about four times its size. */
const FILE_MEMORY_BYTES = 160_000_000;

export interface TurnEngine extends RecoveryHandlers {
  inbox: Inbox;
  /** Hands off every running turn, and any that arrives later, to another instance. Never rejects. */
  shutDown(): Promise<void>;
}

export interface Dependencies {
  settings: Settings;
  assistant: Assistant;
  store: Store;
  queues: Queues;
  userStore: UserStore;
  usageStore: UsageStore;
  fileStore: FileStore;
  fileReader: FileReader;
  model: Model;
  shield: PromptShield | undefined;
  replyService: ReplyService;
  credentials: Credentials;
  userTokens: UserTokenService;
  findTools: FindTools;
  /** Undefined if threat protection is not configured. */
  uploadHistory: UploadHistory | undefined;
}

export function createTurnEngine(dependencies: Dependencies): TurnEngine {
  const { settings, assistant, store, queues, userStore, usageStore, fileStore, fileReader } = dependencies;
  const { model, shield, replyService, credentials, userTokens, findTools } = dependencies;
  const shutdown = new Shutdown();

  const usageRecorder = createUsageRecorder(userStore, usageStore);
  const updateSummary = createSummaryUpdater(model, usageRecorder, settings.HISTORY_TOKENS);

  // Execution
  const screener = createScreener(shield, settings.CONTENT_SAFETY_FAIL_OPEN);
  const loadCatalog: LoadCatalog = ({ address, user }, userMessage) =>
    findTools({ address, user, userMessage, localTools: assistant.tools });
  const reserveMemory = createMemoryBudget(FILE_MEMORY_BYTES);
  const downloadFiles = createFileDownloader(fileReader, screener, reserveMemory);
  const loadFiles = createFileLoader({ downloadFiles, fileStore, reserveMemory });
  const executeAgentTurn = createAgentTurnExecutor({
    settings,
    instructions: buildInstructions(assistant),
    uploadHistory: dependencies.uploadHistory,
    shutdown,
    model,
    userStore,
    screener,
    loadCatalog,
    buildInput: createInputBuilder({ historyTokens: settings.HISTORY_TOKENS, screener, loadFiles, updateSummary }),
    createToolContext: createToolContextFactory({
      credentials,
      userTokens,
      ssoConnection: settings.BOT_SSO_CONNECTION,
    }),
  });
  const executeCommand = createCommandExecutor({ queues, assistant, userStore, userTokens, loadCatalog });
  const activeLeases = new Set<Lease>();
  const executeTurn: ExecuteTurn = (context) => {
    const { lease } = context;
    if (!isAgentTurn(lease.turn)) return executeCommand(context);
    activeLeases.add(lease);
    return executeAgentTurn(context).finally(() => activeLeases.delete(lease));
  };

  // Worker
  const agentName = assistant.name;
  const runWorker = createTurnProcessor({
    shutdown,
    queues,
    runTurnAttempt: createAttemptRunner({
      agentName,
      executeTurn,
      replyService,
      queues,
      userStore,
      fileStore,
      usageRecorder,
    }),
    updateSummary,
  });
  const processTurns: ProcessTurns = (...args) => shutdown.track(runWorker(...args));

  // Intake
  const storeTurn = createTurnEnqueuer({ store, userStore, queues, processTurns });
  const enqueueTurn: EnqueueTurn = (...args) => shutdown.track(storeTurn(...args));
  const recovery = createRecoveryHandlers({ store, queues, processTurns });
  const messagesPerMinute = settings.MESSAGES_PER_MINUTE;
  return {
    inbox: {
      submit: createMessageIntake({ userStore, messagesPerMinute, enqueueTurn, loadCatalog, replyService }),
      stopTurn: createStopIntake({ store, replyService, activeLeases }),
      ...createCardActionIntake({ store, enqueueTurn }),
      ...createSignInIntake({ store, enqueueTurn, replyService }),
      editMessage: createMessageEditor({ queues, downloadFiles, replyService, store, fileStore, screener }),
      ...createRatingIntake({ store, userStore, usageStore }),
      uninstall: createUninstaller({ store, queues, userStore }),
      runOnce: (event, operation) => runOnce(store, event, operation),
      revokeGrant: ({ user }, toolId) => userStore.revokeGrant(getUserKey(user), toolId),
    },
    ...recovery,
    handleRecoveryMessage: (message) => shutdown.track(recovery.handleRecoveryMessage(message)),
    shutDown: () => shutdown.start(SHUTDOWN_TIMEOUT_MS),
  };
}
