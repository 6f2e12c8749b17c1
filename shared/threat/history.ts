// Agent 365's chat-history upload. It detects threats on its own side and returns no verdict.

import { formatAssistantText, formatUserText, getInputText } from "../conversation/transcript.ts";
import type { Turn } from "../domain/turn.ts";
import { AppError } from "../lib/errors.ts";
import { sendRequest } from "../lib/http.ts";
import { truncateWithEllipsis } from "../lib/text.ts";

export interface HistoryItem {
  id: string;
  role: "user" | "assistant";
  content: string;
  timestamp: string;
}

export interface ChatHistory {
  conversationId: string;
  messageId: string;
  userMessage: string;
  chatHistory: HistoryItem[];
}

/** Success means delivered, not safe. */
export interface OperationResult {
  succeeded: boolean;
  errors: { message: string; exception: Error }[];
}

/** Earlier turns were sent at greater length in their own reports. */
const EARLIER_CHARACTERS = 4000;
const CURRENT_CHARACTERS = 64_000;

/** A turn begun by a card shares its activity with the turn that asked, and must not pass for a repeat of it. */
const idOf = ({ address, trigger: input, seq }: Turn): string =>
  input.kind === "card-action" ? `${address.activityId}:${seq}` : address.activityId;

/** Nobody types the welcome that an install brings. */
const hasWords = ({ trigger: input, revision: revised }: Turn): boolean =>
  !revised?.isDeleted && !(input.kind === "command" && input.name === "welcome");

function itemsOf(turn: Turn, length: number): HistoryItem[] {
  const { acceptedAt, reply, result, revision: revised } = turn;
  // An answer often repeats its question, so it goes when the question is deleted.
  if (revised?.isDeleted) return [];
  const item = (id: string, role: HistoryItem["role"], text: string, at: number): HistoryItem[] =>
    text ? [{ id, role, content: truncateWithEllipsis(text, length), timestamp: new Date(at).toISOString() }] : [];
  const replyId = reply?.messageIds[0] ?? `${idOf(turn)}:reply`;
  return [
    ...item(idOf(turn), "user", hasWords(turn) ? formatUserText(turn) : "", acceptedAt),
    ...(result ? item(replyId, "assistant", formatAssistantText(result.outcome), result.decidedAt) : []),
  ];
}

export function historyOf(earlier: readonly Turn[], turn: Turn): ChatHistory {
  return {
    conversationId: turn.address.conversationId,
    messageId: idOf(turn),
    // The field is required, and a message can be a file alone.
    userMessage: (hasWords(turn) && (getInputText(turn) || formatUserText(turn))) || "(no text)",
    chatHistory: [
      ...earlier.flatMap((each) => itemsOf(each, EARLIER_CHARACTERS)),
      ...itemsOf(turn, CURRENT_CHARACTERS),
    ],
  };
}

/** Never rejects. Like Microsoft's SDKs, it sends no token. `channelId` may carry a sub-channel after a colon. */
export async function sendChatHistory(
  gateway: string,
  history: ChatHistory,
  channelId: string,
): Promise<OperationResult> {
  const [channel = "", subchannel] = channelId.split(":");
  try {
    const reply = await sendRequest(`${gateway}/agents/real-time-threat-protection/chat-message`, {
      json: history,
      headers: { "x-ms-channel-id": channel, ...(subchannel && { "x-ms-subchannel-id": subchannel }) },
    });
    if (!reply.ok) throw new AppError("refused", `Threat protection answered ${reply.status}`);
    return { succeeded: true, errors: [] };
  } catch (error) {
    const exception = error as Error;
    return { succeeded: false, errors: [{ message: exception.message, exception }] };
  }
}
