import { expect, it } from "vitest";
import { wording } from "../../shared/wording.ts";

it.each([0, 999, 1000, 60_000, 100_000, 1_234_567])("groups the digits of %d", (count) => {
  expect(wording.tools.more(count)).toMatch(new RegExp(`(?<![\\d,])${count.toLocaleString("en-US")}(?!,?\\d)`));
});
