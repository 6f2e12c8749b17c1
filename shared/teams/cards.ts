import type { IAdaptiveCard } from "@microsoft/teams.cards";
import { LIMITS } from "../domain/limits.ts";
import type { Outcome, Question, ToolGrant } from "../domain/outcome.ts";
import type { Reaction } from "../domain/rating.ts";
import { truncateWithEllipsis } from "../lib/text.ts";
import { sanitizeLine } from "../markdown/sanitize.ts";
import type { CardActionResult } from "../turns/intake/inbox.ts";
import { wording } from "../wording.ts";
import { createApprovalBody } from "./approval-card.ts";
import {
  type CardElement,
  createButton,
  createCard,
  createHeading,
  createSubtleText,
  createText,
} from "./card-elements.ts";

/** Applies to servers, notes and grants separately, so that the tools card fits in one message. */
const MAX_LIST_ITEMS = 25;

function createQuestionBody(question: Question): CardElement[] {
  switch (question.kind) {
    case "clarification":
      return [createHeading(question.text)];
    case "approval":
      return createApprovalBody(question);
    case "forget":
      return question.isGroup
        ? [createHeading(wording.forget.groupTitle), createText(wording.forget.groupDetail)]
        : [createHeading(wording.forget.title), createText(wording.forget.detail)];
    case "sign-in":
      return [createText(wording.signIn.card)];
  }
}

function listChoices(question: Question): [choice: string, title: string][] {
  if (question.kind === "clarification")
    return question.options.map((option, index) => [String(index), sanitizeLine(option, 200)]);
  if (question.kind !== "approval") return Object.entries(wording.forget.buttons);
  return Object.entries(wording.approval.buttons).filter(([choice]) => choice !== "always" || question.offersAlways);
}

export function createQuestionCard(question: Question, pendingId: string): IAdaptiveCard {
  const buttons = listChoices(question).map(([choice, title]) =>
    createButton(title, question.kind, { pendingId, choice }),
  );
  const hint = question.kind === "clarification" ? [createSubtleText(wording.clarification.hint)] : [];
  return createCard([...createQuestionBody(question), ...hint], buttons);
}

function formatDecision(question: Question, choice: string): string {
  if (question.kind === "clarification") return wording.clarification.chosen(question.options[Number(choice)] ?? "");
  const verdicts: Record<string, string> = wording[question.kind === "approval" ? "approval" : "forget"].verdicts;
  return verdicts[choice] ?? "";
}

/** Shows the question with its result in place of its buttons. */
export function createClosedCard(result: Extract<CardActionResult, { question: Question }>): IAdaptiveCard {
  const resultText = "choice" in result ? formatDecision(result.question, result.choice) : wording.click[result.kind];
  const repeated = result.kind === "repeated" ? [createSubtleText(wording.click.repeated)] : [];
  return createCard([
    ...createQuestionBody(result.question),
    { ...createText(resultText), separator: true },
    ...repeated,
  ]);
}

/** `question` is undefined if its message was deleted, since the card's arguments may repeat that message. */
export const createWithdrawnCard = (question: Question | undefined): IAdaptiveCard =>
  question ? createClosedCard({ kind: "withdrawn", question }) : createCard([createText(wording.approval.deleted)]);

function createList<Item>(items: readonly Item[], renderItem: (item: Item) => CardElement[]): CardElement[] {
  const overflowNote =
    items.length > MAX_LIST_ITEMS ? [createSubtleText(wording.tools.more(items.length - MAX_LIST_ITEMS))] : [];
  return [...items.slice(0, MAX_LIST_ITEMS).flatMap(renderItem), ...overflowNote];
}

function createGrantList(grants: readonly ToolGrant[]): CardElement[] {
  if (!grants.length) return [createSubtleText(wording.tools.noGrants)];
  return [
    createHeading(wording.tools.grants),
    ...createList(grants, ({ toolId, server, tool }) => [
      createText(truncateWithEllipsis(wording.tools.named(tool, server), 160)),
      { type: "ActionSet", actions: [createButton(wording.tools.revoke, "revoke", { toolId })] },
    ]),
  ];
}

export function createToolsCard({ servers, notes, grants }: Extract<Outcome, { kind: "tools" }>): IAdaptiveCard {
  return createCard([
    createHeading(servers.length ? wording.tools.title : wording.tools.none),
    ...createList(servers, ({ title, count, examples }) => [
      createText(truncateWithEllipsis(wording.tools.server(title, count, examples), 300)),
    ]),
    ...createList(notes, (note) => [createSubtleText(truncateWithEllipsis(note, 200))]),
    ...createGrantList(grants),
  ]);
}

export const createGrantsCard = (grants: readonly ToolGrant[]): IAdaptiveCard =>
  createCard([createText(wording.tools.revoked), ...createGrantList(grants)]);

/** Each button sends its prompt as a message from the user. */
export function createPromptsCard(prompts: readonly string[]): IAdaptiveCard {
  return createCard(
    [],
    prompts.map((text) => ({
      type: "Action.Submit",
      title: text,
      data: { msteams: { type: "messageBack", text, displayText: text, value: { prompt: true } } },
    })),
  );
}

export function createFeedbackCard(reaction: Reaction, messageId: string | undefined, comment: string): IAdaptiveCard {
  const { prompts, shared, submit } = wording.feedback;
  const input = { id: "feedbackText", label: prompts[reaction], maxLength: LIMITS.commentCharacters };
  return createCard(
    [{ type: "Input.Text", isMultiline: true, ...input, ...(comment && { value: comment }) }, createSubtleText(shared)],
    [{ type: "Action.Submit", title: submit, data: { reaction, messageId } }],
  );
}
