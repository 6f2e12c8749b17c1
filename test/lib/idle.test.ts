import { expect, it } from "vitest";
import { runWhenIdle } from "../../shared/lib/idle.ts";

it("runs its tasks in order, and only once the event loop has been idle", async () => {
  const events = [];
  const { promise, resolve } = Promise.withResolvers();
  runWhenIdle([() => events.push("first"), () => resolve(events.push("second"))]);
  // A pending immediate keeps the event loop from idling, while its timers still fire.
  const busyUntil = performance.now() + 30;
  while (performance.now() < busyUntil) await new Promise(setImmediate);
  events.push("idle");
  await promise;
  expect(events).toEqual(["idle", "first", "second"]);
});
