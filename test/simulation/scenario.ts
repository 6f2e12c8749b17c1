// Simulated users send messages to a cluster while faults are injected.
import { setImmediate as flushMicrotasks } from "node:timers/promises";
import { vi } from "vitest";
import { getCardButtons, getCardText } from "../../local/mocks/teams/bot-message.ts";
import { getConversationKey } from "../../shared/domain/keys.ts";
import { sendRequest } from "../../shared/lib/http.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { createCluster } from "./cluster.ts";
import { checkInvariants, FIRST_ACTIVITY_ID, getPrivateUserId } from "./invariants.ts";

const CONVERSATION_IDS = { personal: "a:1", group: "19:1@thread.v2" };
const INSTANCE_COUNT = 3;
/** Longer than a stall, so that a stalled owner resumes before the scenario ends. */
const QUIESCENCE_MS = 45 * SECOND;

/** The tools that each kind of message calls, one per step. Every user has a standing approval for `granted`. */
const TOOL_PLANS = { read: ["read"], write: ["write"], granted: ["read", "granted"], long: ["read", "read"] };

/** The second step of a `long` turn ends after its HTTP invocation. */
const MODEL_LATENCIES_MS = { slow: 20 * SECOND, long: 6 * SECOND };

function createEvent(message, activityId) {
  const { scope } = message;
  const name = scope === "personal" ? "ann" : message.sender;
  const address = {
    tenantId: "t",
    conversationId: CONVERSATION_IDS[scope],
    scope,
    channelId: "msteams",
    botId: "28:bot",
    serviceUrl: "https://connector.invalid/",
    activityId,
    isPrivate: Boolean(getPrivateUserId(message)),
  };
  return { address, user: { id: `29:${name}`, name }, eventId: activityId };
}

/** Follows the plan, repeats a write whose outcome is unknown, and then names the previous answer in its history. */
async function runScriptedStep({ messages }, { onText }, signal, crashInstance, prompts) {
  const questionIndex = messages.findLastIndex(({ role }) => role === "user");
  const [, kind, digits] = /(\w+) #(\d+)/.exec(messages[questionIndex].parts.at(-1).text);
  const index = Number(digits);
  const results = messages.slice(questionIndex).filter(({ role }) => role === "tool");
  prompts.push({ index, prompt: JSON.stringify(messages) });
  await sleep(MODEL_LATENCIES_MS[kind] ?? 300, signal);
  if (kind === "fatal") return crashInstance();
  const usage = { input: 1, cachedInput: 0, output: 1 };
  const plan = TOOL_PLANS[kind] ?? [];
  const repeatsWrite = results.length === plan.length && results.at(-1)?.text.includes("may have taken effect");
  const name = repeatsWrite ? plan.at(-1) : plan[results.length];
  if (name) {
    // A stream that already contains text moves to the queue differently from an empty one.
    const text = (name === "granted" || (kind === "long" && !results.length)) && index % 2 ? "One moment." : "";
    if (text) onText(text);
    const calls = [{ id: `call${results.length}`, name, arguments: JSON.stringify({ item: `item-${index}` }) }];
    return { message: { role: "assistant", text, calls }, finishReason: "complete", usage };
  }
  const previous =
    [...JSON.stringify(messages.slice(0, questionIndex)).matchAll(/Answer (\d+) /g)].at(-1)?.[1] ?? "none";
  const deltas = [`Answer ${index}`, ` follows ${previous}`, " in full."];
  for (const delta of deltas) {
    onText(delta);
    await sleep(700, signal);
  }
  return { message: { role: "assistant", text: deltas.join(""), calls: [] }, finishReason: "complete", usage };
}

const parseItemIndex = (text) => Number(/item-(\d+)/.exec(text)[1]);

function createCatalog({ user }, runStep, writes) {
  const createTool = (name, run) => ({
    ...{ name, id: `test/${name}`, title: name, serverTitle: "Test", description: name, parameters: {} },
    ...{ access: name === "read" ? "read" : "write", personal: false, isPublic: false, isInternal: true },
    call: ({ item }) =>
      runStep(name, () => ({ status: "ok", parts: [{ type: "text", text: run(parseItemIndex(item)) ?? "Done." }] })),
  });
  const recordWrite = (index) => void writes.push({ index, user, ranAt: Date.now() });
  const tools = [
    createTool("read", (index) => `secret of message ${index}.`),
    createTool("write", recordWrite),
    createTool("granted", recordWrite),
  ];
  return {
    size: tools.length,
    unavailableServers: [],
    getTool: (name) => tools.find((tool) => tool.name === name),
    selectTools: () => tools,
  };
}

/** Like `vi.advanceTimersByTimeAsync`, which waits a real millisecond after each timer. */
async function advanceClock(durationMs) {
  let hasElapsed = false;
  setTimeout(() => (hasElapsed = true), durationMs);
  while (!hasElapsed) {
    vi.advanceTimersToNextTimer();
    await flushMicrotasks();
  }
}

/** Each of `messages` is `{ kind, delayMs, scope, sender, instanceIndex, isRedelivered, isTargeted }`. */
export async function runScenario({
  messages,
  faults = new Map(),
  seed = 1,
  timeoutMs = 45 * MINUTE,
  ...clusterOptions
}) {
  vi.useFakeTimers({
    now: Date.UTC(2030, 0, 1),
    toFake: ["Date", "setTimeout", "clearTimeout", "setInterval", "clearInterval"],
  });
  const { random } = Math;
  let randomState = seed;
  Math.random = () => {
    randomState = (Math.imul(randomState, 1664525) + 1013904223) >>> 0;
    return randomState / 2 ** 32;
  };
  const observations = { writes: [], prompts: [], acknowledged: new Set(), approved: new Set(), rewrittenAnswers: [] };
  const cluster = createCluster({
    size: INSTANCE_COUNT,
    faults,
    ...clusterOptions,
    runModelStep: (...args) => runScriptedStep(...args, observations.prompts),
    findTools: (request, runStep) => createCatalog(request, runStep, observations.writes),
  });
  sendRequest.mockClear().mockImplementation(cluster.sendConnectorRequest);
  const getInbox = (instanceIndex) => cluster.instances[instanceIndex % INSTANCE_COUNT].engine.inbox;

  async function submitMessage(message, index, instanceIndex) {
    const trigger = { kind: "message", text: `${message.kind} #${index}`, quotes: [], files: [] };
    await getInbox(instanceIndex).submit(createEvent(message, String(FIRST_ACTIVITY_ID + index)), trigger);
    observations.acknowledged.add(index);
  }

  /** Another user clicks Approve immediately. The requester clicks later, on two instances, until a click is accepted. */
  async function approveCard(card) {
    const index = parseItemIndex(getCardText(card));
    const { data } = getCardButtons(card).find((button) => button.data.choice === "approve");
    const clickButton = (event, instanceIndex) =>
      getInbox(instanceIndex)
        .submitCardAction(event, data.pendingId, data.choice)
        .catch(() => ({}));
    void clickButton({ ...createEvent(messages[index], "f:0"), user: { id: "29:eve", name: "eve" } }, 0);
    await sleep(3 * SECOND);
    observations.approved.add(index);
    let isAccepted = false;
    // The second round arrives after the write has run, and must not repeat it.
    for (let round = 0; round < 2 || !isAccepted; round++, await sleep(5 * SECOND)) {
      for (const instanceIndex of [1, 2]) {
        const event = createEvent(messages[index], `f:${instanceIndex}`);
        void clickButton(event, instanceIndex).then(({ kind }) => (isAccepted ||= Boolean(kind)));
      }
    }
  }

  const finalTexts = new Map();
  const cardIds = new Set();
  const shownTexts = [];
  cluster.teams.on("change", ({ message }) => {
    shownTexts.push({ id: message.id, text: message.text });
    if (finalTexts.has(message.id) && finalTexts.get(message.id) !== message.text) {
      observations.rewrittenAnswers.push(message.text);
    }
    if (message.feedback) finalTexts.set(message.id, message.text);
    if (!message.card || cardIds.has(message.id)) return;
    cardIds.add(message.id);
    void approveCard(message.card);
  });
  let lastSendOffsetMs = 0;
  for (const [index, message] of messages.entries()) {
    lastSendOffsetMs += message.delayMs;
    for (const [copyIndex, delayMs] of (message.isRedelivered ? [0, 1, 15_000] : [0]).entries()) {
      const submitCopy = () => submitMessage(message, index, message.instanceIndex + copyIndex).catch(() => {});
      setTimeout(submitCopy, lastSendOffsetMs + delayMs);
    }
  }

  const loadSnapshot = (conversationId, turnCount) =>
    cluster.store.load(getConversationKey({ tenantId: "t", conversationId }), turnCount);
  const isSettled = ({ head }) => !head || head.settledSeq === head.nextSeq - 1;
  const lastSendAt = Date.now() + lastSendOffsetMs;
  let lastBusyAt = lastSendAt;
  while (Date.now() - lastBusyAt < QUIESCENCE_MS && lastBusyAt < lastSendAt + timeoutMs) {
    await advanceClock(2 * SECOND);
    const isIdle = Object.values(CONVERSATION_IDS).every((id) => isSettled(loadSnapshot(id, 0)));
    if (!isIdle) lastBusyAt = Math.max(lastBusyAt, Date.now());
  }
  vi.useRealTimers();
  Math.random = random;

  const violations = Object.entries(CONVERSATION_IDS).flatMap(([scope, id]) => {
    const botMessages = cluster.teams.getVisibleMessages(id);
    return checkInvariants({
      cluster,
      messages,
      scope,
      botMessages,
      turns: loadSnapshot(id, 1000).turns,
      observations,
    });
  });
  const recordedCallCount = cluster.recordedTurns.reduce((sum, { result }) => sum + result.usage.input, 0);
  const callCount = observations.prompts.filter(({ index }) => messages[index].kind !== "fatal").length;
  if (!cluster.injectedFaults.length && recordedCallCount !== callCount) {
    violations.push(`${recordedCallCount} of ${callCount} model calls were recorded`);
  }
  const texts = Object.values(CONVERSATION_IDS).flatMap((id) =>
    cluster.teams.getVisibleMessages(id).map(({ text }) => text),
  );
  return {
    violations,
    texts,
    turns: Object.values(CONVERSATION_IDS).flatMap((id) => loadSnapshot(id, 1000).turns),
    writes: observations.writes,
    shownTexts,
    steps: cluster.steps,
    threatReports: cluster.threatReports,
    injectedFaults: cluster.injectedFaults,
    prompts: observations.prompts,
  };
}
