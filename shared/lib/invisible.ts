// Makes the characters visible that could hide or reorder text.

const INVISIBLE = String.raw`[[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\uFFF9-\uFFFB]--[\n\t]]`;
const JOINING_SCRIPTS = "Arab Syrc Mong Nkoo Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Mymr Khmr".split(" ");
const JOINING_LETTER = String.raw`[[\p{L}\p{M}]&&[${JOINING_SCRIPTS.map((name) => String.raw`\p{scx=${name}}`).join("")}]]`;
/** Sequences in which an invisible character changes the visible glyphs: emoji, and one joiner after a letter. */
const VISIBLE_SEQUENCE = [
  String.raw`\p{RGI_Emoji}`,
  String.raw`(?<=\p{Extended_Pictographic}[\uFE0F\p{Emoji_Modifier}]?)\u200D(?=\p{Extended_Pictographic})`,
  String.raw`(?<=${JOINING_LETTER})[\u200C\u200D]`,
].join("|");

/** Compiled on first use, because `RGI_Emoji` expands to thousands of alternatives. */
let pattern: RegExp | undefined;

const formatCodePoint = (character: string): string =>
  `[U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}]`;

/** Replaces each such character with its code point, as in `[U+202E]`. Keeps line breaks and tabs. */
export function escapeInvisible(text: string): string {
  if (!/[^\n\t -~]/.test(text)) return text;
  pattern ??= new RegExp(`${VISIBLE_SEQUENCE}|(${INVISIBLE})`, "gv");
  return text
    .replaceAll("\r\n", "\n")
    .replace(pattern, (match, invisible) => (invisible ? formatCodePoint(invisible) : match));
}
