// Builds the final messages for an outcome, whether they end a stream or replace a placeholder.
import type { Citation } from "../domain/citation.ts";
import { type Caller, isShared } from "../domain/inbound.ts";
import type { Outcome } from "../domain/outcome.ts";
import { log } from "../lib/log.ts";
import { getCitedNumbers } from "../markdown/citation-parser.ts";
import { sanitizeLine } from "../markdown/sanitize.ts";
import { closeOpenFence } from "../markdown/scanner.ts";
import { splitMarkdown } from "../markdown/split.ts";
import type { Settings } from "../settings.ts";
import { wording } from "../wording.ts";
import { createCardAttachment, createCardMessage } from "./card-elements.ts";
import { createPromptsCard, createQuestionCard, createToolsCard } from "./cards.ts";
import { AI_LABEL_ENTITY, createTextMessage, type OutgoingActivity, type ReplyPart } from "./outgoing-activity.ts";
import type { TokenService } from "./token-service.ts";

/** Measured as JSON. Teams allows 100 KB of UTF-16, and recommends 80 KB. */
const MAX_MESSAGE_LENGTH = 40_000;
const MAX_CITATIONS = 20;
const MAX_PROMPTS = { chips: 3, buttons: 6 };

/** Deterministic, so that another instance can finish delivering the same parts. */
export type Composer = (outcome: Outcome, recipient: Caller) => Promise<ReplyPart[]>;

const createNoticePart = (markdown: string): ReplyPart => ({ variants: [createTextMessage(markdown)] });

/** The entity that carries both the AI label and the citations. */
const createMessageEntity = (claims: object[]): object => ({
  ...AI_LABEL_ENTITY,
  ...(claims.length > 0 && { citation: claims }),
});

const formatTitle = ({ title, url }: Citation): string => sanitizeLine(title.trim() || url, 80);

function createClaim(citation: Citation): object {
  const name = formatTitle(citation);
  const abstract = sanitizeLine(citation.snippet, 160) || name;
  const appearance = { "@type": "DigitalDocument", name, url: citation.url, abstract };
  return { "@type": "Claim", position: citation.number, appearance };
}

/** Returns the longest prefix of `items` whose JSON fits in `maxLength`. */
function takeFittingItems<Item>(items: Item[], maxLength: number): Item[] {
  let length = 0;
  return items.filter((item) => {
    length += JSON.stringify(item).length + 4;
    return length <= maxLength;
  });
}

/** Up to `maxClaims` citations go in the entity, and the others follow the text as links, as far as they fit. */
function createCitedMessage(text: string, citations: readonly Citation[], maxClaims: number): OutgoingActivity {
  if (!citations.length) return { ...createTextMessage(text), entities: [createMessageEntity([])] };
  const remainingLength = MAX_MESSAGE_LENGTH - JSON.stringify(text).length;
  const claims = takeFittingItems(citations.slice(0, maxClaims).map(createClaim), remainingLength);
  const links = takeFittingItems(
    citations.slice(claims.length).map((source) => wording.sourceLink(source.number, formatTitle(source), source.url)),
    remainingLength - JSON.stringify(claims).length,
  );
  const markdown = links.length ? [closeOpenFence(text), ...links].join("\n\n") : text;
  return { ...createTextMessage(markdown), entities: [createMessageEntity(claims)] };
}

/** Splits the model's text into labeled parts, each with the citations that it uses. */
function createModelParts(
  markdown: string,
  citations: readonly Citation[],
  lastPartFields: Partial<OutgoingActivity> = {},
): ReplyPart[] {
  const citationsByNumber = new Map(citations.map((citation) => [citation.number, citation]));
  return splitMarkdown(markdown).map((text, index, texts) => {
    const cited = citations.length
      ? getCitedNumbers(text).flatMap((number) => citationsByNumber.get(number) ?? [])
      : [];
    const fields = index === texts.length - 1 ? lastPartFields : {};
    const withLinks = createCitedMessage(text, cited, 0);
    const withClaims = cited.length ? [createCitedMessage(text, cited, MAX_CITATIONS)] : [];
    const labeled = [...withClaims, withLinks].map((variant) => ({ ...variant, ...fields }));
    return { variants: [...labeled, { ...withLinks, entities: undefined }] };
  });
}

export function createComposer(
  followUpStyle: Settings["FOLLOW_UPS"],
  tokenService: Pick<TokenService, "createSignInCard">,
): Composer {
  function createPromptFields(prompts: readonly string[], { user }: Caller): Partial<OutgoingActivity> {
    const style = followUpStyle === "buttons" ? "buttons" : "chips";
    const texts = prompts.slice(0, MAX_PROMPTS[style]).map((prompt) => sanitizeLine(prompt, 200));
    if (!texts.length) return {};
    if (style === "buttons") return { attachments: [createCardAttachment(createPromptsCard(texts))] };
    const actions = texts.map((text) => ({ type: "imBack", title: text, value: text }));
    return { suggestedActions: { to: [user.id], actions } };
  }

  async function createSignInParts(recipient: Caller, connection: string, server: string): Promise<ReplyPart[]> {
    try {
      const attachments = [await tokenService.createSignInCard(recipient, connection)];
      const formatNotice = isShared(recipient.address) ? wording.signIn.neededInGroup : wording.signIn.needed;
      // Clients start silent sign-on when the card is posted. Whether an edit starts it is undocumented.
      const card: ReplyPart = { variants: [{ type: "message", attachments }], isPrivate: true, isDirectPost: true };
      return [createNoticePart(formatNotice(server)), card];
    } catch (error) {
      log.error("teams.no_sign_in_card", { connection, error });
      return [createNoticePart(wording.signIn.unavailable(server))];
    }
  }

  return async (outcome, recipient) => {
    switch (outcome.kind) {
      case "answer":
        return createModelParts(outcome.text.trim() ? outcome.text : wording.emptyAnswer, outcome.citations, {
          channelData: { feedbackLoop: { type: "custom" } },
          ...createPromptFields(followUpStyle === "off" ? [] : outcome.followUps, recipient),
        });
      case "notice":
        return splitMarkdown(outcome.text.trim() ? outcome.text : wording.emptyAnswer).map((text, index, texts) => {
          const prompts = (index === texts.length - 1 && outcome.prompts) || [];
          const message = createTextMessage(text);
          const withPrompts = prompts.length ? [{ ...message, ...createPromptFields(prompts, recipient) }] : [];
          return { variants: [...withPrompts, message] };
        });
      case "tools": {
        const variants = [createCardMessage(createToolsCard(outcome)), createTextMessage(wording.cardRefused)];
        if (!isShared(recipient.address)) return [{ variants }];
        return [createNoticePart(wording.sentPrivately), { variants, isPrivate: true }];
      }
      case "question": {
        const { question, pendingId } = outcome;
        const modelParts = createModelParts(outcome.text, outcome.citations);
        if (question.kind === "sign-in") {
          return [...modelParts, ...(await createSignInParts(recipient, question.connection, question.server))];
        }
        const fallbackText =
          question.kind === "clarification"
            ? wording.clarification.inWords(question.text, question.options)
            : wording.cardRefused;
        const variants = [createCardMessage(createQuestionCard(question, pendingId)), createTextMessage(fallbackText)];
        if (question.kind !== "approval" || !isShared(recipient.address)) return [...modelParts, { variants }];
        const notice = createNoticePart(wording.approval.askedPrivately(recipient.user.name));
        return [...modelParts, notice, { variants, isPrivate: true, mayBePublic: true }];
      }
    }
  };
}
