// Reads numbering.xml and computes the label that Word shows before a numbered paragraph.
import type { XmlHandler } from "./package.ts";
import { createSizeError } from "./text-sink.ts";
import { formatListNumber } from "./word-number-format.ts";
import {
  getAttribute,
  getInteger,
  isEnabled,
  type NumberingProperties,
  type ResolvedStyle,
  type WordStyles,
} from "./word-styles.ts";

const LEVEL_COUNT = 9;
/** A `lvlText` pattern is expanded at every paragraph, so its length is bounded. */
const MAX_LEVEL_TEXT_CHARACTERS = 255;
/** Bounds the `numStyleLink` chain, which can be cyclic. */
const MAX_LINK_DEPTH = 8;

interface Level {
  start?: number;
  format?: string;
  text?: string;
  styleId?: string;
  /** `lvlRestart`: the 1-based number of the deepest level that restarts this one, or 0 for none. */
  restartLevel?: number;
  isLegal?: boolean;
}

/** A `w:abstractNum`, or a `w:num` whose `levels` are overrides. */
interface Definition {
  levels: (Level | undefined)[];
  startOverrides: (number | undefined)[];
  abstractId?: number;
  linkedStyleId?: string;
}

/** The counters of one story: the body, the text boxes, the footnotes or the endnotes. */
export class ListCounters {
  /** All instances of an abstract numbering share its counters. */
  readonly values = new Map<Definition, (number | undefined)[]>();
  /** The `numId:levelIndex` pairs seen so far. A `startOverride` restarts a list only at its pair's first paragraph. */
  readonly usedLevels = new Set<string>();
}

export interface ListLabel {
  levelIndex: number;
  text: string;
}

export const BULLET_LABEL = "-";

function readLevelProperty(level: Level, name: string, attributes: Record<string, string>): void {
  const value = getAttribute(attributes);
  if (name === "start") level.start = getInteger(attributes);
  // A custom format in `mc:Choice` precedes its `mc:Fallback`.
  else if (name === "numFmt") level.format ??= value === "custom" ? getAttribute(attributes, "format") : value;
  else if (name === "pStyle") level.styleId = value;
  else if (name === "lvlRestart") level.restartLevel = getInteger(attributes);
  else if (name === "isLgl") level.isLegal = isEnabled(value);
  else if (name === "lvlText") {
    if (value && value.length > MAX_LEVEL_TEXT_CHARACTERS) throw createSizeError("MAX_LEVEL_TEXT_CHARACTERS");
    level.text = value;
  }
}

function findStyleLevel(style: ResolvedStyle, levels: readonly (Level | undefined)[]): number {
  for (const { id, levelIndex } of style.chain) {
    const linkedIndex = levels.findIndex((level) => level?.styleId === id);
    if (linkedIndex >= 0) return linkedIndex;
    if (levelIndex !== undefined) return levelIndex;
  }
  return 0;
}

export class WordNumbering {
  readonly #styles: WordStyles;
  readonly #abstracts = new Map<number | undefined, Definition>();
  readonly #instances = new Map<number | undefined, Definition>();

  constructor(styles: WordStyles) {
    this.#styles = styles;
  }

  /** Returns the handler that loads numbering.xml into this object. */
  createHandler(): XmlHandler {
    let definition: Definition = { levels: [], startOverrides: [] };
    let level: Level | undefined;
    let overrideIndex = 0;
    // An `ilvl` out of range maps to the unused index `LEVEL_COUNT`.
    const getLevelIndex = (attributes: Record<string, string>): number => {
      const index = getInteger(attributes, "ilvl") ?? overrideIndex;
      return index >= 0 && index < LEVEL_COUNT ? index : LEVEL_COUNT;
    };
    return {
      onOpenTag: (name, attributes) => {
        if (level) readLevelProperty(level, name, attributes);
        else if (name === "abstractNum" || name === "num") {
          definition = { levels: [], startOverrides: [] };
          overrideIndex = 0;
          const id = getInteger(attributes, `${name}Id`);
          if (id !== undefined) (name === "num" ? this.#instances : this.#abstracts).set(id, definition);
        } else if (name === "lvl") {
          level = {};
          definition.levels[getLevelIndex(attributes)] = level;
        } else if (name === "abstractNumId") definition.abstractId = getInteger(attributes);
        else if (name === "numStyleLink") definition.linkedStyleId = getAttribute(attributes);
        else if (name === "lvlOverride") overrideIndex = getLevelIndex(attributes);
        else if (name === "startOverride") definition.startOverrides[overrideIndex] = getInteger(attributes);
      },
      onCloseTag(name) {
        if (name === "lvl") level = undefined;
      },
    };
  }

  #resolveAbstract(instance: Definition): Definition | undefined {
    let abstract = this.#abstracts.get(instance.abstractId);
    for (let depth = 0; abstract?.linkedStyleId && depth < MAX_LINK_DEPTH; depth++) {
      const { numId } = this.#styles.resolveStyle("numbering", abstract.linkedStyleId);
      const target = this.#abstracts.get(this.#instances.get(numId)?.abstractId);
      if (!target) break;
      abstract = target;
    }
    return abstract;
  }

  /** Counts a paragraph in `counters` and returns its label, or undefined if it is in no list. */
  countParagraph(counters: ListCounters, style: ResolvedStyle, direct: NumberingProperties): ListLabel | undefined {
    const numId = direct.numId ?? style.numId;
    const instance = numId ? this.#instances.get(numId) : undefined;
    const abstract = instance && this.#resolveAbstract(instance);
    if (!instance || !abstract) return undefined;
    const levels: (Level | undefined)[] = [];
    for (let index = 0; index < LEVEL_COUNT; index++) levels.push(instance.levels[index] ?? abstract.levels[index]);
    const levelIndex = direct.levelIndex ?? findStyleLevel(style, levels);
    const level = levels[levelIndex];
    if (!level) return undefined;

    const getStart = (index: number): number =>
      instance.startOverrides[index] ?? levels[index]?.start ?? abstract.levels[index]?.start ?? 0;
    const values = counters.values.get(abstract) ?? [];
    counters.values.set(abstract, values);
    for (let index = 0; index <= levelIndex; index++) {
      const value = values[index];
      // A skipped outer level takes its start value, so a list that begins with 1.1 continues with 2.
      if (index < levelIndex && value !== undefined) continue;
      const key = `${numId}:${index}`;
      const isRestart = instance.startOverrides[index] !== undefined && !counters.usedLevels.has(key);
      counters.usedLevels.add(key);
      values[index] = value === undefined || isRestart ? getStart(index) : value + 1;
    }
    for (let index = levelIndex + 1; index < LEVEL_COUNT; index++) {
      if (levelIndex < (levels[index]?.restartLevel ?? index)) values[index] = undefined;
    }

    if (level.format === "bullet") return { levelIndex, text: BULLET_LABEL };
    const text = (level.text ?? "").replace(/%([1-9])/g, (_, levelNumber: string) => {
      const index = Number(levelNumber) - 1;
      if (index > levelIndex) return "";
      const format = levels[index]?.format ?? "decimal";
      const isDecimal = level.isLegal && format !== "decimalZero" && format !== "none";
      return formatListNumber(values[index] ?? 0, isDecimal ? "decimal" : format);
    });
    return { levelIndex, text: text.trim() };
  }
}
