// A semaphore that counts bytes. `p-limit` counts only tasks, and cannot release part of a reservation.

export interface Reservation {
  /** Releases all but `byteCount` of the reserved bytes. */
  shrink(byteCount: number): void;
}

/** Waits, in FIFO order, until `byteCount` bytes are free, and holds them until `signal` aborts. */
export type ReserveMemory = (byteCount: number, signal: AbortSignal) => Promise<Reservation>;

/** No reservation may exceed `capacityBytes`. */
export function createMemoryBudget(capacityBytes: number): ReserveMemory {
  const waiters = new Set<{ byteCount: number; grant(): void }>();
  let freeBytes = capacityBytes;

  function grantWaiters(): void {
    for (const waiter of waiters) {
      if (waiter.byteCount > freeBytes) return;
      waiters.delete(waiter);
      freeBytes -= waiter.byteCount;
      waiter.grant();
    }
  }

  return (byteCount, signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      let heldBytes = 0;
      function shrink(remainingBytes: number): void {
        const releasedBytes = Math.max(0, heldBytes - remainingBytes);
        heldBytes -= releasedBytes;
        freeBytes += releasedBytes;
        grantWaiters();
      }
      function grant(): void {
        heldBytes = byteCount;
        resolve({ shrink });
      }
      const waiter = { byteCount, grant };
      function release(): void {
        waiters.delete(waiter);
        shrink(0);
        reject(signal.reason);
      }
      signal.addEventListener("abort", release, { once: true });
      waiters.add(waiter);
      grantWaiters();
    });
}
