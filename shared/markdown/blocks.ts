// CommonMark block structure, one line at a time. A Markdown library cannot replace this: the result for a line must
// not depend on later lines, and must report where renderers deviate from the specification.

/** Bounds the work per line. Deeper markers are parsed as paragraph text. */
const MAX_CONTAINER_DEPTH = 16;
const CODE_INDENT = "    ";
const BLANK = /^[ \t]*$/;
const QUOTE_MARKER = /^ {0,3}> ?/;
const LIST_MARKER = /^( {0,3})([-+*]|\d{1,9}[.)])( +|$)/;
/** Whitespace and every character that can be part of a container marker. */
const LINE_PREFIX = /^[\s>*+\d.)-]*/;
const OPENING_FENCE = /^( *)(`{3,}(?!`)(?=[^`]*$)|~{3,})/;
const TOP_LEVEL_FENCE = /^ {0,3}(?:```|~~~)/;
const TOP_LEVEL_INDENT = /^ {0,3}$/;
/** A fence, heading or bullet item in the first column, which ends every open container. */
const TOP_LEVEL_BLOCK = /^(?:```|~~~|#{1,6} |[-+*] )/;
const HEADING = /^ {0,3}#{1,6}(?:[ \t]|$)/;
const SETEXT_UNDERLINE = /^ {0,3}(?:=+|-+)[ \t]*$/;
const THEMATIC_BREAK = /^ {0,3}([-*_])(?:[ \t]*\1){2,}[ \t]*$/;
/** The start of a link reference definition, or of a label that continues on the next line. */
const DEFINITION_START = /^ *\[(?:\\.|[^[\]\\])*(?:\]:|\\?$)/;
const ONE_LINE_DEFINITION = /^ *\[[^[\]\\]+\]: *[^\s<]\S*(?: +"[^"\\]*")? *$/;

/** A block quote or a list item. */
interface Container {
  /** Opens the container, for example `"1. "`. */
  marker: string;
  /** Continues it on a later line: `"> "`, or the item's indentation. */
  prefix: string;
}

const BLOCK_QUOTE: Container = { marker: "> ", prefix: "> " };

export interface Fence {
  /** The run of backticks or tildes. */
  marker: string;
  /** The container prefixes and indentation that precede each line of the block. */
  prefix: string;
  /** A line that opens the same block, with its containers, at the start of a document. */
  openingLine: string;
}

export type LineKind =
  "blank" | "paragraph" | "heading-or-rule" | "indented-code" | "opening-fence" | "fenced-code" | "closing-fence";

/**
 * What renderers can disagree about after a line.
 * - `containers`: which containers are open. Ends at the next top-level block.
 * - `nested-fence`: also whether a fence is open inside them. Ends at the next top-level block.
 * - `permanent`: whether a top-level block is open, which no later line resolves.
 */
type Ambiguity = "none" | "containers" | "nested-fence" | "permanent";

/** A parsed line, which is also the parser's whole state after that line. */
export interface Line {
  /** Without the line feed. */
  text: string;
  kind: LineKind;
  containers: readonly Container[];
  /** The fenced code block that is open after this line. */
  fence?: Fence | undefined;
  ambiguity: Ambiguity;
  /** `kind` holds only if a blank line is inserted before this line. */
  needsBlankLine?: boolean;
}

export const DOCUMENT_START: Line = { text: "", kind: "blank", containers: [], ambiguity: "none" };

/** A line's structure. `isAmbiguous` covers this line only. */
type Block = Omit<Line, "text" | "ambiguity"> & { isAmbiguous: boolean };

/** The containers of a line, and the text that follows their markers. */
interface Nesting {
  containers: readonly Container[];
  content: string;
}

/** Expands the tabs in `LINE_PREFIX` to tab stops of 4 columns. */
function expandTabs(source: string): string {
  if (!source.includes("\t")) return source;
  return source.replace(LINE_PREFIX, (prefix) =>
    prefix.split("\t").reduce((expanded, next) => expanded + CODE_INDENT.slice(expanded.length % 4) + next),
  );
}

function matchContainers(openContainers: readonly Container[], source: string): Nesting {
  let content = source;
  for (const [depth, container] of openContainers.entries()) {
    const prefix = container === BLOCK_QUOTE ? QUOTE_MARKER.exec(content)?.[0] : container.prefix;
    const matches = prefix !== undefined && (content.startsWith(prefix) || BLANK.test(content));
    if (!matches) return { containers: openContainers.slice(0, depth), content };
    content = content.slice(prefix.length);
  }
  return { containers: openContainers, content };
}

function openContainers(matched: Nesting, continuesParagraph: boolean): Nesting & { isAmbiguous: boolean } {
  let { containers, content } = matched;
  let isAmbiguous = false;
  while (containers.length < MAX_CONTAINER_DEPTH) {
    const quoteMarker = QUOTE_MARKER.exec(content)?.[0];
    if (quoteMarker) {
      containers = [...containers, BLOCK_QUOTE];
      content = content.slice(quoteMarker.length);
      continue;
    }
    const [match, indent = "", bullet = "", padding = ""] = LIST_MARKER.exec(content) ?? [];
    if (!match || THEMATIC_BREAK.test(content)) return { containers, content, isAmbiguous };
    const isEmpty = match.length === content.length;
    // Only a non-empty bullet item or item number 1 interrupts a paragraph, but any item ends a table.
    if (continuesParagraph && containers === matched.containers && (isEmpty || !/^(?:\D|1\D)$/.test(bullet))) break;
    const hasDefaultPadding = isEmpty || padding.length > CODE_INDENT.length;
    const width = hasDefaultPadding ? indent.length + bullet.length + 1 : match.length;
    isAmbiguous ||= hasDefaultPadding;
    containers = [...containers, { marker: bullet.padEnd(width), prefix: " ".repeat(width) }];
    content = content.slice(width);
  }
  return { containers, content, isAmbiguous: true };
}

function parseFencedLine(fence: Fence, { containers, content }: Nesting, source: string): Block {
  const trimmed = content.trim();
  // Some renderers accept a closing fence that mixes backticks and tildes, and some reject one with a tab.
  const mayClose = trimmed.startsWith(fence.marker) && /^[`~]+$/.test(trimmed) && !content.startsWith(CODE_INDENT);
  const closes = mayClose && /^ *(?:`+|~+)[ \t]*$/.test(content);
  const hasIrregularWhitespace = /[^\S ]/.test(
    mayClose ? source : source.slice(0, containers.length && fence.prefix.length),
  );
  const isAmbiguous = mayClose !== closes || hasIrregularWhitespace;
  return closes
    ? { kind: "closing-fence", containers, isAmbiguous }
    : { kind: "fenced-code", containers, fence, isAmbiguous };
}

function createFence({ containers, content }: Nesting, indent: string, marker: string): Fence {
  return {
    marker,
    prefix: containers.map(({ prefix }) => prefix).join("") + indent,
    openingLine: containers.map((container) => container.marker).join("") + content,
  };
}

function parseBlock(previous: Line, source: string): Block {
  const matched = matchContainers(previous.containers, expandTabs(source));
  const matchesAll = matched.containers === previous.containers;
  if (previous.fence && matchesAll) return parseFencedLine(previous.fence, matched, source);

  const nesting = openContainers(matched, previous.kind === "paragraph" && matchesAll);
  const { containers, content } = nesting;
  const followsParagraph = previous.kind === "paragraph" && containers === matched.containers;
  const hasIrregularWhitespace = /[^\S ]/.test(LINE_PREFIX.exec(source)?.[0] ?? "");
  // Some renderers keep a block quote inside the list item that it directly follows.
  const quoteEndsItem =
    !matchesAll && previous.kind !== "blank" && containers[matched.containers.length] === BLOCK_QUOTE;
  const isAmbiguous = nesting.isAmbiguous || hasIrregularWhitespace || quoteEndsItem || previous.fence !== undefined;
  if (BLANK.test(content)) return { kind: "blank", containers, isAmbiguous };

  const [, indent = "", marker] = OPENING_FENCE.exec(content) ?? [];
  if (content.startsWith(CODE_INDENT)) {
    // Some renderers continue a paragraph or a container lazily after any line that is not blank.
    const isSeparated = previous.kind === "blank" || previous.kind === "indented-code";
    if (!followsParagraph) return { kind: "indented-code", containers, isAmbiguous: isAmbiguous || !isSeparated };
    // By the specification an over-indented fence continues the paragraph, but its author meant code.
    if (marker && source.startsWith(CODE_INDENT) && !containers.includes(BLOCK_QUOTE)) {
      return { kind: "indented-code", containers, isAmbiguous, needsBlankLine: true };
    }
  } else if (marker) {
    const fence = createFence(nesting, indent, marker);
    // Some renderers parse an opening fence that contains `|` as a table header.
    return { kind: "opening-fence", containers, fence, isAmbiguous: isAmbiguous || content.includes("|") };
  }
  const isUnderline = followsParagraph && matchesAll && SETEXT_UNDERLINE.test(content);
  if (isUnderline || HEADING.test(content) || THEMATIC_BREAK.test(content)) {
    return { kind: "heading-or-rule", containers, isAmbiguous };
  }
  // A lazy continuation line keeps the unmatched containers open.
  if (followsParagraph && !matchesAll) return { kind: "paragraph", containers: previous.containers, isAmbiguous: true };
  return { kind: "paragraph", containers, isAmbiguous };
}

/** In some renderers the label, destination or title of a link reference definition can span fences and blank lines. */
function mayStartMultilineDefinition(previous: Line, content: string): boolean {
  if (DEFINITION_START.test(content)) return !ONE_LINE_DEFINITION.test(content);
  return /^["'(]/.test(content) && previous.text.includes("]:");
}

/** Whether a line of a block fenced with `fence` has the same kind in whichever containers are open. */
function isContainerIndependent({ prefix, marker }: Fence, { kind }: Block, source: string): boolean {
  if (!TOP_LEVEL_INDENT.test(prefix)) return false;
  if (kind !== "fenced-code") return source.startsWith(prefix + marker);
  return BLANK.test(source) || (source.startsWith(prefix) && !source.trimStart().startsWith(marker));
}

function getAmbiguity(previous: Line, block: Block, source: string): Ambiguity {
  // Regular expressions in JavaScript renderers treat U+2028 and U+2029 as line terminators.
  if (previous.ambiguity === "permanent" || /[\u2028\u2029]/.test(source)) return "permanent";
  const content = source.replace(LINE_PREFIX, "");
  const isParagraph = block.kind === "paragraph";
  if (isParagraph && mayStartMultilineDefinition(previous, content)) return "permanent";

  const fence = previous.fence ?? block.fence;
  if (!block.isAmbiguous && !(isParagraph && DEFINITION_START.test(content))) {
    const startsTopLevelBlock = TOP_LEVEL_BLOCK.test(source) || (/^ *$/.test(previous.text) && /^\S/.test(source));
    if (previous.ambiguity === "none" || startsTopLevelBlock) return "none";
    if (previous.ambiguity === "containers" && fence && isContainerIndependent(fence, block, source)) {
      return "containers";
    }
  }
  if (TOP_LEVEL_FENCE.test(source) || (previous.fence && TOP_LEVEL_INDENT.test(previous.fence.prefix))) {
    return "permanent";
  }
  return fence || previous.ambiguity === "nested-fence" || /^(?:```|~~~)/.test(content) ? "nested-fence" : "containers";
}

/** Parses the line `text`, which follows `previous`. Carriage returns are ignored. Linear in the length of `text`. */
export function parseLine(previous: Line, text: string): Line {
  const source = text.replaceAll("\r", "");
  const block = parseBlock(previous, source);
  const { kind, containers, fence, needsBlankLine = false } = block;
  return { text, kind, containers, fence, needsBlankLine, ambiguity: getAmbiguity(previous, block, source) };
}

export const isCodeBlockLine = ({ kind }: Line): boolean =>
  kind !== "paragraph" && kind !== "blank" && kind !== "heading-or-rule";

/** Whether every renderer treats `line` as part of a code block. */
export function isUnambiguousCode(line: Line): boolean {
  if (!isCodeBlockLine(line)) return false;
  return line.ambiguity === "none" || (line.ambiguity === "containers" && line.kind !== "indented-code");
}
