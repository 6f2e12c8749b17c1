// Suggests the user's next messages, concurrently with the answer.
import * as z from "zod";
import type { Source } from "../domain/citation.ts";
import type { Usage } from "../domain/usage.ts";
import { parseJson } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../lib/text.ts";
import { SECOND } from "../lib/time.ts";
import { sleep, withTimeout } from "../lib/timeout.ts";
import type { Model } from "./model.ts";

/** How long a finished answer waits for its follow-ups. */
const RESULT_TIMEOUT_MS = 1.5 * SECOND;

const INSTRUCTIONS =
  "Suggest two different messages that this user may send next, in their voice and language, under nine words each.";

const suggestionSchema = z.strictObject({ first: z.string(), second: z.string() });
const { $schema: _, ...schema } = z.toJSONSchema(suggestionSchema);

/** Omits the answer, so that the call can run while the answer is being generated. */
function buildInput(question: string, sources: readonly Source[]): string {
  const lines = sources.slice(0, 5).map(({ title, snippet }) => `- ${title}: ${truncateWithEllipsis(snippet, 80)}`);
  const sourceList = lines.length ? ["The answer draws on:", ...lines] : [];
  return [`User: ${truncateWithEllipsis(question, 1500)}`, ...sourceList].join("\n");
}

function parseSuggestions(text: string): string[] {
  const prompts = Object.values(suggestionSchema.parse(parseJson(text))).map((prompt) =>
    truncateWithEllipsis(collapseWhitespace(prompt), 120),
  );
  // A suggestion is sent as the user's own message, so it must not be a command.
  return [...new Set(prompts)].filter((prompt) => prompt && !prompt.startsWith("/"));
}

/** Keeps at most one model call in flight. Disposal aborts it. */
export class FollowUpGenerator implements Disposable {
  readonly #model: Model;
  readonly #onUsage: (usage: Usage) => void;
  #call: { input: string; result: Promise<string[]>; controller: AbortController } | undefined;

  constructor(model: Model, onUsage: (usage: Usage) => void) {
    this.#model = model;
    this.#onUsage = onUsage;
  }

  /** Starts a call, unless the last one had the same input and has not failed. */
  start(question: string, sources: readonly Source[]): void {
    const input = buildInput(question, sources);
    if (input === this.#call?.input) return;
    this.#call?.controller.abort();
    const controller = new AbortController();
    this.#call = { input, controller, result: this.#generate(input, controller.signal) };
  }

  /** Returns no suggestions if no call was started, or if it fails or is late. */
  async getSuggestions(): Promise<string[]> {
    const suggestions = this.#call && (await withTimeout(RESULT_TIMEOUT_MS, this.#call.result));
    if (suggestions) this.#call = undefined;
    return suggestions ?? [];
  }

  [Symbol.dispose](): void {
    this.#call?.controller.abort();
  }

  async #generate(input: string, signal: AbortSignal): Promise<string[]> {
    try {
      // The answer's request, which starts in the same tick, goes first.
      await sleep(1, signal);
      const request = { instructions: INSTRUCTIONS, input, schema: { name: "follow_ups", schema } };
      const { text, usage } = await this.#model.complete(request, signal);
      this.#onUsage(usage);
      return parseSuggestions(text);
    } catch (error) {
      if (signal.aborted) return [];
      log.warn("follow_ups.failed", { error });
      this.#call = undefined;
      return [];
    }
  }
}
