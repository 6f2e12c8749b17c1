// Turns the agent loop's events and text into status lines, streamed output and metrics.
import type { AgentEvent } from "../../agent/context.ts";
import type { Tool } from "../../agent/tools.ts";
import type { TurnMetrics } from "../../domain/records.ts";
import { addUsage, ZERO_USAGE } from "../../domain/usage.ts";
import { collapseWhitespace, truncateWithEllipsis } from "../../lib/text.ts";
import { SECOND } from "../../lib/time.ts";
import { incrementCounter, recordHistogram } from "../../lib/tracing.ts";
import { wording } from "../../wording.ts";
import type { ReplyWriter } from "../delivery/reply.ts";

function formatCallStatus({ access, id, title, serverTitle }: Tool): string {
  const isSearch = access === "read" && /search|find|query/i.test(id);
  return isSearch ? wording.status.searching(serverTitle) : wording.status.running(title, serverTitle);
}

export class TurnProgress {
  metrics: TurnMetrics = { usage: ZERO_USAGE, toolCalls: [], stepCount: 0, notes: [] };
  readonly #reply: ReplyWriter;
  readonly #acceptedAt: number;
  /** Buffers the answer until the user's message has passed screening, and is undefined after that. */
  #bufferedText: string | undefined = "";

  constructor(reply: ReplyWriter, acceptedAt: number) {
    this.#reply = reply;
    this.#acceptedAt = acceptedAt;
  }

  get isScreened(): boolean {
    return this.#bufferedText === undefined;
  }

  /** Adds a sentence that will be appended to the answer. */
  addNote(note: string): void {
    if (!this.metrics.notes.includes(note)) this.metrics.notes.push(note);
  }

  appendText(delta: string): void {
    if (this.#bufferedText !== undefined) {
      this.#bufferedText += delta;
      return;
    }
    this.#reply.append(delta);
    if (this.metrics.firstTextAt) return;
    this.metrics.firstTextAt = Date.now();
    recordHistogram("agent.time_to_first_text", (Date.now() - this.#acceptedAt) / SECOND);
  }

  /** Ends buffering. The buffered text is sent unless `signal` has aborted. */
  markScreened(signal: AbortSignal): void {
    const text = this.#bufferedText;
    this.#bufferedText = undefined;
    if (text && !signal.aborted) this.appendText(text);
  }

  handleEvent(event: AgentEvent): void {
    const { metrics } = this;
    switch (event.type) {
      case "usage":
        metrics.usage = addUsage(metrics.usage, event.usage);
        break;
      case "step-finished":
        metrics.stepCount++;
        break;
      case "model-busy":
        this.#reply.setStatus(wording.status.busy);
        break;
      case "call-started":
        this.#reply.setStatus(formatCallStatus(event.tool));
        break;
      case "call-progress": {
        const text = truncateWithEllipsis(collapseWhitespace(event.text), 200);
        this.#reply.setStatus(wording.status.progress(event.tool.serverTitle, text));
        break;
      }
      case "call-finished":
        metrics.toolCalls.push({ toolId: event.tool.id, status: event.status, ms: event.durationMs });
        if (event.status !== "ok") incrementCounter("agent.tool.failures", { "gen_ai.tool.name": event.tool.id });
        break;
      case "result-withheld":
        this.addNote(wording.notes.withheld(event.tool.title));
    }
  }
}
