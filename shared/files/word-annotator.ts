// mammoth computes no list numbers and ignores the formatting of styles, so both are inserted into the XML it reads.
import type { Parser } from "htmlparser2";
import { ListCounters, type WordNumbering } from "./word-numbering.ts";
import {
  getAttribute,
  isEnabled,
  type NumberingProperties,
  type ResolvedStyle,
  type RunProperties,
  readNumberingProperty,
  readRunProperty,
  type WordStyles,
} from "./word-styles.ts";

/** A label is passed as a bookmark named `<prefix><levelIndex><text>`. Word's own bookmark names have no spaces. */
export const LABEL_BOOKMARK_PREFIX = "list label ";
const WORD_NAMESPACE = /\/wordprocessingml\/(2006\/)?main$/;

export interface WordAnnotator {
  onOpenTag(name: string, attributes: Record<string, string>, parser: Parser): void;
  onCloseTag(name: string, parser: Parser): void;
}

/** Inserts `xml` at `index` of the part. Indexes are ascending. */
export type InsertXml = (index: number, xml: string) => void;

/** The state of an open element. `counters`, `table` and `paragraph` are inherited from its parent. */
interface Scope {
  name: string;
  /** Undefined in content that is not shown, whose paragraphs are not counted. */
  counters?: ListCounters;
  table?: ResolvedStyle;
  paragraph?: Paragraph;
  /** Set on a run until its first content element. */
  run?: { contentIndex: number; styleId?: string; direct: RunProperties };
}

interface Paragraph extends NumberingProperties {
  style: ResolvedStyle;
  isCounted?: boolean;
  isDeleted?: boolean;
  isHidden?: boolean;
  isSectionEnd?: boolean;
  hasProperties?: boolean;
}

const escapeAttribute = (text: string): string =>
  text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Creates the annotator of one part: the body, the footnotes or the endnotes. */
export function createWordAnnotator(styles: WordStyles, numbering: WordNumbering, insertXml: InsertXml): WordAnnotator {
  const root: Scope = { name: "", counters: new ListCounters() };
  const textBoxCounters = new ListCounters();
  const scopes: Scope[] = [];
  let prefix = "w:";

  /** `distance` is 1 for the parent of the element being opened. */
  const getAncestor = (distance: number): Scope => scopes[scopes.length - distance] ?? root;

  function labelParagraph({ paragraph, counters }: Scope, index: number, isEmpty: boolean): void {
    if (!paragraph || paragraph.isCounted) return;
    paragraph.isCounted = true;
    // A section break on its own line has no number.
    if (!counters || paragraph.isDeleted || (isEmpty && paragraph.isSectionEnd)) return;
    const label = numbering.countParagraph(counters, paragraph.style, paragraph);
    // An empty paragraph without properties can be a self-closing tag, which has no insertion point.
    if (!label || (isEmpty && (paragraph.isHidden || !paragraph.hasProperties))) return;
    const name = `${LABEL_BOOKMARK_PREFIX}${label.levelIndex}${escapeAttribute(label.text)}`;
    insertXml(index, `<${prefix}bookmarkStart ${prefix}name="${name}"/>`);
  }

  /** mammoth reads only a run's first `rPr`, so the inserted one replaces the original. */
  function formatRun(scope: Scope): void {
    const { run, table, paragraph } = scope;
    if (!run) return;
    scope.run = undefined;
    const runStyles = [table, paragraph?.style, styles.resolveStyle("character", run.styleId)];
    const { strike, dstrike, vertAlign } = styles.resolveRun(
      runStyles.filter((style) => style !== undefined),
      run.direct,
    );
    let xml = strike || dstrike ? `<${prefix}strike/>` : "";
    if (vertAlign === "superscript" || vertAlign === "subscript")
      xml += `<${prefix}vertAlign ${prefix}val="${vertAlign}"/>`;
    // mammoth reads `<w:strike w:val="off"/>` as on.
    if (xml || run.direct.strike === false) insertXml(run.contentIndex, `<${prefix}rPr>${xml}</${prefix}rPr>`);
  }

  /** Matches on ancestors, to exclude the former properties in `pPrChange` and `rPrChange`. */
  function readProperty(name: string, attributes: Record<string, string>): void {
    const parent = getAncestor(1);
    const owner = getAncestor(2);
    const { paragraph } = parent;
    if (parent.name === "rPr" && owner.run) {
      if (name === "rStyle") owner.run.styleId = getAttribute(attributes);
      else readRunProperty(owner.run.direct, name, attributes);
    } else if (name === "tblStyle" && owner.name === "tbl")
      owner.table = styles.resolveStyle("table", getAttribute(attributes));
    else if (name === "del" && parent.name === "trPr") owner.counters = undefined;
    else if (name === "vMerge" && owner.name === "tc" && getAttribute(attributes) !== "restart")
      owner.counters = undefined;
    else if (paragraph && parent.name === "pPr" && owner.name === "p") {
      if (name === "pStyle") paragraph.style = styles.resolveStyle("paragraph", getAttribute(attributes));
      else if (name === "sectPr") paragraph.isSectionEnd = true;
      paragraph.hasProperties = true;
    } else if (paragraph && owner.name === "pPr" && getAncestor(3).name === "p") {
      if (parent.name === "numPr") readNumberingProperty(paragraph, name, attributes);
      else if (name === "del" || name === "moveFrom") paragraph.isDeleted = true;
      else if (name === "vanish") paragraph.isHidden = isEnabled(getAttribute(attributes));
    }
  }

  return {
    onOpenTag(name, attributes, { startIndex, endIndex }) {
      const parent = getAncestor(1);
      if (parent === root) {
        const declaration = Object.entries(attributes).find(
          ([key, uri]) => key.startsWith("xmlns:") && WORD_NAMESPACE.test(uri),
        );
        if (declaration) prefix = `${declaration[0].slice("xmlns:".length)}:`;
      }
      if (parent.name === "p" && name !== "pPr") labelParagraph(parent, startIndex, false);
      else if (parent.run && name !== "rPr") formatRun(parent);
      else readProperty(name, attributes);

      const scope: Scope = { name, counters: parent.counters, table: parent.table, paragraph: parent.paragraph };
      if (name === "p") scope.paragraph = { style: styles.resolveStyle("paragraph") };
      else if (name === "r") scope.run = { contentIndex: endIndex + 1, direct: {} };
      else if (name === "tbl") scope.table = styles.resolveStyle("table");
      // mammoth reads the `mc:Fallback` copy of the content in `mc:Choice`.
      else if (name === "Choice" || name === "del" || name === "moveFrom") scope.counters = undefined;
      else if (name === "txbxContent") {
        scope.counters &&= textBoxCounters;
        scope.table = undefined;
      }
      scopes.push(scope);
    },
    onCloseTag(_, { startIndex }) {
      const scope = scopes.pop();
      if (scope?.name === "p") labelParagraph(scope, startIndex, true);
    },
  };
}
