// The helpers that need vitest. The benchmark and the conformance client import only harness.ts.
import { setTimeout as delay } from "node:timers/promises";
import { onTestFinished, vi } from "vitest";
import { loadClient } from "../../shared/mcp/session.ts";
import { startMockServers } from "./harness.ts";

// A worker is idle while vitest transforms a module, so a later load would count toward a listing timeout.
await loadClient();

export async function startTestServers(servers = {}) {
  const mocks = await startMockServers(servers);
  onTestFinished(() => mocks.close());
  return mocks;
}

/** Returns a function that reads everything logged since this call. */
export function captureLog() {
  const lines = [];
  for (const level of ["info", "warn"]) {
    const spy = vi.spyOn(console, level).mockImplementation((line) => lines.push(line));
    onTestFinished(() => spy.mockRestore());
  }
  return () => lines.join("\n");
}

export function useFakeTimers(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => vi.useRealTimers());
}

export function advanceDate(durationMs) {
  useFakeTimers("Date");
  vi.setSystemTime(Date.now() + durationMs);
}

/** Stops idle timeouts. The returned function advances them, as if the process had been idle or busy. */
export function useFakeIdleClock() {
  useFakeTimers("setInterval", "clearInterval");
  let idleTime = 0;
  const spy = vi.spyOn(performance.nodeTiming, "idleTime", "get").mockImplementation(() => idleTime);
  onTestFinished(() => spy.mockRestore());
  return async (durationMs, { isBusy = false } = {}) => {
    for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += 250) {
      if (!isBusy) idleTime += 250;
      await vi.advanceTimersByTimeAsync(250);
    }
  };
}

/** Polls `assertion`. Unlike `vi.waitFor`, it does not advance fake timers. */
export async function waitUntil(assertion) {
  for (let remainingAttempts = 4000; ; remainingAttempts--) {
    try {
      return await assertion();
    } catch (error) {
      if (!remainingAttempts) throw error;
      await delay(5);
    }
  }
}

export const getToolIds = (tools) => tools.map(({ id }) => id);
