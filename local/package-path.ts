import { findPackageJSON } from "node:module";
import { dirname, join } from "node:path";

/** The root of this package, whether this module runs from source or from a bundle under `dist/`. */
export const PACKAGE_DIRECTORY: string = dirname(findPackageJSON(import.meta.url) as string);

export function resolvePackagePath(...segments: string[]): string {
  return join(PACKAGE_DIRECTORY, ...segments);
}
