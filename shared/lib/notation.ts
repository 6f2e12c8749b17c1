// Plain-text notation for the formatting that changes what a text means.

export type Notation = "superscript" | "subscript" | "strikethrough";

/** A Unicode noncharacter that follows a one-character operand until `delimitScripts` has read the text after it. */
const OPERAND_END = "\uFDD0";
/** Captures the operator, the operand and, without consuming it, any text that would extend the operand. */
const UNDELIMITED_SCRIPT = /([\^_])([\p{L}\p{N}])\uFDD0(?=([\p{L}\p{N}\p{M}]|[.,]\p{N})?)/gu;

/** Completes text that contains results of `formatNotation`: `10^3` before `5` becomes `10^(3)5`. */
export function delimitScripts(text: string): string {
  if (!text.includes(OPERAND_END)) return text;
  return text.replace(UNDELIMITED_SCRIPT, (_, operator: string, operand: string, nextText = "") => {
    // In a chemical formula such as `H_2O`, a capital letter starts the next element.
    const isAmbiguous = nextText && !/^_\d[A-Z]$/.test(operator + operand + nextText);
    return isAmbiguous ? `${operator}(${operand})` : operator + operand;
  });
}

/**
 * Returns `10^3`'s `^3`, `x_(n+1)`'s `_(n+1)` or `~~text~~`. Whitespace around `text` stays outside the notation.
 * The caller must pass the assembled text to `delimitScripts`.
 */
export function formatNotation(notation: Notation, text: string): string {
  const content = text.trim();
  if (!content) return text;
  const operand = /^[\p{L}\p{N}]$/u.test(content) ? content + OPERAND_END : `(${content})`;
  const formatted = { superscript: `^${operand}`, subscript: `_${operand}`, strikethrough: `~~${content}~~` }[notation];
  return text.replace(content, () => formatted);
}
