// npm run soak [-- --conversations 200 --rounds 2 --instances 3 --minutes 8]
// Runs concurrent conversations on app processes that are killed at random. Exits with 1 on any violation.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { parseArgs } from "node:util";
import * as z from "zod";
import { StoreError } from "../../shared/conversation/store.ts";
import { retry } from "../../shared/lib/retry.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { sleep, withTimeout } from "../../shared/lib/timeout.ts";
import { wording } from "../../shared/wording.ts";
import {
  type AppInstance,
  createDefaultCompletion,
  createTestUser,
  startTestEnvironment,
  type TestChat,
} from "../support/environment.ts";
import { formatNumber, formatTableHeader, formatTableRow } from "../support/markdown-table.ts";
import { createHandbookSearchTool, createUnusedTools, SEARCH_TOOL_DESCRIPTION } from "../support/sample-data.ts";
import {
  countWarnings,
  findViolations,
  formatQuestion,
  generateAnswer,
  generateSummary,
  VIOLATION_KINDS,
} from "./invariants.ts";

const MAX_MEMORY_MB = 400;
const MESSAGES_PER_ROUND = 3;
const MAX_REPORTED_VIOLATIONS = 5;
/** Shorter than three lease periods, so that no turn reaches the limit of three crashed attempts. */
const KILL_WINDOW_MS = 20 * SECOND;
const RETRY_DELAYS = { initialDelayMs: SECOND / 2, maxDelayMs: SECOND };
const PERSONAL_TOOL_DESCRIPTION = "Search my own notes";
const SCOPES = ["personal", "personal", "groupChat", "channel"] as const;

function parseOptions(): { conversations: number; rounds: number; instances: number; minutes: number } {
  const countSchema = z.coerce.number().int().positive();
  const schema = z.object({
    conversations: countSchema.default(200),
    rounds: countSchema.default(2),
    instances: countSchema.default(3),
    minutes: countSchema.default(8),
  });
  const options = Object.fromEntries(Object.keys(schema.shape).map((name) => [name, { type: "string" as const }]));
  try {
    return schema.parse(parseArgs({ options }).values);
  } catch (error) {
    console.error(error instanceof z.ZodError ? z.prettifyError(error) : String(error));
    return process.exit(2);
  }
}

const options = parseOptions();
const timeoutMs = options.minutes * MINUTE;
const environment = await startTestEnvironment({
  instanceCount: options.instances,
  agent365: true,
  productionDefaults: true,
  latencyMs: 20,
  maxRecords: 20,
  configureMocks({ mountMcpServer, mountGatewayServer, model }) {
    const searchTool = createHandbookSearchTool(100);
    mountMcpServer("handbook", { tools: [searchTool, ...createUnusedTools(0, 19)] });
    mountGatewayServer("notes", {
      tools: [{ ...searchTool, name: "search_notes", description: PERSONAL_TOOL_DESCRIPTION }],
    });
    mountGatewayServer("office", { tools: createUnusedTools(1, 80) });
    model.script = generateAnswer;
    model.completionScript = (call) => (call.schema ? createDefaultCompletion(call) : generateSummary(call));
  },
});
const chats = Array.from({ length: options.conversations }, (_, index) =>
  environment.createChat({ scope: SCOPES[index % SCOPES.length], user: createTestUser(`User ${index}`) }),
);
const stats = { roundCount: 0, killCount: 0, redeliveryCount: 0, peakMb: 0 };

async function recordPeakMemory(instance: AppInstance): Promise<void> {
  const { peakMb } = await instance.getResourceUsage();
  stats.peakMb = Math.max(stats.peakMb, peakMb);
}

/** Sends one round's messages in sequence. Each is redelivered until acknowledged, and one in ten is first sent twice. */
async function sendMessages(chat: TestChat, roundIndex: number): Promise<void> {
  // In a shared conversation, a tool that uses the user's token would require approval.
  const toolDescription = chat.scope === "personal" ? PERSONAL_TOOL_DESCRIPTION : SEARCH_TOOL_DESCRIPTION;
  for (let number = 1; number <= MESSAGES_PER_ROUND; number++) {
    const activity = chat.createMessageActivity(
      formatQuestion(roundIndex * MESSAGES_PER_ROUND + number, toolDescription),
    );
    async function deliverActivity(attemptNumber: number): Promise<void> {
      const copyCount = attemptNumber === 1 && randomInt(10) === 0 ? 2 : 1;
      stats.redeliveryCount += attemptNumber === 1 ? copyCount - 1 : 1;
      const results = await Promise.allSettled(Array.from({ length: copyCount }, () => chat.postActivity(activity)));
      assert(results.some((result) => result.status === "fulfilled" && result.value.status < 300));
    }
    await retry(deliverActivity, { ...RETRY_DELAYS, isRetryable: () => true });
  }
}

async function killRandomInstances(): Promise<void> {
  const deadline = performance.now() + KILL_WINDOW_MS;
  for (;;) {
    await sleep(randomInt(SECOND, 5 * SECOND));
    const instance = environment.instances[randomInt(environment.instances.length)] as AppInstance;
    await recordPeakMemory(instance);
    if (performance.now() > deadline) return;
    await instance.kill();
    stats.killCount++;
    await environment.startInstance();
  }
}

/** Retries on `StoreError`: on a slow machine, this process's reads from Azurite also time out. */
const waitUntilSettled = (chat: TestChat): Promise<void> =>
  retry(() => chat.waitUntilIdle(timeoutMs), {
    ...RETRY_DELAYS,
    isRetryable: (error) => error instanceof Error && error.cause instanceof StoreError,
  });

async function runRounds(): Promise<true> {
  for (let roundIndex = 0; roundIndex < options.rounds; roundIndex++) {
    stats.roundCount++;
    await Promise.all([killRandomInstances(), ...chats.map((chat) => sendMessages(chat, roundIndex))]);
    for (const chat of chats) await waitUntilSettled(chat);
    console.error(`Round ${roundIndex + 1} of ${options.rounds} has settled.`);
  }
  return true;
}

const formatMessages = (chat: TestChat): string =>
  chat.messages
    .map(({ state, text }) => {
      const excerpt = text.length > 200 ? `${text.slice(0, 100)}…${text.slice(-100)}` : text;
      return `\n  [${state}] ${JSON.stringify(excerpt)}`;
    })
    .join("");

const startedAt = performance.now();
const eventLoopDelay = monitorEventLoopDelay();
eventLoopDelay.enable();
const runError = await withTimeout(timeoutMs, runRounds()).then(
  (isComplete) => !isComplete && `The soak timed out after ${options.minutes} minutes.`,
  (error) => `The soak failed: ${error.stack}`,
);
const durationSeconds = (performance.now() - startedAt) / SECOND;
const exitCount = Math.max(0, options.instances - environment.instances.length);
await Promise.all(environment.instances.map(recordPeakMemory));

const turnCount = stats.roundCount * MESSAGES_PER_ROUND;
const violations = chats.flatMap((chat) =>
  findViolations(turnCount, chat.messages).map((violation) => ({ ...violation, chat })),
);
const takeoverCount = environment.log.match(/"event":"turn\.recovered"/g)?.length ?? 0;
const otherTexts = chats.flatMap((chat) => chat.texts).filter((text) => !text.includes("Answer"));
const storageNoticeCount = otherTexts.filter((text) => text === wording.refused.storage).length;
const placeholderCount = otherTexts.length - storageNoticeCount;
const violationsByKind = Object.groupBy(violations, ({ kind }) => kind);
const rows: [string, number][] = [
  ["Concurrent conversations", chats.length],
  ["Messages", chats.length * turnCount],
  ["Redeliveries", stats.redeliveryCount],
  ["Instances killed", stats.killCount],
  ["Takeovers of a turn", takeoverCount],
  ["Notices that a message was not saved", storageNoticeCount],
  ["Empty placeholders left", placeholderCount],
  ...VIOLATION_KINDS.map((kind): [string, number] => [`Answers ${kind}`, violationsByKind[kind]?.length ?? 0]),
  ["Peak MB of an instance", stats.peakMb],
  ["Longest event loop delay of the mocks, ms", eventLoopDelay.max / 1e6],
  ["Seconds", durationSeconds],
];
console.log(formatTableHeader(["Soak", "Count"]));
for (const [label, value] of rows) console.log(formatTableRow([label, formatNumber(value)]));

const failures = [
  ...violations
    .slice(0, MAX_REPORTED_VIOLATIONS)
    .map(
      ({ kind, turnNumber, chat }) =>
        `Answers ${kind}: turn ${turnNumber} of ${chat.scope} conversation ${chat.conversationKey}.${formatMessages(chat)}`,
    ),
  runError,
  !runError && exitCount > 0 && `${exitCount} instances exited unexpectedly.`,
  !takeoverCount && "No kill interrupted a turn, so recovery was not tested. Increase --conversations.",
  stats.peakMb >= MAX_MEMORY_MB &&
    `An instance used ${formatNumber(stats.peakMb)} MB; the limit is ${MAX_MEMORY_MB} MB.`,
].filter(Boolean);
if (failures.length)
  console.error(["", ...failures, "", "Warnings by kind:", ...countWarnings(environment.log)].join("\n"));
await environment.close();
process.exit(failures.length ? 1 : 0);
