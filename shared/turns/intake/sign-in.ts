// Resumes the requests that waited for a sign-in. One commit stores all of their continuations, in order.
import { Conversation, WINDOW_SIZE } from "../../conversation/conversation.ts";
import { findPendingSignIns, type PendingSignIn } from "../../conversation/sign-ins.ts";
import type { Store } from "../../conversation/store.ts";
import type { InboundEvent } from "../../domain/inbound.ts";
import { getConversationKey, getSignInQuestionId } from "../../domain/keys.ts";
import { getOriginSequence } from "../../domain/request.ts";
import { countPendingTurns } from "../../domain/transitions.ts";
import { log } from "../../lib/log.ts";
import { wording } from "../../wording.ts";
import type { ReplyService } from "../delivery/reply.ts";
import type { EnqueueTurn, NewTurn } from "./enqueue.ts";
import type { AcceptedTurn, Inbox } from "./inbox.ts";

const SIGNED_IN_CHOICE = "signed-in";
/** These requests were already admitted, so they may exceed `LIMITS.pendingTurns`. A snapshot must still hold them. */
const MAX_PENDING_TURNS = WINDOW_SIZE - 10;

interface Dependencies {
  store: Store;
  enqueueTurn: EnqueueTurn;
  replyService: Pick<ReplyService, "sendNotice">;
}

/** The reply goes where the question went, because an invoke's activity id cannot be replied to. */
const createContinuation = ({ turn }: PendingSignIn, { address }: InboundEvent): NewTurn => ({
  trigger: {
    kind: "card-action",
    questionKind: "sign-in",
    questionSeq: turn.seq,
    originSeq: getOriginSequence(turn),
    choice: SIGNED_IN_CHOICE,
    text: "",
  },
  address: { ...turn.address, serviceUrl: address.serviceUrl },
});

export function createSignInIntake({
  store,
  enqueueTurn,
  replyService,
}: Dependencies): Pick<Inbox, "listPendingConnections" | "completeSignIn"> {
  async function completeSignIn(event: InboundEvent, connection: string): Promise<AcceptedTurn> {
    let resumedCount = 0;
    let remainingCount = 0;
    const accepted = await enqueueTurn(event, async ({ conversation, writerId }) => {
      const [signIns, question] = await Promise.all([
        findPendingSignIns(conversation, event.user.id),
        store.get(conversation.key, { kind: "question", id: getSignInQuestionId(event.user.id) }),
      ]);
      const waiting = signIns.filter((signIn) => signIn.connection === connection);
      const resumed = waiting.slice(0, Math.max(0, MAX_PENDING_TURNS - countPendingTurns(conversation.head)));
      resumedCount = resumed.length;
      remainingCount = waiting.length - resumed.length;
      const decision = { choice: SIGNED_IN_CHOICE, writerId };
      return resumed.map((signIn) => ({
        ...createContinuation(signIn, event),
        put: question?.seq === signIn.turn.seq ? [{ ...question, decision }] : [],
      }));
    });
    if (!remainingCount) return accepted;
    if (!resumedCount) {
      await replyService.sendNotice(event, wording.signIn.backlog);
      return accepted;
    }
    const done = accepted.done
      .then(async () => (await completeSignIn(event, connection)).done)
      .catch((error) => log.error("teams.not_accepted", { error }));
    return { done };
  }

  return {
    completeSignIn,
    async listPendingConnections({ address, user }) {
      const signIns = await findPendingSignIns(await Conversation.load(store, getConversationKey(address)), user.id);
      return [...new Set(signIns.map(({ connection }) => connection).reverse())];
    },
  };
}
