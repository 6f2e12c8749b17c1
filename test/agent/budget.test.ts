import * as fc from "fast-check";
import { expect, it } from "vitest";
import { computeMaxLength } from "../../shared/agent/budget.ts";
import { computeFingerprint } from "../../shared/agent/fingerprint.ts";
import { buildHistory } from "../../shared/agent/history.ts";
import { formatResult, truncateResult } from "../../shared/agent/tool-results.ts";
import { estimateTokens } from "../../shared/domain/usage.ts";

it("computes the greatest length at which all texts fit the budget", async () => {
  await fc.assert(
    fc.property(fc.array(fc.nat(5000), { minLength: 1 }), fc.nat(20_000), (lengths, total) => {
      const computeTotal = (length) => lengths.reduce((sum, each) => sum + Math.min(each, length), 0);
      const length = computeMaxLength(lengths, total);
      expect(computeTotal(length)).toBeLessThanOrEqual(total);
      if (lengths.some((each) => each > length)) expect(computeTotal(length + 1)).toBeGreaterThan(total);
    }),
    { seed: 1 },
  );
});

it("keeps part of every search hit and marks each truncation", () => {
  const parts = Array.from({ length: 10 }, (_, n) => ({ type: "text", text: `hit${n} ${"x".repeat(9000)}` }));
  const text = formatResult(
    truncateResult({ status: "ok", parts }, { characters: 10_000, images: 0 }),
    () => undefined,
  );
  expect(text.match(/hit\d/g)).toHaveLength(10);
  expect(text.match(/\[cut: \d+ more characters\]/g)).toHaveLength(10);
  expect(text.length).toBeLessThan(10_500);
});

it("bounds a result of very many parts", () => {
  const image = { type: "image", mediaType: "image/png", base64: "AA==" };
  const parts = [...Array(50_000).fill({ type: "text", text: "row" }), image, image];
  const truncated = truncateResult({ status: "ok", parts }, { characters: 1000, images: 1 });
  expect(formatResult(truncated, () => undefined)).toMatch(
    /^(row\n\n){200}\[cut: 49800 more passages\]\n\n\[cut: 1 more images\]$/,
  );
  expect(truncated.images).toHaveLength(1);
});

it("keeps the newest whole exchanges within twice the budget", async () => {
  const side = fc
    .tuple(fc.constantFrom("word ", "語", "😀"), fc.integer({ min: 1, max: 6000 }))
    .map(([unit, n]) => unit.repeat(n));
  await fc.assert(
    fc.property(fc.array(fc.record({ user: side, assistant: side }), { minLength: 1 }), (exchanges) => {
      const history = buildHistory("", exchanges, 1000);
      const texts = history.flat().map((message) => message.text ?? message.parts[0].text);
      expect(history.every((pair) => pair.length === 2)).toBe(true);
      expect(texts.at(-1).endsWith(exchanges.at(-1).assistant.slice(-4))).toBe(true);
      expect(texts.every((text) => text.isWellFormed())).toBe(true);
      expect(estimateTokens(texts.join(""))).toBeLessThan(2100);
    }),
    { seed: 1, numRuns: 50 },
  );
});

it("gives two calls the same fingerprint only if they differ in key order alone", () => {
  const fingerprint = computeFingerprint("mail/send", { to: "a", body: { x: 1, y: [1, 2] } });
  expect(computeFingerprint("mail/send", { body: { y: [1, 2], x: 1 }, to: "a" })).toBe(fingerprint);
  expect(computeFingerprint("mail/send", { to: "a", body: { x: 1, y: [2, 1] } })).not.toBe(fingerprint);
  expect(computeFingerprint("chat/send", { to: "a", body: { x: 1, y: [1, 2] } })).not.toBe(fingerprint);
});
