import * as fc from "fast-check";
import { afterAll, beforeEach, expect, it } from "vitest";
import { ATTACK_PROMPT, startMocks } from "../../local/mocks/index.ts";
import { createCredentials } from "../../shared/identity/index.ts";
import { readSettings } from "../../shared/settings.ts";
import { createShield } from "../../shared/threat/index.ts";
import { CHUNK_OVERLAP_LENGTH, splitIntoChunks } from "../../shared/threat/shield.ts";

const mocks = await startMocks({ shield: true });
const service = mocks.shield;
afterAll(() => mocks.close());
beforeEach(() => mocks.reset());

const { signal } = new AbortController();
const createFiller = (length) => "word ".repeat(length / 5);

function createTestShield(overrides = {}) {
  const settings = readSettings({ ...mocks.settings, AzureWebJobsStorage: "UseDevelopmentStorage=true", ...overrides });
  return createShield(settings, createCredentials(settings));
}

it("is undefined without an endpoint", () => {
  expect(createTestShield({ CONTENT_SAFETY_ENDPOINT: "" })).toBeUndefined();
});

it.each(["detectPromptAttack", "detectDocumentAttack"])(
  "%s detects an attack at the start, across a chunk boundary and at the end",
  async (method) => {
    const detectAttack = (text) => createTestShield({ CONTENT_SAFETY_API_KEY: "" })[method](text, signal);
    const texts = [
      ATTACK_PROMPT,
      createFiller(9990) + ATTACK_PROMPT + createFiller(5000),
      createFiller(200_000) + ATTACK_PROMPT,
      createFiller(200_000),
    ];
    expect(await Promise.all(texts.map(detectAttack))).toEqual([true, true, true, false]);
    expect(service.rejections).toEqual([]);
  },
);

it("sends six requests concurrently, and no more after a detection", async () => {
  service.injectFault({ delayMs: 300, times: 99, when: ({ body }) => !body.includes(ATTACK_PROMPT) });
  expect(await createTestShield().detectDocumentAttack(ATTACK_PROMPT + createFiller(500_000), signal)).toBe(true);
  expect(service.requests).toHaveLength(6);
});

it("retries transient errors", async () => {
  service.injectFault({ dropConnection: true });
  service.injectFault({ status: 429, headers: { "retry-after-ms": "50" } });
  expect(await createTestShield().detectPromptAttack(ATTACK_PROMPT, signal)).toBe(true);
});

it.each([
  [{ status: 503, times: 99 }, "unavailable", 3],
  [{ status: 429, headers: { "retry-after": "60" } }, "unavailable", 1],
  [{ status: 401 }, "rejected", 1],
  [{ status: 200, json: { documentsAnalysis: [] } }, "rejected", 1],
])("rejects on %j", async (fault, code, attemptCount) => {
  service.injectFault(fault);
  await expect(createTestShield().detectDocumentAttack("Hello", signal)).rejects.toMatchObject({ code });
  expect(service.requests).toHaveLength(attemptCount);
});

it("rejects if a chunk fails, unless another chunk contains an attack", async () => {
  service.injectFault({ status: 400, times: 2, when: ({ body }) => body.includes("first") });
  await expect(createTestShield().detectDocumentAttack(`first ${createFiller(30_000)}`, signal)).rejects.toThrow();
  expect(await createTestShield().detectDocumentAttack(`first ${createFiller(30_000)}${ATTACK_PROMPT}`, signal)).toBe(
    true,
  );
});

it("splits any text into well-formed chunks, one of which contains any short substring", async () => {
  const padding = fc.tuple(fc.constantFrom("a", "😀", " ", "a😀"), fc.nat(15_000)).map(([unit, n]) => unit.repeat(n));
  await fc.assert(
    fc.property(padding, padding, fc.nat(CHUNK_OVERLAP_LENGTH - 2), (before, after, length) => {
      const substring = `<${"x".repeat(length)}>`;
      const chunks = [...splitIntoChunks(before + substring + after)];
      expect(chunks.every((chunk) => chunk.length <= 10_000 && chunk.isWellFormed())).toBe(true);
      expect(chunks.some((chunk) => chunk.includes(substring))).toBe(true);
    }),
    { seed: 1, numRuns: 300 },
  );
});
