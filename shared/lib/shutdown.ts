import { withTimeout } from "./timeout.ts";

/** Tells running operations that the process is about to exit, and waits for them. */
export class Shutdown {
  readonly #listeners = new Set<() => void>();
  readonly #operations = new Set<Promise<unknown>>();
  #hasStarted = false;

  get hasStarted(): boolean {
    return this.#hasStarted;
  }

  /** Calls `listener` when the shutdown starts, or immediately if it has. Disposal unregisters it. */
  onStart(listener: () => void): Disposable {
    if (this.#hasStarted) listener();
    else this.#listeners.add(listener);
    return { [Symbol.dispose]: () => void this.#listeners.delete(listener) };
  }

  /** Makes `start` wait for `operation`, and returns `operation`. */
  track<T>(operation: Promise<T>): Promise<T> {
    const untrack = (): boolean => this.#operations.delete(operation);
    this.#operations.add(operation);
    operation.then(untrack, untrack);
    return operation;
  }

  /** Resolves when every tracked operation has settled, including those tracked later, or after `timeoutMs`. */
  async start(timeoutMs: number): Promise<void> {
    const listeners = this.#hasStarted ? [] : [...this.#listeners];
    this.#hasStarted = true;
    for (const listener of listeners) listener();
    await withTimeout(timeoutMs, this.#waitUntilIdle());
  }

  async #waitUntilIdle(): Promise<void> {
    while (this.#operations.size) await Promise.allSettled(this.#operations);
  }
}
