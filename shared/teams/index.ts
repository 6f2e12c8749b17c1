// The Teams adapter: receives activities and sends replies. docs/teams.md describes its behavior.
import type { Queues } from "../conversation/store.ts";
import type { Credentials, UserTokenService } from "../domain/credentials.ts";
import { runWhenIdle } from "../lib/idle.ts";
import type { Settings } from "../settings.ts";
import type { FileReader } from "../tools/file-reader.ts";
import type { ReplyService } from "../turns/delivery/reply.ts";
import type { Inbox } from "../turns/intake/inbox.ts";
import { createAuthenticator } from "./authenticate.ts";
import { createBotIdentity } from "./bot-identity.ts";
import { createCardActionHandler } from "./card-actions.ts";
import { createComposer } from "./compose.ts";
import { createConnector } from "./connector.ts";
import { createDownloader } from "./download.ts";
import { createEndpoint, type MessagesEndpoint } from "./endpoint.ts";
import { createFeedbackFormHandler, createFeedbackHandler } from "./feedback.ts";
import {
  createEditHandler,
  createInstallHandler,
  createMessageHandler,
  createUninstallHandler,
} from "./message-handlers.ts";
import { createNotices, type Notices } from "./notices.ts";
import { createReplyService } from "./replies.ts";
import { createRoster } from "./roster.ts";
import { createRouter, type Routes } from "./router.ts";
import { createSenderGuard } from "./senders.ts";
import { createSignInHandlers, listOAuthConnections } from "./sign-in.ts";
import { createTokenService } from "./token-service.ts";

export type { MessagesEndpoint };

export interface Teams {
  replyService: ReplyService;
  resumeNotice: Notices["resumeNotice"];
  signIns: UserTokenService;
  downloadFile: FileReader["download"];
  createEndpoint(inbox: Inbox): MessagesEndpoint;
}

export function createTeams(
  settings: Settings,
  credentials: Credentials,
  enqueueNotice?: Queues["enqueueNotice"],
): Teams {
  const identity = createBotIdentity(settings, credentials);
  const connector = createConnector(identity);
  const roster = createRoster(identity);
  const tokenService = createTokenService(settings, identity);
  const { sendNotice, resumeNotice } = createNotices(connector, enqueueNotice);
  const replies = createReplyService(connector, createComposer(settings.FOLLOW_UPS, tokenService), sendNotice);
  // On a cold start, the identity SDK loads and fetches the bot's token while the signing keys are being fetched.
  const authenticateRequest = createAuthenticator(settings, () => runWhenIdle([identity.warmUp]));

  function createRoutes(inbox: Inbox): Routes {
    const signIn = createSignInHandlers({ inbox, tokenService, replies, connections: listOAuthConnections(settings) });
    const { restrictMessages, restrictInvokes } = createSenderGuard({ settings, roster, replies });
    const handleFeedback = restrictInvokes(createFeedbackHandler(inbox));
    return {
      message: restrictMessages(createMessageHandler(inbox, signIn.handleTypedCode)),
      edit: createEditHandler(inbox),
      install: createInstallHandler(inbox),
      uninstall: createUninstallHandler(inbox),
      invokes: new Map([
        ["adaptiveCard/action", createCardActionHandler(inbox, connector)],
        ["message/fetchTask", restrictInvokes(createFeedbackFormHandler(inbox))],
        ["message/submitAction", handleFeedback],
        ["task/submit", handleFeedback],
        ["signin/tokenExchange", signIn.handleTokenExchange],
        ["signin/verifyState", signIn.handleVerifyState],
        ["signin/failure", signIn.handleFailure],
      ]),
    };
  }

  return {
    replyService: replies,
    resumeNotice,
    signIns: tokenService,
    downloadFile: createDownloader(settings, identity, credentials),
    createEndpoint: (inbox) =>
      createEndpoint(
        settings,
        authenticateRequest,
        createRouter(settings.BOT_TENANT_ID, createRoutes(inbox), replies, roster),
      ),
  };
}
