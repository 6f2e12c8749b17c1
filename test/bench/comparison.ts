// Runs the same workload on this project and on two peer bots that use Microsoft's SDKs.
import assert from "node:assert/strict";
import { QueueServiceClient } from "@azure/storage-queue";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import {
  type AppInstance,
  type BotMessage,
  createDefaultCompletion,
  createTestUser,
  type TestChat,
  type TestEnvironment,
  waitUntil,
} from "../support/environment.ts";
import { formatNumber, formatTableRow } from "../support/markdown-table.ts";
import { createHandbookSearchTool, createUnusedTools, generateText } from "../support/sample-data.ts";
import {
  createSearchScript,
  hasCitations,
  IS_SMOKE_RUN,
  type Measurements,
  measureMedians,
  SEARCH_QUESTION,
  withEnvironment,
} from "./measure.ts";
import { getPeerBundlePath } from "./peers.ts";
import type { Bot, Scenario, Workload } from "./workload.ts";

interface ScenarioContext {
  environment: TestEnvironment;
  workload: Workload;
  startBot(): Promise<AppInstance>;
}

const FIRST_TEXT_LABEL = "ms added before text";
const ZERO_DELAYS = { firstTokenMs: 0, tokenMs: 0, toolMs: 0, followUpMs: 0 };
const REPETITIONS = { runCount: 5, warmUpCount: 1 };
const LOAD_ROUND_COUNT = IS_SMOKE_RUN ? 1 : 3;
const CHARACTERS_PER_TOKEN = 4;

/** Every bot gets the same servers and token: from the gateway, or in `MCP_SERVERS` if it has no gateway client. */
function configureScenario(environment: TestEnvironment, workload: Workload, bot: Bot): ScenarioContext {
  const { toolsEach, firstTokenMs, tokenMs } = workload;
  const servers = Array.from({ length: workload.servers }, (_, index) => {
    const tools = index
      ? createUnusedTools(index, toolsEach)
      : [createHandbookSearchTool(workload.toolMs), ...createUnusedTools(0, toolsEach - 1)];
    return { url: environment.mountGatewayServer(`system${index}`, { tools }).url };
  });
  environment.connector.conversations.rules.numberedFinals = true;
  environment.model.script = createSearchScript(generateText(workload.answerCharacters), { firstTokenMs, tokenMs });
  environment.model.completionScript = (call) => ({
    text: createDefaultCompletion(call),
    firstTokenMs: workload.followUpMs,
  });
  const startBot = (): Promise<AppInstance> =>
    bot === "project"
      ? environment.startInstance()
      : environment.startInstance({ MCP_SERVERS: JSON.stringify(servers) }, getPeerBundlePath(bot));
  return { environment, workload, startBot };
}

/** Detects the end of the turn from the messages in Teams, since the peers have no storage. */
async function runTurn(chat: TestChat): Promise<{ sentAt: number; reply: BotMessage }> {
  const sentAt = performance.now();
  const isAnswer = ({ createdAt, state, hasAiLabel }: BotMessage): boolean =>
    createdAt > sentAt && state === "sent" && hasAiLabel;
  const { status } = await chat.sendMessage(SEARCH_QUESTION);
  assert(status < 300, `The bot returned HTTP ${status}`);
  const reply = await chat.waitForMessage(isAnswer, MINUTE);
  assert(
    hasCitations(reply) && reply.suggestedActions.length === 2,
    `Expected a citation and 2 follow-ups in the answer: ${reply.text.slice(-200)}`,
  );
  return { sentAt, reply };
}

/** A turn's CPU time includes the handling of its delayed queue messages. */
async function waitForEmptyQueues(connectionString: string): Promise<void> {
  const service = QueueServiceClient.fromConnectionString(connectionString);
  await sleep(2 * SECOND);
  for await (const { name } of service.listQueues()) {
    const isEmpty = async (): Promise<boolean> =>
      !(await service.getQueueClient(name).getProperties()).approximateMessagesCount;
    await waitUntil(`queue "${name}" to be empty`, isEmpty, 2 * MINUTE);
  }
}

/** The warm-up run creates the tables and fills the disk cache. */
const measureColdStart = ({ environment, startBot }: ScenarioContext): Promise<Measurements> =>
  measureMedians(async () => {
    environment.model.calls.length = 0;
    const { startedAt, kill } = await startBot();
    const { reply } = await runTurn(environment.createChat());
    await sleep(SECOND / 2);
    await kill();
    return {
      "ms to the model": (environment.model.calls[0]?.receivedAt ?? Number.NaN) - startedAt,
      "ms to the answer": reply.updatedAt - startedAt,
    };
  }, REPETITIONS);

async function measureWarmLatency({ environment, workload, startBot }: ScenarioContext): Promise<Measurements> {
  const { answerCharacters, firstTokenMs, tokenMs, toolMs } = workload;
  await startBot();
  const chat = environment.createChat();
  return measureMedians(async (runIndex) => {
    // The length varies, so that no bot's update interval coincides with the end of every answer.
    const answer = generateText(answerCharacters + runIndex * 90);
    environment.model.script = createSearchScript(answer, { firstTokenMs, tokenMs });
    const { sentAt, reply } = await runTurn(chat);
    const earliestTextAt = sentAt + 2 * firstTokenMs + toolMs;
    const firstTextAt = reply.history.find(({ kind }) => kind === "text")?.timestamp ?? Number.NaN;
    const generationMs = Math.ceil(reply.text.length / CHARACTERS_PER_TOKEN) * tokenMs;
    return {
      [FIRST_TEXT_LABEL]: firstTextAt - earliestTextAt,
      "ms added in all": reply.updatedAt - earliestTextAt - generationMs,
    };
  }, REPETITIONS);
}

async function measurePromptSize({ environment, workload, startBot }: ScenarioContext): Promise<Measurements> {
  await startBot();
  const chat = environment.createChat();
  for (let turnIndex = 0; turnIndex < workload.turns; turnIndex++) await runTurn(chat);
  await sleep(SECOND);
  const { calls, completionCalls } = environment.model;
  const byteCount = [...calls, ...completionCalls].reduce((sum, call) => sum + call.byteCount, 0);
  return { "KB a turn": byteCount / 1000 / workload.turns };
}

async function measureLoad({ environment, workload, startBot }: ScenarioContext): Promise<Measurements> {
  const { getResourceUsage } = await startBot();
  const chats = Array.from({ length: workload.chats }, (_, index) =>
    environment.createChat({ user: createTestUser(`User ${index}`) }),
  );
  async function runRounds(roundCount: number): ReturnType<AppInstance["getResourceUsage"]> {
    for (let round = 0; round < roundCount; round++) await Promise.all(chats.map(runTurn));
    await waitForEmptyQueues(environment.connectionString);
    return getResourceUsage();
  }
  const baseline = await runRounds(1);
  const { cpuMs, peakMb } = await runRounds(LOAD_ROUND_COUNT);
  return { "CPU ms a turn": (cpuMs - baseline.cpuMs) / LOAD_ROUND_COUNT / chats.length, "peak MB": peakMb };
}

const SCENARIO_RUNNERS = {
  cold: measureColdStart,
  warm: measureWarmLatency,
  prompt: measurePromptSize,
  load: measureLoad,
};

/** Prints one table row for each measurement. Lower is better in all of them. */
export async function compareBots(scenario: Scenario, baseWorkload: Workload, bots: Bot[]): Promise<void> {
  const { tokenMs, latencyMs } = baseWorkload;
  const delays = { cold: ZERO_DELAYS, warm: {}, prompt: ZERO_DELAYS, load: { ...ZERO_DELAYS, tokenMs } }[scenario];
  const workload = { ...baseWorkload, ...delays };
  const results = new Map<Bot, Measurements>();
  for (const bot of bots) {
    const measurements = await withEnvironment({ instanceCount: 0, latencyMs }, (environment) =>
      SCENARIO_RUNNERS[scenario](configureScenario(environment, workload, bot)),
    );
    results.set(bot, measurements);
  }
  for (const label of Object.keys(results.values().next().value ?? {})) {
    const getValue = (bot: Bot): number => results.get(bot)?.[label] ?? Number.NaN;
    // The time to first text includes tool discovery, and only this peer also discovers tools on every message.
    const baselinePeer = label === FIRST_TEXT_LABEL ? "agent365" : undefined;
    const peerValues = bots.filter((bot) => (baselinePeer ? bot === baselinePeer : bot !== "project")).map(getValue);
    const ratio =
      peerValues.length && results.has("project") ? (getValue("project") / Math.min(...peerValues)).toFixed(2) : "";
    console.log(
      formatTableRow([
        `${scenario}: ${label}`,
        ...bots.map((bot) => formatNumber(getValue(bot))),
        ratio && baselinePeer ? `${ratio} of ${baselinePeer}` : ratio,
      ]),
    );
  }
}
