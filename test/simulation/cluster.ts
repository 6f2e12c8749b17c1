// The real turn engine and the real Teams reply writer on several instances, under a fake clock.
// Every outbound call of an instance is a numbered step, at which a fault can be injected.
import { MockHttpError } from "../../local/mocks/service.ts";
import { MockConversations } from "../../local/mocks/teams/conversations.ts";
import { StoreError } from "../../shared/conversation/store.ts";
import { HttpError } from "../../shared/lib/http.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";
import { createTeams } from "../../shared/teams/index.ts";
import { createTurnEngine } from "../../shared/turns/engine.ts";
import { createMemoryStore } from "./memory-store.ts";

export const FAULTS = ["crash-before", "crash-after", "rejected", "response-lost", "replayed", "stall", "shutdown"];

const STALL_MS = 25 * SECOND;
const waitForever = () => new Promise(() => {});
const simulateLatency = () => new Promise((resolve) => setTimeout(resolve, 2 + Math.random() * 20));
const rejectAsBroken = () => Promise.reject(new HttpError("broken", "no response"));
const rejectAsUnavailable = () => Promise.reject(new StoreError("unavailable", "storage is unavailable"));

const settings = {
  BOT_TOKEN_ISSUER: "https://api.botframework.com",
  BOT_TRUSTED_SERVICE_URLS: [],
  BOT_OPENID_METADATA_URL: "https://keys.invalid",
  AZURE_AUTHORITY_HOST: "https://entra.invalid",
  DAILY_TOKEN_BUDGET: 0,
  FOLLOW_UPS: "off",
  HISTORY_TOKENS: 4000,
  MESSAGES_PER_MINUTE: 60,
  TURN_MAX_STEPS: 6,
  TURN_TIMEOUT_SECONDS: 240,
};

/**
 * `faults` maps a step's index to one of `FAULTS`. `disabledSafeguard` is "fencing", "recovery" or "journal".
 * With `editsFail`, Teams accepts only new messages. For the first `throttledMs`, it responds only with 429.
 */
export function createCluster({
  size,
  faults,
  disabledSafeguard,
  runModelStep,
  findTools,
  editsFail,
  throttledMs = 0,
  rules,
}) {
  const throttledUntil = Date.now() + throttledMs;
  const store = createMemoryStore({
    hasFencing: disabledSafeguard !== "fencing",
    hasJournal: disabledSafeguard !== "journal",
  });
  const teams = new MockConversations({ now: Date.now });
  Object.assign(teams.rules, rules);
  const cluster = {
    store,
    teams,
    instances: [],
    steps: [],
    threatReports: [],
    recordedTurns: [],
    indexedParticipants: new Set(),
    injectedFaults: [],
    sendConnectorRequest,
  };
  const instancesById = [];

  async function runStep(instance, name, operation, fail) {
    const waitUntilRunning = async () => {
      if (instance.stalledUntil > Date.now()) await sleep(instance.stalledUntil - Date.now());
      if (instance.isDead) await waitForever();
    };
    const isStorageCall = /^(store|queue)/.test(name);
    // Teams and tools cannot fence a request, so one that has passed its lease check is assumed to be sent at once.
    await (isStorageCall || instance.isDead ? waitUntilRunning() : undefined);
    const fault = faults.get(cluster.steps.push(name) - 1);
    if (fault) cluster.injectedFaults.push(`${fault} at ${name}`);
    if (fault === "crash-before") return crashInstance(instance);
    if (fault === "shutdown") void shutDownInstance(instance);
    await simulateLatency();
    if (fault === "rejected") return fail();
    if (fault === "stall") instance.stalledUntil = Date.now() + STALL_MS;
    // The storage client retries a request whose response it did not receive.
    if (fault === "replayed" && isStorageCall) await Promise.allSettled([Promise.try(operation)]);
    const [outcome] = await Promise.allSettled([Promise.try(operation)]);
    if (fault === "crash-after") return crashInstance(instance);
    await simulateLatency();
    await waitUntilRunning();
    if (fault === "response-lost") return fail();
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  }

  function replaceInstance(instance) {
    const index = cluster.instances.indexOf(instance);
    if (index >= 0) cluster.instances[index] = startInstance();
  }

  /** Like the host, stops routing requests and queue messages to `instance`, runs its hook, and ends its process. */
  async function shutDownInstance(instance) {
    replaceInstance(instance);
    await instance.engine.shutDown();
    instance.isDead = true;
  }

  function crashInstance(instance) {
    replaceInstance(instance);
    instance.isDead = true;
    return waitForever();
  }

  /** Like the host, redelivers a failed message after 5 s, and one that a dead instance holds after 10 minutes. */
  function enqueueMessage(message, delayMs) {
    const deliverMessage = async () => {
      const instance = cluster.instances[Math.floor(Math.random() * size)];
      const visibilityTimer = setTimeout(() => enqueueMessage(message, 0), 10 * MINUTE);
      await instance.engine.handleRecoveryMessage(message).catch(() => enqueueMessage(message, 5 * SECOND));
      clearTimeout(visibilityTimer);
    };
    setTimeout(deliverMessage, delayMs + Math.random() * 500);
  }

  function startInstance() {
    const instance = { stalledUntil: 0 };
    const id = instancesById.push(instance) - 1;
    const withFaults = (portName, methods) =>
      Object.fromEntries(
        Object.entries(methods).map(([name, method]) => [
          name,
          (...args) => runStep(instance, `${portName}.${name}`, () => method(...args), rejectAsUnavailable),
        ]),
      );
    instance.engine = createTurnEngine({
      settings,
      assistant: { name: "Assistant", instructions: "", starterPrompts: [], tools: [] },
      store: withFaults("store", store),
      queues: withFaults("queue", {
        enqueueRecovery: (message, delayMs) =>
          disabledSafeguard === "recovery" && delayMs ? undefined : enqueueMessage(message, delayMs),
        enqueueThreatReport: (turn) => cluster.threatReports.push(turn),
      }),
      userStore: withFaults("store.users", {
        getState: () => ({ grants: [{ toolId: "test/granted" }], tokensToday: 0, turnsLastMinute: 0 }),
        addConversation: (userKey, key) => cluster.indexedParticipants.add(userKey + key),
        recordUsage() {},
      }),
      usageStore: { recordTurn: async (turn) => void cluster.recordedTurns.push(turn) },
      model: {
        async runStep(...args) {
          const result = instance.isDead || (await runModelStep(...args, () => crashInstance(instance)));
          return instance.isDead ? waitForever() : result;
        },
      },
      // The bot token identifies the instance to `sendConnectorRequest`.
      replyService: createTeams(settings, { getAppToken: async () => String(id) }).replyService,
      findTools: async (request) =>
        findTools(request, (name, operation) =>
          runStep(instance, `tool.${name}`, operation, () => ({ status: "unknown", parts: [] })),
        ),
    });
    return instance;
  }

  /** Replaces `sendRequest` with the Bot Connector. */
  function sendConnectorRequest(url, { method, json, headers }) {
    const [, conversationId, id] = /conversations\/([^/]+)\/activities\/?([^?]*)/.exec(url).map(decodeURIComponent);
    const route = { targeted: String(url).includes("isTargetedActivity") };
    if (editsFail && (method === "PUT" || json?.channelData?.streamId)) return rejectAsBroken();
    function handleRequest() {
      if (Date.now() < throttledUntil) return { status: 429, headers: { "retry-after": "10" } };
      const body = JSON.parse(JSON.stringify(json ?? null));
      try {
        if (method === "POST") return teams.sendActivity(conversationId, body, route);
        if (method === "PUT") return teams.updateActivity(conversationId, id, body, route);
        return teams.deleteActivity(conversationId, id, route);
      } catch (error) {
        if (error instanceof MockHttpError) return error.response;
        throw error;
      }
    }
    function createResponse() {
      const { status, headers = {}, json: body } = handleRequest();
      return { status, ok: status < 300, headers, bytes: Buffer.from(JSON.stringify(body ?? {})), json: () => body };
    }
    const instance = instancesById[Number(headers.authorization.replace("Bearer ", ""))];
    return runStep(instance, `teams.${method}`, createResponse, rejectAsBroken);
  }

  cluster.instances.push(...Array.from({ length: size }, startInstance));
  return cluster;
}
