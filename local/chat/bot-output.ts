// Copies the messages and threat reports that the bot sends to the mocks into the transcript.
import { DEMO_SERVICE_NAMES } from "../demo/index.ts";
import { type BotMessage, getCardElements, type Mocks } from "../mocks/index.ts";
import { BOT_ID, type ChatMessage } from "./protocol.ts";
import { findMemberId, type LocalRoom } from "./rooms.ts";
import type { Transcript } from "./transcript.ts";

const MESSAGE_STATES: Record<BotMessage["state"], ChatMessage["state"]> = {
  streaming: "streaming",
  sent: "done",
  expired: "done",
  stopped: "stopped",
};

function toChatMessage(message: BotMessage, roomId: string, timestamp: number): ChatMessage {
  const { id, replyToId, text, status, citations, card, signInCard } = message;
  const signInButton = getCardElements(signInCard).find(({ type }) => type === "signin");
  const connectionName = String(signInCard?.connectionName);
  return {
    id,
    roomId,
    senderId: BOT_ID,
    timestamp,
    replyToId,
    text,
    status,
    citations,
    card,
    state: MESSAGE_STATES[message.state],
    privateTo: findMemberId(message.targetUserId),
    hasAiLabel: message.hasAiLabel,
    isFeedbackEnabled: message.feedback !== undefined,
    signInCard: signInCard && {
      text: String(signInCard.text),
      buttonTitle: String(signInButton?.title),
      serviceName: DEMO_SERVICE_NAMES.get(connectionName) ?? connectionName,
    },
    suggestedActions: message.activity.suggestedActions?.actions
      .slice(0, message.suggestedActions.length)
      .map(({ title, value }) => ({ title, value: String(value ?? title) })),
  };
}

export function recordBotOutput(
  { connector, threatProtection }: Pick<Mocks, "connector" | "threatProtection">,
  rooms: readonly LocalRoom[],
  transcript: Transcript,
): void {
  connector.conversations.on("change", ({ kind, message }) => {
    const room = rooms.find(({ conversationId }) => conversationId === message.conversationId);
    if (!room) return;
    if (kind === "removed") return transcript.removeMessage(message.id);
    const timestamp = transcript.getMessage(message.id)?.timestamp ?? Date.now();
    transcript.upsertMessage(toChatMessage(message, room.id, timestamp));
    const turn = transcript.findTurn(message.replyToId, timestamp);
    if (turn && (message.text || message.card || message.signInCard)) {
      transcript.upsertTurn({ ...turn, firstTextMs: turn.firstTextMs ?? Date.now() - turn.startedAt });
    }
  });

  threatProtection.onReport = ({ messageId, chatHistory }) => {
    const turn = transcript.findTurn(messageId.split(":")[0], Date.parse(chatHistory.at(-1)?.timestamp ?? ""));
    const threatReport = chatHistory.map(({ role, content }) => ({ role, content }));
    if (turn) transcript.upsertTurn({ ...turn, threatReport });
  };
}
