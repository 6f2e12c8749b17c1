import { truncateText } from "../lib/text.ts";

/** Truncates `text` to `maxLength` and appends a marker, so that the model knows that it is incomplete. */
export function truncateWithMarker(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  return `${truncateText(text, maxLength)}\n[cut: ${text.length - maxLength} more characters]`;
}

/** Returns the greatest length to which texts of `lengths` can be truncated so that their sum is within `totalLength`. */
export function computeMaxLength(lengths: readonly number[], totalLength: number): number {
  let remainingLength = totalLength;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(remainingLength / (lengths.length - index));
    if (length > share) return share;
    remainingLength -= length;
  }
  return totalLength;
}
