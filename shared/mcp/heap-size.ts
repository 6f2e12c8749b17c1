// Approximate sizes in V8. A parsed schema takes several times the bytes of its JSON text.
const STRING_BYTES = 24;
const OBJECT_BYTES = 64;
const PROPERTY_BYTES = 16;

/** Estimates the heap size of `value`, which consists of plain objects, arrays, maps and primitives and has no cycle. */
export function estimateHeapBytes(value: unknown): number {
  if (typeof value === "string") return STRING_BYTES + Buffer.byteLength(value);
  if (typeof value !== "object" || !value) return 0;
  if (value instanceof Map) return estimateHeapBytes([...value]);
  let byteCount = OBJECT_BYTES;
  for (const [key, child] of Object.entries(value)) byteCount += PROPERTY_BYTES + key.length + estimateHeapBytes(child);
  return byteCount;
}
