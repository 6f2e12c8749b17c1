// Adaptive Card elements. Text goes in a TextRun, which unlike a TextBlock is never parsed as Markdown.
import type { IAdaptiveCard, IExecuteAction, IRichTextBlock, ITextRun } from "@microsoft/teams.cards";
import { applyTextDirection } from "./card-direction.ts";
import type { Attachment, OutgoingActivity } from "./outgoing-activity.ts";

export const ADAPTIVE_CARD_TYPE = "application/vnd.microsoft.card.adaptive";

export type CardElement = NonNullable<IAdaptiveCard["body"]>[number];
type TextStyle = Pick<ITextRun, "weight" | "isSubtle" | "fontType" | "color">;

export function createText(text: string, style: TextStyle = {}): IRichTextBlock {
  // A TextRun still expands {{DATE(…)}} and {{TIME(…)}}, unless they are split across two runs.
  const runs = text.split(/(?<=\{)(?=\{(?:DATE|TIME))/);
  return { type: "RichTextBlock", inlines: runs.map((run) => ({ type: "TextRun", text: run, ...style })) };
}

export const createHeading = (text: string): IRichTextBlock => createText(text, { weight: "Bolder" });
export const createSubtleText = (text: string): IRichTextBlock => createText(text, { isSubtle: true });

export function createButton(title: string, verb: string, data: Record<string, string>): IExecuteAction {
  return { type: "Action.Execute", title, verb, data };
}

export function createCard(body: CardElement[], actions: IAdaptiveCard["actions"] = []): IAdaptiveCard {
  return applyTextDirection({ type: "AdaptiveCard", version: "1.5", body, actions });
}

export const createCardAttachment = (content: IAdaptiveCard): Attachment => ({
  contentType: ADAPTIVE_CARD_TYPE,
  content,
});

export const createCardMessage = (content: IAdaptiveCard): OutgoingActivity => ({
  type: "message",
  attachments: [createCardAttachment(content)],
});
