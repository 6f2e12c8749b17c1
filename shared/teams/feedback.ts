// The feedback buttons under an answer: one invoke requests the form, and another submits it.
import * as z from "zod";
import { LIMITS } from "../domain/limits.ts";
import { parseJson } from "../lib/json.ts";
import { truncateText } from "../lib/text.ts";
import type { Inbox } from "../turns/intake/inbox.ts";
import { wording } from "../wording.ts";
import { createCardAttachment } from "./card-elements.ts";
import { createFeedbackCard } from "./cards.ts";
import { type ActivityHandler, OK_RESPONSE } from "./handler.ts";

const reactionSchema = z.enum(["like", "dislike"]);
const actionSchema = z.object({
  actionName: z.literal("feedback"),
  actionValue: z.object({ reaction: reactionSchema, feedback: z.string().nullish() }),
});
// Microsoft's SDKs expect a `data` wrapper, and the documentation shows none.
const formRequestSchema = z.union([actionSchema, z.object({ data: actionSchema }).transform(({ data }) => data)]);
const inputsSchema = z.object({ feedbackText: z.string().nullish() });

/** Either a feedback action, whose inputs are a JSON string, or a dialog submission with the form's own data. */
const submissionSchema = z.union([
  actionSchema.transform(({ actionValue }) => ({
    reaction: actionValue.reaction,
    messageId: undefined,
    feedbackText: inputsSchema.safeParse(parseJson(actionValue.feedback ?? "")).data?.feedbackText,
  })),
  z
    .object({ data: inputsSchema.extend({ reaction: reactionSchema, messageId: z.string().optional() }) })
    .transform(({ data }) => data),
]);

const GONE_DIALOG_RESPONSE = { status: 200, jsonBody: { task: { type: "message", value: wording.feedback.gone } } };

export function createFeedbackFormHandler(inbox: Pick<Inbox, "getRatingComment">): ActivityHandler {
  return async ({ value, replyToId }, event) => {
    const request = formRequestSchema.safeParse(value).data;
    if (!request) return { status: 400 };
    const comment = replyToId ? await inbox.getRatingComment(event, replyToId) : "";
    if (comment === undefined) return GONE_DIALOG_RESPONSE;
    const card = createCardAttachment(createFeedbackCard(request.actionValue.reaction, replyToId, comment));
    return { status: 200, jsonBody: { task: { type: "continue", value: { title: wording.feedback.title, card } } } };
  };
}

export function createFeedbackHandler(inbox: Pick<Inbox, "rateAnswer">): ActivityHandler {
  return async ({ name, value, replyToId }, event) => {
    const submission = submissionSchema.safeParse(value).data;
    const messageId = replyToId ?? submission?.messageId;
    if (!submission || !messageId) return { status: 400 };
    const text = submission.feedbackText?.trim();
    const comment = text && truncateText(text, LIMITS.commentCharacters);
    const result = await inbox.rateAnswer(event, { messageId, reaction: submission.reaction, comment });
    if (result !== "gone") return OK_RESPONSE;
    // The response to a feedback action can have no body, so only its status keeps Teams from confirming it.
    return name === "task/submit" ? GONE_DIALOG_RESPONSE : { status: 404 };
  };
}
