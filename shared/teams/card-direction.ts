// Sets the direction of a card's text. A client otherwise uses that of its own language.
import type { IAdaptiveCard } from "@microsoft/teams.cards";

type CardElement = NonNullable<IAdaptiveCard["body"]>[number];

/** The blocks of the right-to-left scripts: Hebrew, Arabic, Syriac, Thaana, N'Ko, Adlam and others. */
const RTL_CHARACTER = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

function getText(element: CardElement): string {
  if (element.type !== "RichTextBlock") return "";
  return (element.inlines ?? []).map((run) => (typeof run === "string" ? run : "text" in run ? run.text : "")).join("");
}

/** By the majority of words, since a sentence can start with a Latin name. Undefined if `text` has no letter. */
function isRightToLeft(text: string): boolean | undefined {
  const words = text.match(/\p{L}[\p{L}\p{M}]*/gu);
  return words ? 2 * words.filter((word) => RTL_CHARACTER.test(word)).length >= words.length : undefined;
}

/** Only a card or a container has `rtl`, so a text whose direction differs from the card's gets its own container. */
function wrapOppositeText(element: CardElement, isCardRtl: boolean): CardElement {
  if (element.type === "Container") {
    const items = (element.items ?? []) as CardElement[];
    return { ...element, items: items.map((item) => wrapOppositeText(item, isCardRtl)) } as CardElement;
  }
  const rtl = isRightToLeft(getText(element)) ?? isCardRtl;
  if (element.type !== "RichTextBlock" || rtl === isCardRtl) return element;
  const { separator, spacing, ...text } = element;
  return { type: "Container", rtl, separator, spacing, items: [text] };
}

/** The card, with its buttons, follows its first text. Returns `card` itself if it has no right-to-left character. */
export function applyTextDirection(card: IAdaptiveCard): IAdaptiveCard {
  if (!RTL_CHARACTER.test(JSON.stringify(card))) return card;
  const { body = [], actions = [] } = card;
  const rtl = isRightToLeft(body.map(getText).find(Boolean) ?? actions.map(({ title }) => title).join(" ")) ?? false;
  return { ...card, rtl, body: body.map((element) => wrapOppositeText(element, rtl)) };
}
