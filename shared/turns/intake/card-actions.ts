// Responses to the bot's questions. The commit that stores the continuation also marks its question as decided.
import type { Conversation } from "../../conversation/conversation.ts";
import type { Store } from "../../conversation/store.ts";
import type { InboundEvent } from "../../domain/inbound.ts";
import { LIMITS } from "../../domain/limits.ts";
import type { Question } from "../../domain/outcome.ts";
import type { PendingQuestion } from "../../domain/records.ts";
import { countPendingTurns } from "../../domain/transitions.ts";
import type { AdmissionContext, EnqueueTurn, NewTurn } from "./enqueue.ts";
import type { AcceptedTurn, CardActionResult, Inbox } from "./inbox.ts";

type Verdict = Exclude<CardActionResult, AcceptedTurn> | { kind: "decided"; question: Question; choice: string };

interface Dependencies {
  store: Store;
  enqueueTurn: EnqueueTurn;
}

/** Returns `choice` as text for the history, or undefined if `question` does not offer it. */
function describeChoice(question: Question, choice: string): string | undefined {
  if (question.kind === "clarification") return question.options.find((_, index) => String(index) === choice);
  if (question.kind === "sign-in") return undefined;
  if (choice === "decline") return "Declined.";
  const isGrant = choice === "always" && question.kind === "approval" && question.offersAlways;
  return choice === "approve" || isGrant ? "Approved." : undefined;
}

function isExpired(
  { expiresAt, seq, originSeq, question, userId }: PendingQuestion,
  conversation: Conversation,
): boolean {
  if (expiresAt <= Date.now() || seq <= conversation.summary.resetSeq) return true;
  if (conversation.getRecentTurn(originSeq)?.revision?.isDeleted) return true;
  if (question.kind !== "clarification") return false;
  // A message that the user typed after a clarification is their answer to it.
  const askedAt = conversation.getRecentTurn(seq)?.result?.decidedAt ?? 0;
  return conversation.turns.some(
    (turn) => turn.seq > seq && turn.user.id === userId && turn.trigger.kind === "message" && turn.acceptedAt > askedAt,
  );
}

async function isWithdrawn({ question, originSeq }: PendingQuestion, conversation: Conversation): Promise<boolean> {
  return question.kind === "approval" && (await conversation.findTurn(originSeq))?.revision?.at !== question.revisionAt;
}

/** Returns the verdict if the action must not start a turn. */
async function checkAction(
  pending: PendingQuestion,
  userId: string,
  context: AdmissionContext,
): Promise<Verdict | undefined> {
  const { question, decision } = pending;
  if (pending.userId !== userId) return { kind: "not-yours" };
  if (decision) {
    return { kind: decision.writerId === context.writerId ? "decided" : "repeated", question, choice: decision.choice };
  }
  if (isExpired(pending, context.conversation)) return { kind: "expired", question };
  if (await isWithdrawn(pending, context.conversation)) return { kind: "withdrawn", question };
  return countPendingTurns(context.conversation.head) >= LIMITS.pendingTurns ? { kind: "busy" } : undefined;
}

export function createCardActionIntake({ store, enqueueTurn }: Dependencies): Pick<Inbox, "submitCardAction"> {
  async function answerQuestion(
    event: InboundEvent,
    id: string,
    choice: string,
  ): Promise<CardActionResult & AcceptedTurn> {
    let verdict: Verdict = { kind: "unknown" };
    const accepted = await enqueueTurn(event, async (context): Promise<NewTurn | undefined> => {
      const { conversation, writerId } = context;
      const pending = await store.get(conversation.key, { kind: "question", id });
      const text = pending && describeChoice(pending.question, choice);
      verdict = { kind: "unknown" };
      if (!pending || text === undefined) return undefined;
      const { question, seq: questionSeq, originSeq, isPrivate } = pending;
      const rejection = await checkAction(pending, event.user.id, context);
      verdict = rejection ?? { kind: "decided", question, choice };
      if (rejection) return undefined;
      // The reply goes where the question went, because an invoke's activity id cannot be replied to.
      const address = (await conversation.findTurn(questionSeq))?.address ?? { ...event.address, isPrivate };
      return {
        trigger: { kind: "card-action", questionKind: question.kind, questionSeq, originSeq, choice, text },
        address: { ...address, serviceUrl: event.address.serviceUrl },
        requiresQueue: question.kind === "forget" && choice === "approve",
        put: [{ ...pending, decision: { choice, writerId } }],
      };
    });
    return { ...verdict, ...accepted };
  }

  return {
    async submitCardAction(event, pendingId, choice) {
      // The client supplies `pendingId`. Only a UUID is accepted, which excludes sign-in questions.
      return /^[0-9a-f-]{36}$/.test(pendingId) ? answerQuestion(event, pendingId, choice) : { kind: "unknown" };
    },
  };
}
