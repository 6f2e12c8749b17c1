export const formatTableRow = (cells: (string | number)[]): string => `| ${cells.join(" | ")} |`;

/** Right-aligns every column except the first. */
export const formatTableHeader = (titles: string[]): string =>
  `${formatTableRow(titles)}\n|${titles.map((_, index) => (index ? "--:" : "---")).join("|")}|`;

/** Rounds to an integer from 10 upward, and to two significant digits below 10. */
export const formatNumber = (value: number): string =>
  value.toLocaleString("en-US", Math.abs(value) < 10 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
