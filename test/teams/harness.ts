// Runs the Teams adapter between the mock services and a mock inbox.
import { afterAll, vi } from "vitest";
import { startMocks } from "../../local/mocks/index.ts";
import { createCredentials } from "../../shared/identity/index.ts";
import { retry } from "../../shared/lib/retry.ts";
import { readSettings } from "../../shared/settings.ts";
import { activitySchema, createEventParser } from "../../shared/teams/activity.ts";
import { createTeams } from "../../shared/teams/index.ts";

export const mocks = await startMocks({ agent365: true });
afterAll(() => mocks.close());

export const createAnswer = (text, fields = {}) => ({ kind: "answer", text, citations: [], followUps: [], ...fields });

export const createQuestion = (question, text = "") => ({
  kind: "question",
  text,
  citations: [],
  pendingId: "p1",
  question,
});

export const createSignInQuestion = (connection = "agent365") =>
  createQuestion({ kind: "sign-in", connection, server: "Mail" });

/** Retries `assertion` until it passes, for up to 30 s of real or fake time. */
export const retryAssertion = (assertion) =>
  retry(async () => assertion(), {
    isRetryable: () => true,
    initialDelayMs: 10,
    maxDelayMs: 100,
    maxElapsedMs: 30_000,
  });

function createMockInbox() {
  const acceptedTurn = { done: Promise.resolve() };
  const eventIds = new Set();
  return {
    submit: vi.fn(async () => acceptedTurn),
    stopTurn: vi.fn(async () => {}),
    submitCardAction: vi.fn(),
    listPendingConnections: vi.fn(async () => []),
    completeSignIn: vi.fn(async () => acceptedTurn),
    editMessage: vi.fn(async () => {}),
    rateAnswer: vi.fn(async () => {}),
    revokeGrant: vi.fn(async () => []),
    async runOnce({ eventId }, operation) {
      if (eventIds.has(eventId)) return "duplicate";
      eventIds.add(eventId);
      await operation().catch((error) => {
        eventIds.delete(eventId);
        throw error;
      });
      return "done";
    },
  };
}

export function startBot(environment = {}, credentials?) {
  const settings = readSettings({
    ...mocks.settings,
    AzureWebJobsStorage: "UseDevelopmentStorage=true",
    ...environment,
  });
  const teams = createTeams(settings, credentials ?? createCredentials(settings));
  const inbox = createMockInbox();
  const endpoint = teams.createEndpoint(inbox);
  const parseEvent = createEventParser(settings.BOT_TENANT_ID);

  /** `token` defaults to a valid connector token. With null, the request has no Authorization header. */
  async function postActivity(activity, token?) {
    const bearerToken = token === undefined ? await mocks.channel.createToken() : token;
    const body = Buffer.from(typeof activity === "string" ? activity : JSON.stringify(activity));
    const { status, jsonBody } = await endpoint({ authorization: bearerToken && `Bearer ${bearerToken}`, body });
    return { status, body: jsonBody };
  }

  function createChat(scope = "personal", options = {}) {
    const chat = mocks.createChat({ botUrl: "", scope, ...options });
    chat.postActivity = async (activity) =>
      postActivity(activity, options.agentic && (await mocks.channel.createAgenticToken()));
    const isInChat = ({ path }) => decodeURIComponent(path).includes(chat.id);
    const createCaller = (messageOptions?) =>
      parseEvent(activitySchema.parse(chat.createMessageActivity("Question", messageOptions)));
    return Object.assign(chat, {
      createCaller,
      getRequests: () => mocks.connector.requests.filter(isInChat),
      getTexts: () => chat.messages.map(({ text }) => text),
      injectFault: ({ when = () => true, ...fault }) =>
        mocks.connector.injectFault({ ...fault, when: (request) => isInChat(request) && Boolean(when(request)) }),
      /** Sends a message. Resolves to the `[event, trigger]` that `inbox.submit` received, or to `[]`. */
      async submitMessage(text, messageOptions?) {
        const { id } = await chat.sendMessage(text, messageOptions);
        return inbox.submit.mock.calls.find(([{ address }]) => address.activityId === id) ?? [];
      },
      /** Opens a reply writer. Its `reopen` opens that of the turn's next attempt, with the saved state. */
      openReply(messageOptions?, caller = createCaller(messageOptions)) {
        const owner = {
          savedState: undefined,
          save: async (savedState) => Object.assign(owner, { savedState }),
          isUnsaved: async () => true,
          confirmOwnership: async () => {},
        };
        const reopen = () => teams.replyService.open(caller, owner);
        return Object.assign(reopen(), { reopen, owner });
      },
    });
  }

  return { teams, inbox, postActivity, createChat };
}
