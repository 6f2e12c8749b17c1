// Schedules the attempts of a call across deployments, each with its own backoff.
import { ModelError } from "../agent/model.ts";
import { log } from "../lib/log.ts";
import { computeBackoffMs } from "../lib/retry.ts";
import { MINUTE, SECOND } from "../lib/time.ts";
import { sleep } from "../lib/timeout.ts";
import type { Deployment } from "./deployment.ts";
import { RetryableModelError } from "./errors.ts";

export interface FailoverOptions {
  signal: AbortSignal;
  /** Epoch milliseconds after which no retry starts. By default each deployment gets one attempt. */
  deadline?: number;
  onRetryWait?(): void;
}

export type Failover = <T>(operation: (deployment: Deployment) => Promise<T>, options: FailoverOptions) => Promise<T>;

const DEFAULT_COOLDOWN_MS = 30 * SECOND;
const MAX_COOLDOWN_MS = 5 * MINUTE;
const INITIAL_DELAY_MS = 400;
const MAX_DELAY_MS = 10 * SECOND;

/** The first of `deployments` is the primary. After a retryable error, a deployment is tried last for a cooldown. */
export function createFailover(deployments: readonly Deployment[]): Failover {
  const cooldownUntil = new Map<Deployment, number>();
  const isCoolingDown = (deployment: Deployment): boolean => (cooldownUntil.get(deployment) ?? 0) > Date.now();

  return async (operation, { signal, deadline = 0, onRetryWait }) => {
    const schedule = deployments
      .toSorted((a, b) => Number(isCoolingDown(a)) - Number(isCoolingDown(b)))
      .map((deployment) => ({ deployment, failureCount: 0, startAt: 0 }));
    let lastError: RetryableModelError | undefined;
    for (;;) {
      const attempt = schedule.sort((a, b) => a.startAt - b.startAt).shift();
      if (!attempt || (attempt.failureCount && Math.max(attempt.startAt, Date.now()) >= deadline)) throw lastError;
      const { deployment, failureCount, startAt } = attempt;
      if (startAt > Date.now()) {
        onRetryWait?.();
        await sleep(startAt - Date.now(), signal);
      }
      try {
        return await operation(deployment);
      } catch (error) {
        if (error instanceof RetryableModelError) {
          log.warn("model.setback", { deployment: deployment.name, error });
          lastError = error;
          const { retryAfterMs } = error;
          cooldownUntil.set(deployment, Date.now() + Math.min(retryAfterMs ?? DEFAULT_COOLDOWN_MS, MAX_COOLDOWN_MS));
          const delayMs = Math.max(retryAfterMs ?? 0, computeBackoffMs(failureCount, INITIAL_DELAY_MS, MAX_DELAY_MS));
          schedule.push({ deployment, failureCount: failureCount + 1, startAt: Date.now() + delayMs });
        } else if (deployment !== deployments[0] && error instanceof ModelError && error.code === "rejected") {
          // A misconfigured fallback must not fail a call that the primary can still serve.
          log.error("model.fallback_rejected", { error });
        } else throw error;
      }
    }
  };
}
