const POLL_INTERVAL_MS = 3;
const MIN_IDLE_MS = 1.5;

/**
 * Runs `tasks` in order, each one when the event loop has just been idle, such as during a network wait. CPU-bound
 * preparation thus overlaps the waits of a request instead of delaying it. The timer does not keep the process alive.
 */
export function runWhenIdle(tasks: readonly (() => void)[]): void {
  const [task, ...laterTasks] = tasks;
  if (!task) return;
  const { idleTime } = performance.nodeTiming;
  setTimeout(() => {
    const wasIdle = performance.nodeTiming.idleTime - idleTime >= MIN_IDLE_MS;
    if (wasIdle) task();
    runWhenIdle(wasIdle ? laterTasks : tasks);
  }, POLL_INTERVAL_MS).unref();
}
