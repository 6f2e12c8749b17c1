// Formats a list counter in a `w:numFmt` format.

/** Word's largest list number. It also bounds the length of a Roman numeral. */
const MAX_NUMBER = 32_767;
/** Word repeats a letter at most 30 times, and then starts again with one letter. */
const MAX_LETTER_REPEATS = 30;
const ROMAN_VALUES = {
  m: 1000,
  cm: 900,
  d: 500,
  cd: 400,
  c: 100,
  xc: 90,
  l: 50,
  xl: 40,
  x: 10,
  ix: 9,
  v: 5,
  iv: 4,
  i: 1,
};
const SMALL_CARDINALS =
  "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split(
    " ",
  );
const TENS_CARDINALS = "twenty thirty forty fifty sixty seventy eighty ninety".split(" ");
const IRREGULAR_ORDINALS: Record<string, string> = {
  one: "first",
  two: "second",
  three: "third",
  five: "fifth",
  eight: "eighth",
  nine: "ninth",
  twelve: "twelfth",
};

function formatRoman(value: number): string {
  let remainder = value;
  let numeral = "";
  for (const [symbol, symbolValue] of Object.entries(ROMAN_VALUES)) {
    numeral += symbol.repeat(Math.floor(remainder / symbolValue));
    remainder %= symbolValue;
  }
  return numeral;
}

/** After `z` come `aa` and `bb`, not `aa` and `ab`. */
const formatLetters = (value: number, alphabet = "abcdefghijklmnopqrstuvwxyz"): string =>
  alphabet
    .charAt((value - 1) % alphabet.length)
    .repeat((Math.floor((value - 1) / alphabet.length) % MAX_LETTER_REPEATS) + 1);

function formatCardinal(value: number): string {
  if (value < 20) return SMALL_CARDINALS[value] ?? "";
  if (value < 100)
    return `${TENS_CARDINALS[Math.floor(value / 10) - 2]}${value % 10 ? `-${formatCardinal(value % 10)}` : ""}`;
  const [unit, unitName] = value < 1000 ? [100, "hundred"] : [1000, "thousand"];
  return `${formatCardinal(Math.floor(value / unit))} ${unitName}${value % unit ? ` ${formatCardinal(value % unit)}` : ""}`;
}

const formatOrdinalText = (value: number): string =>
  formatCardinal(value).replace(/\w+$/, (word) => IRREGULAR_ORDINALS[word] ?? `${word.replace(/y$/, "ie")}th`);

const getOrdinalSuffix = (value: number): string =>
  (Math.floor(value / 10) % 10 !== 1 && ["th", "st", "nd", "rd"][value % 10]) || "th";

const capitalizeText = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

const formatRussian = (value: number): string => formatLetters(value, "абвгдежзиклмнопрстуфхцчшщыэюя");

const FORMATTERS = new Map<string, (value: number) => string>([
  ["lowerLetter", formatLetters],
  ["upperLetter", (value) => formatLetters(value).toUpperCase()],
  ["lowerRoman", formatRoman],
  ["upperRoman", (value) => formatRoman(value).toUpperCase()],
  ["ordinal", (value) => `${value}${getOrdinalSuffix(value)}`],
  ["cardinalText", (value) => capitalizeText(formatCardinal(value))],
  ["ordinalText", (value) => capitalizeText(formatOrdinalText(value))],
  ["russianLower", formatRussian],
  ["russianUpper", (value) => formatRussian(value).toUpperCase()],
  ["α, β, γ, ...", (value) => formatLetters(value, "αβγδεζηθικλμνξοπρστυφχψω")],
  ["Α, Β, Γ, ...", (value) => formatLetters(value, "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ")],
  ["chicago", (value) => formatLetters(value, "*†‡§")],
  ["decimalEnclosedCircle", (value) => (value <= 20 ? String.fromCharCode(0x245f + value) : String(value))],
]);

/** `format` is a `w:numFmt` value or a custom pattern such as `001, 002, 003, ...`. An unknown format is decimal. */
export function formatListNumber(value: number, format: string): string {
  if (format === "none" || format === "bullet") return "";
  const digitCount = format === "decimalZero" ? 2 : (/^0{1,4}1(?=,)/.exec(format)?.[0].length ?? 1);
  const formatter = value >= 1 && value <= MAX_NUMBER ? FORMATTERS.get(format) : undefined;
  return formatter?.(value) ?? String(value).padStart(digitCount, "0");
}
