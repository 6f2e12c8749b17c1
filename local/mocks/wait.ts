// Synchronization helpers for tests.
import { SECOND } from "../../shared/lib/time.ts";
import { sleep } from "../../shared/lib/timeout.ts";

const MAX_POLL_INTERVAL_MS = 250;

/** Polls `probe` until it returns a truthy value, and returns that value. `description` appears in the timeout error. */
export async function waitUntil<T>(
  description: string,
  probe: () => T | Promise<T>,
  timeoutMs = 20 * SECOND,
): Promise<NonNullable<T>> {
  const startedAt = performance.now();
  for (;;) {
    const value = await probe();
    if (value) return value;
    const elapsedMs = performance.now() - startedAt;
    if (elapsedMs > timeoutMs) throw new Error(`Timed out after ${timeoutMs} ms waiting for ${description}`);
    await sleep(Math.min(MAX_POLL_INTERVAL_MS, 10 + elapsedMs / 20));
  }
}

export interface Barrier {
  /** Resolves on the first call of `wait`. */
  reached: Promise<void>;
  /** Resolves once `release` has been called. */
  wait(): Promise<void>;
  release(): void;
}

/** Blocks a model script or a tool in `wait()` until the test calls `release()`. */
export function createBarrier(): Barrier {
  const reached = Promise.withResolvers<void>();
  const released = Promise.withResolvers<void>();
  return {
    reached: reached.promise,
    wait() {
      reached.resolve();
      return released.promise;
    },
    release: () => released.resolve(),
  };
}
