// The body of an approval card: the question, and for each call its tool and labeled arguments.
import { listArgumentFields } from "../agent/argument-fields.ts";
import type { ApprovalCall, ArgumentField, Question } from "../domain/outcome.ts";
import { escapeInvisible } from "../lib/invisible.ts";
import { isJsonObject, parseJsonLossless } from "../lib/json.ts";
import { collapseWhitespace } from "../lib/text.ts";
import { wording } from "../wording.ts";
import { type CardElement, createHeading, createSubtleText, createText } from "./card-elements.ts";

const formatName = (name: string): string => escapeInvisible(collapseWhitespace(name));
const createWarning = (text: string): CardElement => createText(text, { color: "Attention" });

function getFields(call: ApprovalCall): ArgumentField[] {
  if (call.fields) return call.fields;
  const args = parseJsonLossless(call.arguments);
  return isJsonObject(args) ? listArgumentFields(args) : [];
}

/** Only the label is bold, so that a value cannot imitate another field. */
function createField({ label, value, isDefault }: ArgumentField): CardElement {
  const heading = `${isDefault ? wording.approval.defaultLabel(label) : label}:${value.includes("\n") ? "\n" : " "}`;
  const inlines = [createHeading(heading), createText(value)].flatMap((block) => block.inlines ?? []);
  return { type: "RichTextBlock", spacing: "Small", inlines };
}

function createCallElements(call: ApprovalCall): CardElement[] {
  const { tool, server, summary, disclosesTo } = call;
  return [
    { ...createHeading(formatName(wording.tools.named(tool, server))), separator: true },
    ...(summary ? [createText(summary)] : []),
    ...getFields(call).map(createField),
    ...(disclosesTo ? [createWarning(wording.approval.disclosure(formatName(disclosesTo)))] : []),
  ];
}

export function createApprovalBody({
  calls,
  requester,
  revealsToGroup,
}: Extract<Question, { kind: "approval" }>): CardElement[] {
  return [
    createHeading(wording.approval.title(calls.length)),
    ...(requester ? [createSubtleText(wording.approval.askedOf(formatName(requester)))] : []),
    ...calls.flatMap(createCallElements),
    ...(revealsToGroup ? [createWarning(wording.approval.revealsToGroup)] : []),
  ];
}
