// Preloaded into an app process so that a test can move its clock forward. The clock otherwise runs at normal speed.
// It affects `Date`, `performance.now`, `setTimeout` and `setInterval`, but not `AbortSignal.timeout` or `node:timers`.
const native = { Date, clearTimeout, getPerformanceTime: performance.now.bind(performance) };
/** Maps each pending timer to its due time, by `performance.now()`, and to the function that fires it. */
const pendingTimers = new Map();
let offsetMs = Number(process.env.TEST_CLOCK_OFFSET_MS ?? 0);

const getEpochTime = () => native.Date.now() + offsetMs;

function clearTimer(timer) {
  pendingTimers.delete(timer);
  native.clearTimeout(timer);
  return timer;
}

function createTimer(createNativeTimer, isInterval, [callback, delayMs = 0, ...args]) {
  const registerTimer = () => pendingTimers.set(timer, { dueAt: performance.now() + delayMs, fireTimer });
  // A timeout that fires early keeps its native timer, because a cleared timer cannot be refreshed.
  function fireTimer() {
    if (!pendingTimers.delete(timer)) return;
    if (isInterval) registerTimer();
    callback.apply(timer, args);
  }
  const timer = createNativeTimer(fireTimer, delayMs);
  const refreshNativeTimer = timer.refresh.bind(timer);
  registerTimer();
  return Object.assign(timer, {
    close: () => clearTimer(timer),
    [Symbol.dispose]: () => clearTimer(timer),
    refresh() {
      // Node.js resets `_onTimeout` when a timer is cleared.
      if (timer._onTimeout) registerTimer();
      return refreshNativeTimer();
    },
  });
}

performance.now = () => native.getPerformanceTime() + offsetMs;
Object.assign(globalThis, {
  Date: new Proxy(Date, {
    construct: (target, args, newTarget) => Reflect.construct(target, args.length ? args : [getEpochTime()], newTarget),
    get: (target, key) => (key === "now" ? getEpochTime : target[key]),
  }),
  setTimeout: new Proxy(setTimeout, { apply: (target, _, args) => createTimer(target, false, args) }),
  setInterval: new Proxy(setInterval, { apply: (target, _, args) => createTimer(target, true, args) }),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
});

process.on("message", (message) => {
  if (message.clockOffsetMs === undefined) return;
  offsetMs = message.clockOffsetMs;
  const now = performance.now();
  const dueTimers = [...pendingTimers.values()].filter(({ dueAt }) => dueAt <= now);
  for (const { fireTimer } of dueTimers.sort((first, second) => first.dueAt - second.dueAt)) fireTimer();
  process.send(message);
});
process.channel?.unref();
