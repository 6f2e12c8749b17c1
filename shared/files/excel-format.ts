// Excel stores dates, times and percentages as plain numbers. Only the cell's format code identifies the type.
import { DAY, SECOND } from "../lib/time.ts";

export type Formatter = (value: number) => string;

/** Equivalent codes for the formats that a workbook references by `numFmtId` only. */
const BUILT_IN_FORMATS: readonly [firstId: number, lastId: number, code: string][] = [
  [9, 10, "0%"],
  [14, 17, "d"],
  [18, 21, "h"],
  [22, 22, "d h"],
  [27, 31, "d"],
  [32, 33, "h"],
  [34, 36, "d"],
  [45, 45, "h"],
  [46, 46, "[h]"],
  [47, 47, "h"],
  [50, 58, "d"],
];

/** Exclusive. Excel's last date is 9999-12-31. */
const MAX_DATE_SERIAL = 2_958_466;

/** Rounds to Excel's 15 significant digits, which removes floating-point error. */
export const formatPlainNumber: Formatter = (value) =>
  String(Number.isInteger(value) ? value : Number(value.toPrecision(15)));

export const getBuiltInFormatCode = (id: number): string =>
  BUILT_IN_FORMATS.find(([firstId, lastId]) => id >= firstId && id <= lastId)?.[2] ?? "";

const convertDaysToMs = (days: number): number => Math.round((days * DAY) / SECOND) * SECOND;

function formatDuration(days: number): string {
  const ms = convertDaysToMs(Math.abs(days));
  const hours = String(Math.floor((ms * 24) / DAY)).padStart(2, "0");
  return `${days < 0 ? "-" : ""}${hours}${new Date(ms).toISOString().slice(13, 19)}`;
}

function formatDateTime(serial: number, isDate1904: boolean): string {
  // Excel treats 1900 as a leap year: serial 60 is the nonexistent 1900-02-29.
  const epoch = isDate1904 ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, serial < 60 ? 31 : 30);
  const iso = new Date(epoch + convertDaysToMs(serial)).toISOString();
  return `${iso.slice(0, 10)} ${iso.slice(11, 19)}`.replace(" 00:00:00", "");
}

/** Returns the formatter for the format `code`. Dates are formatted as ISO 8601 in every locale. */
export function createFormatter(code: string, isDate1904: boolean): Formatter {
  const unquoted = code.slice(0, 255).replace(/"[^"]*"|[\\_*].|general|standard/gi, "");
  const formatTokens = unquoted.replace(/\[[^\]]*\]/g, "");
  const isElapsed = /\[(h+|m+|s+)\]/i.test(unquoted);
  if (isElapsed || /[dmyhs]/i.test(formatTokens)) {
    const isTime = isElapsed || (/[hs]/i.test(formatTokens) && !/[dy]/i.test(formatTokens));
    return (value) => {
      if (Math.abs(value) >= MAX_DATE_SERIAL || (value < 0 && !isTime)) return formatPlainNumber(value);
      if (isElapsed || (isTime && value < 1)) return formatDuration(value);
      return isTime ? formatDuration(value % 1) : formatDateTime(value, isDate1904);
    };
  }
  if (formatTokens.includes("%")) return (value) => `${formatPlainNumber(value * 100)}%`;
  // A code such as `00000` pads postal codes and account numbers with leading zeros.
  if (/^00+$/.test(code))
    return (value) =>
      formatPlainNumber(value).replace(/^\d+/, (integerPart) => integerPart.padStart(formatTokens.length, "0"));
  return formatPlainNumber;
}
