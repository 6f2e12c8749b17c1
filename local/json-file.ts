import { existsSync, readFileSync } from "node:fs";

/** Returns undefined if `file` does not exist. The content is not validated against `T`. */
export function readJsonFile<T>(file: string): T | undefined {
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8").replace(/^\uFEFF/, "")) : undefined;
}

export function formatJsonFile(value: unknown): string {
  return `${JSON.stringify(value, undefined, 2)}\n`;
}
