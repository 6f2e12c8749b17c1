// Some servers leave a model's reasoning in its text, as tagged blocks before the answer.

const TAG_PAIRS = [
  ["<think>", "</think>"],
  ["<thinking>", "</thinking>"],
  ["<thought>", "</thought>"],
  ["[THINK]", "[/THINK]"],
] as const;

/** Removes leading reasoning blocks from streamed text. A tag after the start of the answer is part of the answer. */
export class ThinkBlockFilter {
  #buffer = "";
  /** Set inside a block. */
  #closingTag: string | undefined;
  #hasRemovedBlock = false;
  #isInAnswer = false;

  /** Consumes `delta` and returns the text that can be shown. */
  push(delta: string): string {
    if (this.#isInAnswer) return delta;
    this.#buffer += delta;
    for (;;) {
      if (this.#closingTag) {
        const { length } = this.#closingTag;
        const index = this.#buffer.indexOf(this.#closingTag);
        this.#buffer = this.#buffer.slice(index < 0 ? -length : index + length);
        if (index < 0) return "";
        this.#hasRemovedBlock = true;
      }
      const text = this.#buffer.trimStart();
      this.#closingTag = TAG_PAIRS.find(([openingTag]) => text.startsWith(openingTag))?.[1];
      if (this.#closingTag) continue;
      return TAG_PAIRS.some(([openingTag]) => openingTag.startsWith(text)) ? "" : this.flush();
    }
  }

  /** Returns the buffered text, unless it is in a block that was never closed. */
  flush(): string {
    const text = this.#hasRemovedBlock ? this.#buffer.trimStart() : this.#buffer;
    this.#buffer = "";
    this.#isInAnswer = true;
    return this.#closingTag ? "" : text;
  }
}

export function removeThinkBlocks(text: string): string {
  const filter = new ThinkBlockFilter();
  return filter.push(text) + filter.flush();
}
