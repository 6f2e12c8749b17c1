const PARENT_POLL_INTERVAL_MS = 1000;

/**
 * Resolves on SIGINT, SIGTERM or SIGHUP, or when the parent's IPC channel closes, which also works on Windows.
 * Repeated signals are ignored, because one Ctrl-C arrives twice under npm.
 */
export function waitForStopSignal(): Promise<void> {
  return new Promise((resolve) => {
    for (const event of ["SIGINT", "SIGTERM", "SIGHUP", "disconnect"]) process.on(event, () => resolve());
    // npm forwards a signal only to its shell, which may exit without forwarding it.
    if (!process.env.npm_lifecycle_event) return;
    const parentPid = process.ppid;
    setInterval(() => process.ppid !== parentPid && resolve(), PARENT_POLL_INTERVAL_MS).unref();
  });
}
