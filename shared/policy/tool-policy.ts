// Applies the TOOL_POLICY setting to a tool's declared access.

type Access = "read" | "write";
type Rule = "read" | "ask" | "deny";

/**
 * Returns the effective access of tool `toolId`, or undefined if the tool is denied. `ask` is a write that no standing
 * approval covers.
 */
export type ToolPolicy = (toolId: string, declaredAccess: Access) => Access | "ask" | undefined;

/** `*` matches any text. Not a regular expression, which can backtrack polynomially with several wildcards. */
function matchesPattern(pattern: string, text: string): boolean {
  const [prefix = "", ...segments] = pattern.split("*");
  const suffix = segments.pop();
  if (suffix === undefined) return text === prefix;
  if (!text.startsWith(prefix)) return false;
  let offset = prefix.length;
  for (const segment of segments) {
    const index = text.indexOf(segment, offset);
    if (index < 0) return false;
    offset = index + segment.length;
  }
  return text.length - suffix.length >= offset && text.endsWith(suffix);
}

export function createToolPolicy(rulesByPattern: Readonly<Record<string, Rule>>): ToolPolicy {
  const rules = Object.entries(rulesByPattern).map(([pattern, rule]) => ({
    pattern: pattern.trim().toLowerCase(),
    rule,
  }));
  return (toolId, declaredAccess) => {
    const matches = rules.filter(({ pattern }) => matchesPattern(pattern, toolId.toLowerCase()));
    if (!matches.length) return declaredAccess;
    const { read = [], ask = [], deny } = Object.groupBy(matches, ({ rule }) => rule);
    if (deny) return undefined;
    // `ask` overrides `read`, unless the `read` pattern is strictly narrower than every `ask` pattern.
    const isException = (narrow: string): boolean =>
      ask.every(({ pattern }) => pattern !== narrow && matchesPattern(pattern, narrow));
    return read.some(({ pattern }) => isException(pattern)) ? "read" : "ask";
  };
}
