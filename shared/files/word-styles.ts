// Reads the numbering and notation properties of styles.xml, and resolves their inheritance.
import type { XmlHandler } from "./package.ts";

/** Bounds the `basedOn` chain, which can be cyclic. */
const MAX_STYLE_DEPTH = 64;

export interface RunProperties {
  strike?: boolean;
  dstrike?: boolean;
  vertAlign?: string;
}

export interface NumberingProperties {
  numId?: number;
  levelIndex?: number;
}

interface Style extends NumberingProperties {
  id: string;
  basedOn?: string;
  run: RunProperties;
}

export interface ResolvedStyle {
  /** The style, followed by its ancestors. */
  chain: Style[];
  numId?: number;
  run: RunProperties;
}

const EMPTY_STYLE: ResolvedStyle = { chain: [], run: {} };

/** Returns the attribute named `localName` with any namespace prefix. */
export function getAttribute(attributes: Record<string, string>, localName = "val"): string | undefined {
  for (const name in attributes) if (name.slice(name.indexOf(":") + 1) === localName) return attributes[name];
  return undefined;
}

export function getInteger(attributes: Record<string, string>, localName = "val"): number | undefined {
  const value = Number.parseInt(getAttribute(attributes, localName) ?? "", 10);
  return Number.isSafeInteger(value) ? value : undefined;
}

/** An on/off element without a value is on. */
export const isEnabled = (value: string | undefined): boolean => value !== "0" && value !== "false" && value !== "off";

export function readRunProperty(target: RunProperties, name: string, attributes: Record<string, string>): void {
  if (name === "strike" || name === "dstrike") target[name] = isEnabled(getAttribute(attributes));
  else if (name === "vertAlign") target.vertAlign = getAttribute(attributes) ?? "baseline";
}

export function readNumberingProperty(
  target: NumberingProperties,
  name: string,
  attributes: Record<string, string>,
): void {
  if (name === "numId") target.numId = getInteger(attributes);
  else if (name === "ilvl") target.levelIndex = getInteger(attributes);
}

export class WordStyles {
  readonly #styles = new Map<string, Style>();
  readonly #resolvedStyles = new Map<string, ResolvedStyle>();
  /** Keyed by style type. */
  readonly #defaultStyleIds = new Map<string, string>();
  readonly #defaultRun: RunProperties = {};

  /** Returns the handler that loads styles.xml into this object. */
  createHandler(): XmlHandler {
    const path: string[] = [];
    let style: Style = { id: "", run: {} };
    return {
      onOpenTag: (name, attributes) => {
        const parentPath = path.length <= 4 ? path.slice(1).join("/") : undefined;
        path.push(name);
        if (parentPath === "" && name === "style") {
          style = { id: getAttribute(attributes, "styleId") ?? "", run: {} };
          this.#styles.set(style.id, style);
          if (isEnabled(getAttribute(attributes, "default") ?? "0"))
            this.#defaultStyleIds.set(getAttribute(attributes, "type") ?? "paragraph", style.id);
        } else if (parentPath === "style" && name === "basedOn") style.basedOn = getAttribute(attributes);
        else if (parentPath === "style/rPr") readRunProperty(style.run, name, attributes);
        else if (parentPath === "style/pPr/numPr") readNumberingProperty(style, name, attributes);
        else if (parentPath === "docDefaults/rPrDefault/rPr") readRunProperty(this.#defaultRun, name, attributes);
      },
      onCloseTag: () => void path.pop(),
    };
  }

  /** Falls back to the default style of `type` if `styleId` is missing or unknown. */
  resolveStyle(type: "paragraph" | "character" | "table" | "numbering", styleId?: string): ResolvedStyle {
    const id = styleId !== undefined && this.#styles.has(styleId) ? styleId : this.#defaultStyleIds.get(type);
    if (id === undefined) return EMPTY_STYLE;
    const cached = this.#resolvedStyles.get(id);
    if (cached) return cached;
    const resolved: ResolvedStyle = { chain: [], run: {} };
    let style = this.#styles.get(id);
    while (style && resolved.chain.length < MAX_STYLE_DEPTH) {
      resolved.chain.push(style);
      resolved.numId ??= style.numId;
      resolved.run = { ...style.run, ...resolved.run };
      style = style.basedOn === undefined ? undefined : this.#styles.get(style.basedOn);
    }
    this.#resolvedStyles.set(id, resolved);
    return resolved;
  }

  /** `styles` is in ascending precedence. `strike` is a toggle property: two styles that both set it cancel out. */
  resolveRun(styles: readonly ResolvedStyle[], direct: RunProperties): RunProperties {
    let { dstrike, vertAlign } = this.#defaultRun;
    let strike = false;
    for (const { run } of styles) {
      if (run.strike) strike = !strike;
      dstrike = run.dstrike ?? dstrike;
      vertAlign = run.vertAlign ?? vertAlign;
    }
    return { strike: this.#defaultRun.strike || strike, dstrike, vertAlign, ...direct };
  }
}
