// One response can contain several messages, and a model may repeat its `commentary` as the `final_answer`.

/** Joins streamed messages as paragraphs. A repeated message is dropped, and one that extends the last continues it. */
export class MessageJoiner {
  readonly #emittedMessages: string[] = [];
  #text = "";
  /** True while `#text` is withheld, because it can still become a repetition. */
  #isWithheld = false;

  /** Appends `delta` to the current message, and returns the text that can be shown. */
  push(delta: string): string {
    this.#text += delta;
    if (!this.#isWithheld) return delta;
    const text = this.#text.trim();
    return this.#emittedMessages.some((message) => message.trim().startsWith(text)) ? "" : this.#releaseText();
  }

  /** Ends the current message, and returns its withheld text unless that is a repetition. */
  endMessage(): string {
    const text = this.#text.trim();
    const isDropped = !text || (this.#isWithheld && this.#emittedMessages.some((message) => message.trim() === text));
    const output = this.#isWithheld && !isDropped ? this.#releaseText() : "";
    if (!isDropped) this.#emittedMessages.push(this.#text);
    this.#text = "";
    this.#isWithheld = this.#emittedMessages.length > 0;
    return output;
  }

  #releaseText(): string {
    this.#isWithheld = false;
    const previous = this.#emittedMessages.at(-1) ?? "";
    return this.#text.startsWith(previous) ? this.#text.slice(previous.length) : `\n\n${this.#text}`;
  }
}

export function joinMessages(messages: readonly string[]): string {
  const joiner = new MessageJoiner();
  return messages.map((message) => joiner.push(message) + joiner.endMessage()).join("");
}
