// Interrupts the agent loop when the instance shuts down, at a point from which another instance can resume it.
import type { AgentEvent } from "../../agent/context.ts";
import { AppError } from "../../lib/errors.ts";
import type { Shutdown } from "../../lib/shutdown.ts";
import { SECOND } from "../../lib/time.ts";
import { startTimer } from "../../lib/timeout.ts";
import type { PartialResult } from "./results.ts";

/** A write cannot be repeated, so a shutdown waits this long for its result. */
const WRITE_TIMEOUT_MS = 2 * SECOND;

export const INSTANCE_STOPPING = new AppError("shutdown", "the instance is shutting down");

/** Aborts `controller` with `INSTANCE_STOPPING`. */
export class ShutdownInterrupter implements Disposable {
  readonly #shutdown: Shutdown;
  readonly #controller: AbortController;
  readonly #partial: Pick<PartialResult, "state" | "answer">;
  readonly #registration: Disposable;
  #writeTimer: Disposable | undefined;
  #isWriting = false;
  #stepStart: { messageCount: number; text: string } | undefined;

  constructor(shutdown: Shutdown, controller: AbortController, partial: Pick<PartialResult, "state" | "answer">) {
    this.#shutdown = shutdown;
    this.#controller = controller;
    this.#partial = partial;
    this.#registration = shutdown.onStart(() => {
      if (this.#isWriting) this.#writeTimer = startTimer(() => controller.abort(INSTANCE_STOPPING), WRITE_TIMEOUT_MS);
      else controller.abort(INSTANCE_STOPPING);
    });
  }

  handleEvent({ type }: AgentEvent): void {
    const { state, answer } = this.#partial;
    if (type === "step-started") this.#stepStart = { messageCount: state.messages.length, text: answer.text };
    if (type === "write-started") this.#isWriting = true;
    if (type !== "write-finished") return;
    this.#isWriting = false;
    if (this.#shutdown.hasStarted) this.#controller.abort(INSTANCE_STOPPING);
  }

  /** Returns the answer without the text of an unfinished step, which the next attempt repeats. */
  getCompletedText(): string {
    const { state, answer } = this.#partial;
    return this.#stepStart?.messageCount === state.messages.length ? this.#stepStart.text : answer.text;
  }

  [Symbol.dispose](): void {
    this.#registration[Symbol.dispose]();
    this.#writeTimer?.[Symbol.dispose]();
  }
}
