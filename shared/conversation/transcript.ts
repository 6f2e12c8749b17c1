// Formats stored turns as text, for the model's history, threat protection and the operator's page.
import type { Citation } from "../domain/citation.ts";
import type { Quote } from "../domain/inbound.ts";
import type { Exchange } from "../domain/messages.ts";
import type { Outcome } from "../domain/outcome.ts";
import { isSignInPrompt } from "../domain/request.ts";
import type { Turn } from "../domain/turn.ts";
import { collapseWhitespace } from "../lib/text.ts";

/** Returns what the user typed or chose, without quotes or file names. */
export const getInputText = ({ trigger }: Turn): string =>
  trigger.kind === "command" ? `/${trigger.name}` : trigger.text;

export const getCitations = ({ result }: Turn): readonly Citation[] =>
  result && "citations" in result.outcome ? result.outcome.citations : [];

const formatQuote = ({ author, preview }: Quote): string =>
  `<quote${author ? ` from=${JSON.stringify(author)}` : ""}>\n${preview}\n</quote>\n`;

/** Formats the turn's input for the model. `quotes` replaces the stored quotes. */
export function formatUserText(turn: Turn, quotes?: readonly Quote[]): string {
  const { trigger, address, user } = turn;
  const senderPrefix = address.scope === "personal" ? "" : `${collapseWhitespace(user.name)}: `;
  if (trigger.kind !== "message") return getInputText(turn) && senderPrefix + getInputText(turn);
  const fileNames = trigger.files.map(({ name }) => `\n[attached: ${name}]`).join("");
  return (quotes ?? trigger.quotes).map(formatQuote).join("") + senderPrefix + trigger.text + fileNames;
}

export function formatAssistantText(outcome: Outcome | undefined): string {
  if (!outcome || outcome.kind === "tools") return "";
  if (outcome.kind !== "question") return outcome.text;
  const { question, text } = outcome;
  if (question.kind === "clarification") return `${text}\n${question.text} (${question.options.join(" / ")})`.trim();
  if (question.kind !== "approval") return text;
  return `${text}\n(Waiting for approval of: ${question.calls.map(({ tool }) => tool).join(", ")})`.trim();
}

export const toExchange = (turn: Turn): Exchange => ({
  user: formatUserText(turn),
  assistant: formatAssistantText(turn.result?.outcome),
});

/**
 * Converts `turns` for the history. A message that waited for a sign-in appears with its answer, and not before it has
 * one, so that no other turn answers it too. It is looked up in `contextTurns`.
 */
export function toExchanges(turns: readonly Turn[], contextTurns: readonly Turn[]): Exchange[] {
  return turns
    .filter((turn) => !isSignInPrompt(turn))
    .map((turn) => {
      const { trigger } = turn;
      const isAfterSignIn = trigger.kind === "card-action" && trigger.questionKind === "sign-in";
      const origin = isAfterSignIn && contextTurns.find(({ seq }) => seq === trigger.originSeq);
      const exchange = toExchange(turn);
      return origin && isSignInPrompt(origin) ? { ...exchange, user: formatUserText(origin) } : exchange;
    });
}
