// Parses local.settings.json. Like Azure Functions Core Tools, it accepts comments and trailing commas.
import { existsSync, readFileSync } from "node:fs";
import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import { AppError } from "../../shared/lib/errors.ts";

/** A number keeps its source text. An object or an array is serialized as JSON. */
function formatSettingValue(node: Node | undefined, source: string): string {
  if (!node || node.type === "null") return "";
  if (node.type === "string") return node.value;
  return node.children ? JSON.stringify(getNodeValue(node)) : source.slice(node.offset, node.offset + node.length);
}

/** Returns the non-empty values of `file`. Error messages never quote a value, which may be a secret. */
function readValues(file: string): Map<string, string> {
  const throwFileError = (problem: string): never => {
    throw new AppError("settings", `${file} ${problem}.`);
  };
  let source = "";
  try {
    source = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    throwFileError(
      error instanceof TypeError
        ? "is not UTF-8. Save it as UTF-8"
        : `cannot be read (${(error as NodeJS.ErrnoException).code})`,
    );
  }
  const getLineNumber = ({ offset }: { offset: number }): number => source.slice(0, offset).split(/\r\n?|\n/).length;

  const errors: ParseError[] = [];
  const tree = parseTree(source, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const cause = printParseErrorCode(errors[0].error)
      .replace(/\B[A-Z]/g, " $&")
      .toLowerCase();
    throwFileError(
      `is not valid JSON: ${cause} in line ${getLineNumber(errors[0])}. Use straight double quotes, commas between settings, and \\\\ for a backslash`,
    );
  }
  const values = new Map<string, string>();
  if (!tree) return values;
  if (findNodeAtLocation(tree, ["IsEncrypted"])?.value === true)
    throwFileError('is encrypted. Run "func settings decrypt"');
  const valuesNode = findNodeAtLocation(tree, ["Values"]);
  if (valuesNode?.type !== "object")
    throwFileError('needs its settings inside "Values": { … }, as in local.settings.sample.json');

  for (const property of valuesNode?.children ?? []) {
    const [key, node] = property.children ?? [];
    const [name, value] = [formatSettingValue(key, source).trim(), formatSettingValue(node, source)];
    if (!value.trim()) continue;
    if ((values.get(name) ?? value) !== value)
      throwFileError(`sets ${name} a second time in line ${getLineNumber(property)}. Keep one`);
    values.set(name, value);
  }
  return values;
}

/** Merges the non-empty values of `file`, if it exists, and `environment`, which takes precedence as in Core Tools. */
export function readLocalSettings(file: string, environment: NodeJS.ProcessEnv): Record<string, string> {
  const values = existsSync(file) ? readValues(file) : new Map<string, string>();
  for (const [name, value] of Object.entries(environment)) if (value) values.set(name, value);
  return Object.fromEntries(values);
}
