// Executes a turn that the model answers: prepares the agent loop and runs it until it ends, fails or is stopped.

import { Answer } from "../../agent/answer.ts";
import { CitationRegistry } from "../../agent/citation-registry.ts";
import type { AgentContext, AgentEvent, StopReason } from "../../agent/context.ts";
import { FollowUpGenerator } from "../../agent/follow-ups.ts";
import { runAgent } from "../../agent/loop.ts";
import type { Model } from "../../agent/model.ts";
import type { ToolCatalog } from "../../agent/tools.ts";
import { retryTransient } from "../../conversation/retry-transient.ts";
import type { UserStore } from "../../conversation/store.ts";
import { getInputText } from "../../conversation/transcript.ts";
import { createAgentState } from "../../domain/agent-state.ts";
import { getTurnDataFlow, mergeDataFlows } from "../../domain/data-flow.ts";
import { hasErasedAnswer } from "../../domain/erased-content.ts";
import { getUserKey } from "../../domain/keys.ts";
import { LIMITS } from "../../domain/limits.ts";
import type { ToolGrant } from "../../domain/outcome.ts";
import { getOriginSequence } from "../../domain/request.ts";
import type { Turn } from "../../domain/turn.ts";
import { AppError } from "../../lib/errors.ts";
import type { Shutdown } from "../../lib/shutdown.ts";
import { SECOND } from "../../lib/time.ts";
import { startTimer, withAbortSignal } from "../../lib/timeout.ts";
import type { Settings } from "../../settings.ts";
import { extendCatalog } from "../../tools/extend-catalog.ts";
import { createReadFileTool } from "../../tools/read-file.ts";
import { wording } from "../../wording.ts";
import { requiresApproval } from "./approval.ts";
import { type Checkpoint, saveCheckpoint, saveHandoff } from "./checkpoints.ts";
import type { ExecuteTurn, Handoff, LoadCatalog, TurnContext } from "./context.ts";
import { loadPromptDataFlow } from "./data-flow.ts";
import { type Decision, TurnRejectedError } from "./decision.ts";
import { createHistoryUpload, type HistoryUpload, type UploadHistory } from "./history-upload.ts";
import type { BuildInput, TurnInput } from "./input.ts";
import { INSTANCE_STOPPING, ShutdownInterrupter } from "./interruption.ts";
import { TurnProgress } from "./progress.ts";
import { buildPrompt } from "./prompt.ts";
import {
  createStoppedResult,
  mapErrorToResult,
  mapStopReasonToResult,
  type PartialResult,
  TurnTimeoutError,
} from "./results.ts";
import { restoreState } from "./resume.ts";
import type { Screener } from "./screening.ts";
import { findRequiredSignIn } from "./sign-in.ts";
import type { CreateToolContext } from "./tool-context.ts";

/** Shared, because the default abort reason would capture a stack trace in every turn. */
const TURN_ENDED = new AppError("turn-ended", "the turn has ended");

export interface AgentTurnDependencies {
  settings: Pick<Settings, "DAILY_TOKEN_BUDGET" | "FOLLOW_UPS" | "TURN_MAX_STEPS" | "TURN_TIMEOUT_SECONDS">;
  instructions: string;
  model: Model;
  userStore: UserStore;
  screener: Screener;
  loadCatalog: LoadCatalog;
  buildInput: BuildInput;
  createToolContext: CreateToolContext;
  uploadHistory: UploadHistory | undefined;
  shutdown: Shutdown;
}

interface LoopInput {
  input: TurnInput;
  catalog: ToolCatalog;
  grants: ToolGrant[];
  /** The answer's text from an earlier attempt. */
  restoredText: string;
  hasSignedOut: boolean;
}

/** Whether an earlier invocation opened the turn's reply and then moved the turn to the queue. */
const isHandedOff = ({ requiresQueue, reply }: Turn): boolean => Boolean(requiresQueue && reply);

class AgentTurn implements Disposable {
  readonly #dependencies: AgentTurnDependencies;
  readonly #context: TurnContext;
  readonly #controller = new AbortController();
  /** Aborts when the turn ends, times out, is stopped, fails screening or loses its lease. */
  readonly #signal: AbortSignal;
  readonly #partial: PartialResult;
  readonly #followUps: FollowUpGenerator;
  /** The `revision.at` of the message in this attempt's prompt. */
  #revisionAt: number | undefined;
  readonly #historyUpload: HistoryUpload;
  readonly #interrupter: ShutdownInterrupter;
  /** Epoch milliseconds, moved back by the execution time of earlier invocations. */
  #startedAt = Date.now();
  #timeoutTimer: Disposable | undefined;
  /** Until the loop starts, `#partial` lacks the restored state and must not be journaled. */
  #hasLoopStarted = false;

  constructor(dependencies: AgentTurnDependencies, context: TurnContext) {
    const { lease, reply } = context;
    const progress = new TurnProgress(reply, lease.turn.acceptedAt);
    this.#dependencies = dependencies;
    this.#context = context;
    this.#signal = AbortSignal.any([this.#controller.signal, reply.stopSignal, lease.lost]);
    this.#followUps = new FollowUpGenerator(dependencies.model, (usage) =>
      progress.handleEvent({ type: "usage", usage }),
    );
    this.#partial = {
      state: createAgentState(),
      answer: new Answer(new CitationRegistry([]), 0, () => {}),
      progress,
      storedFiles: [],
      unavailableServers: [],
      journalSeqs: new Set(),
      requiresScreening: dependencies.screener.isEnabled && getOriginSequence(lease.turn) === lease.turn.seq,
    };
    this.#historyUpload = createHistoryUpload(dependencies.uploadHistory, lease, progress);
    this.#interrupter = new ShutdownInterrupter(dependencies.shutdown, this.#controller, this.#partial);
  }

  get #deadline(): number {
    return this.#startedAt + this.#dependencies.settings.TURN_TIMEOUT_SECONDS * SECOND;
  }

  async execute(): Promise<Decision | Handoff> {
    const { lease, reply } = this.#context;
    const partial = this.#partial;
    this.#startTimeout();
    try {
      // After a handoff, a status would replace the text that the user is reading.
      if (!isHandedOff(lease.turn)) reply.setStatus(wording.status.thinking);
      const stopReason = await this.#runLoop(await this.#prepare());
      if (stopReason.kind === "requires-queue") return await this.#handOff();
      const getFollowUps = (): Promise<string[]> => this.#followUps.getSuggestions();
      return await mapStopReasonToResult(stopReason, { turn: lease.turn, partial, getFollowUps });
    } catch (error) {
      lease.lost.throwIfAborted();
      if (reply.stopSignal.aborted) return createStoppedResult(partial, reply.getDeliveredText());
      if (this.#signal.reason === INSTANCE_STOPPING) return this.#handOff();
      return mapErrorToResult(this.#signal.aborted ? this.#signal.reason : error, lease.turn, partial);
    }
  }

  [Symbol.dispose](): void {
    this.#followUps[Symbol.dispose]();
    this.#historyUpload[Symbol.dispose]();
    this.#interrupter[Symbol.dispose]();
    this.#timeoutTimer?.[Symbol.dispose]();
    this.#controller.abort(TURN_ENDED);
  }

  #startTimeout(): void {
    const onTimeout = (): void => this.#controller.abort(new TurnTimeoutError("turn-timeout", "the turn timed out"));
    this.#timeoutTimer?.[Symbol.dispose]();
    this.#timeoutTimer = startTimer(onTimeout, Math.max(0, this.#deadline - Date.now()));
  }

  async #prepare(): Promise<LoopInput> {
    const { settings, userStore, loadCatalog, buildInput } = this.#dependencies;
    const { lease, prefetch } = this.#context;
    const { turn, conversation } = lease;
    const partial = this.#partial;
    const [restored, origin, userState] = await Promise.all([
      restoreState(lease, userStore),
      retryTransient(() => conversation.findTurn(getOriginSequence(turn))),
      prefetch?.userState ?? retryTransient(() => userStore.getState(getUserKey(turn.user))),
    ]);
    partial.state = restored.state;
    partial.journalSeqs = new Set(restored.journalSeqs);
    if (restored.metrics) {
      partial.progress.metrics = restored.metrics;
      this.#startedAt -= restored.metrics.elapsedMs ?? 0;
      this.#startTimeout();
    }
    // Only a turn that has passed screening journals text.
    if (restored.text) partial.progress.markScreened(this.#signal);
    else if (isHandedOff(turn)) this.#context.reply.setStatus(wording.status.thinking);

    if (turn.attemptCount > LIMITS.attempts) throw new AppError("gave-up", "the turn has exhausted its attempts");
    // A card action can be queued behind a `/new` or a `/forget`.
    if (!origin || hasErasedAnswer(origin) || origin.seq <= conversation.summary.resetSeq) {
      throw new TurnRejectedError(wording.refused.gone);
    }
    const budget = settings.DAILY_TOKEN_BUDGET;
    if (budget && userState.tokensToday >= budget) throw new TurnRejectedError(wording.refused.budget(budget));

    const [catalog, input] = await Promise.all([
      withAbortSignal(this.#signal, prefetch?.catalog ?? loadCatalog(turn, getInputText(origin))),
      buildInput(
        { ...this.#context, storedFiles: turn.editedFiles ? undefined : restored.metrics?.files },
        origin,
        this.#signal,
      ),
    ]);
    partial.storedFiles = input.storedFiles;
    // An aborted download must not be journaled as an unreadable file.
    this.#signal.throwIfAborted();
    this.#revisionAt = origin.revision?.at;
    partial.state.dataFlow = mergeDataFlows([
      getTurnDataFlow({ dataFlow: restored.state.dataFlow, toolCalls: restored.metrics?.toolCalls ?? [] }),
      await loadPromptDataFlow(conversation, turn, { origin, hasFiles: input.hasFiles }),
    ]);
    partial.unavailableServers = catalog.unavailableServers;
    for (const notice of input.notices) partial.progress.addNote(notice);
    // The first model call runs concurrently with screening. Its text is buffered until screening passes.
    input.screening.then(
      () => partial.progress.markScreened(this.#signal),
      (error) => this.#controller.abort(error),
    );
    const readFileTool = createReadFileTool(input.attachments);
    return {
      input,
      catalog: readFileTool ? extendCatalog(catalog, readFileTool) : catalog,
      grants: [...userState.grants, ...restored.newGrants],
      restoredText: restored.text,
      hasSignedOut: userState.hasSignedOut === true,
    };
  }

  async #runLoop({ input, catalog, grants, restoredText, hasSignedOut }: LoopInput): Promise<StopReason> {
    const { settings, model, instructions, screener, createToolContext } = this.#dependencies;
    const { lease } = this.#context;
    const { turn, worker } = lease;
    const { unavailableServers } = catalog;
    // Single sign-on would silently undo a `/signout`, so after one, only the model's request leads to a card.
    const signIn =
      !hasSignedOut &&
      (await findRequiredSignIn({
        model,
        message: input.query,
        unavailableServers,
        signal: this.#signal,
        onUsage: (usage) => this.#partial.progress.handleEvent({ type: "usage", usage }),
      }));
    if (signIn) {
      await input.screening;
      return signIn;
    }

    const prompt = buildPrompt(lease, { instructions, input, unavailableServers });
    const agentContext = this.#createAgentContext(input, catalog, restoredText);
    const { state, citations } = agentContext;
    return runAgent(agentContext, {
      maxSteps: Math.max(1, settings.TURN_MAX_STEPS - this.#partial.progress.metrics.stepCount),
      screening: input.screening,
      step: { model, prompt, deadline: this.#deadline },
      tools: {
        turn: createToolContext(turn, input.attachments),
        canWrite: worker.isQueueInvocation,
        hasInvocationEnded: () => !worker.isQueueInvocation && Date.now() >= worker.deadline,
        beforeCalls: (tools) => this.#historyUpload.waitBeforeCalls(tools),
        requiresApproval: (call) => requiresApproval(call, { lease, grants, prompt, state, citations }),
        hasMessageChanged: () => (lease.turn.revision?.at ?? this.#revisionAt) !== state.revisionAt,
        isResultSafe: async (text) => (await screener.checkPromptAttack("document", text, this.#signal)) === "clean",
        saveCheckpoint: () => saveCheckpoint(lease, this.#createCheckpoint()),
      },
    });
  }

  #createAgentContext(input: TurnInput, catalog: ToolCatalog, restoredText: string): AgentContext {
    const { state, progress } = this.#partial;
    const previousNames = state.offeredToolNames.length ? state.offeredToolNames : input.previousToolNames;
    const offeredTools = catalog.selectTools(input.query, previousNames);
    state.offeredToolNames = offeredTools.map(({ name }) => name);
    this.#historyUpload.prefetch(offeredTools);
    const citations = new CitationRegistry([...input.citations.all, ...state.sources]);
    const answer = new Answer(citations, LIMITS.answerCharacters, (delta) => progress.appendText(delta));
    answer.addNote(restoredText);
    this.#partial.answer = answer;
    this.#hasLoopStarted = true;
    const hasFollowUps = this.#dependencies.settings.FOLLOW_UPS !== "off";
    const emit = (event: AgentEvent): void => {
      // A step that starts with sources is probably the last, and a short answer would end before its follow-ups.
      const isAnswering = event.type === "text-started" || (event.type === "step-started" && state.sources.length > 0);
      if (isAnswering && hasFollowUps) this.#followUps.start(input.query, state.sources);
      if (event.type === "stream-restarted") answer.addNote(wording.notes.restarting);
      if (event.type === "step-started") state.revisionAt = this.#revisionAt;
      progress.handleEvent(event);
      this.#interrupter.handleEvent(event);
    };
    return { catalog, state, citations, answer, signal: this.#signal, emit };
  }

  #createCheckpoint(): Checkpoint {
    const completedText = this.#interrupter.getCompletedText();
    return { partial: this.#partial, completedText, elapsedMs: Date.now() - this.#startedAt };
  }

  async #handOff(): Promise<Handoff> {
    return this.#hasLoopStarted ? saveHandoff(this.#context.lease, this.#createCheckpoint()) : { keepsText: false };
  }
}

export function createAgentTurnExecutor(dependencies: AgentTurnDependencies): ExecuteTurn {
  return async (context) => {
    using agentTurn = new AgentTurn(dependencies, context);
    return await agentTurn.execute();
  };
}
