import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { createMemoryBudget } from "../../shared/lib/memory-budget.ts";

it("grants bytes in order, as reservations shrink and as their signals abort", async () => {
  const reserveMemory = createMemoryBudget(10);
  const controllers = Array.from({ length: 4 }, () => new AbortController());
  const grantedIndexes: number[] = [];
  const reservations = [8, 9, 5, 6].map(async (byteCount, index) => {
    const reservation = await reserveMemory(byteCount, controllers[index].signal);
    grantedIndexes.push(index);
    return reservation;
  });
  (await reservations[0]).shrink(4);
  await setImmediate();
  expect(grantedIndexes).toEqual([0]);
  controllers[1].abort(new Error("stopped"));
  await expect(reservations[1]).rejects.toThrow("stopped");
  await setImmediate();
  expect(grantedIndexes).toEqual([0, 2]);
  controllers[2].abort();
  await reservations[3];
  expect(grantedIndexes).toEqual([0, 2, 3]);
});
