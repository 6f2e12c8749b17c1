// SIMULATION_RUNS and SIMULATION_SEED set the length and the seed of the randomized test.
import * as fc from "fast-check";
import { afterAll, describe, expect, it, vi } from "vitest";
import { log } from "../../shared/lib/log.ts";
import { HOUR } from "../../shared/lib/time.ts";
import { wording } from "../../shared/wording.ts";
import { FAULTS } from "./cluster.ts";
import { UNDELIVERED } from "./invariants.ts";
import { runScenario } from "./scenario.ts";

vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));

const logWriters = { ...log };
Object.assign(log, { info() {}, warn() {}, error() {} });
afterAll(() => void Object.assign(log, logWriters));

const createMessage = (kind, overrides = {}) => ({
  kind,
  delayMs: 0,
  scope: "personal",
  sender: "ann",
  instanceIndex: 0,
  ...overrides,
});

const SCENARIOS = {
  "a read": [createMessage("read")],
  "a write": [createMessage("write")],
  "two writes with a standing approval": [
    createMessage("granted"),
    createMessage("granted", { instanceIndex: 1, delayMs: 10 }),
  ],
  "a burst in a group": [
    createMessage("read", { scope: "group", isRedelivered: true }),
    createMessage("plain", { scope: "group", sender: "bob", instanceIndex: 1, delayMs: 10 }),
  ],
};

/** Runs the scenario once for each fault at each step. Stops early when a violation matches `stopPattern`. */
async function injectEveryFault(messages, disabledSafeguard, stopPattern) {
  const { steps } = await runScenario({ messages, disabledSafeguard });
  const allViolations = [];
  for (const stepIndex of steps.keys()) {
    for (const fault of FAULTS) {
      const faults = new Map([[stepIndex, fault]]);
      const { violations, injectedFaults } = await runScenario({
        messages,
        disabledSafeguard,
        faults,
        timeoutMs: 60_000,
      });
      allViolations.push(...violations.map((violation) => `${violation} (${injectedFaults}, step ${stepIndex})`));
      if (stopPattern?.test(violations.join())) return allViolations;
    }
  }
  return allViolations;
}

describe("one fault at any step", { timeout: 300_000 }, () => {
  it.each(Object.keys(SCENARIOS))("violates no invariant, and is recovered from within a minute: %s", async (name) => {
    expect(await injectEveryFault(SCENARIOS[name])).toEqual([]);
  });
});

describe("the simulation detects a disabled safeguard", { timeout: 300_000 }, () => {
  it.each([
    ["fencing", "a burst in a group", /was lost|answered \d times/],
    ["recovery", "a read", /was lost/],
    ["journal", "a write", /ran 2 times/],
  ])("%s", async (safeguard, name, expectedViolation) => {
    expect((await injectEveryFault(SCENARIOS[name], safeguard, expectedViolation)).join("\n")).toMatch(
      expectedViolation,
    );
  });
});

it("fails a turn that crashes three instances, and answers the next", async () => {
  const messages = [createMessage("fatal"), createMessage("plain", { delayMs: 500 })];
  const { violations, texts, prompts } = await runScenario({ messages });
  expect(violations).toEqual([]);
  expect(prompts.map(({ index }) => index)).toEqual([0, 0, 0, 1]);
  expect(texts).toEqual([wording.failed.apology(/[\da-f]{32}/.exec(texts[0])[0]), "Answer 1 follows none in full."]);
});

it("loses no attempt to a takeover whose response is lost", async () => {
  const messages = [createMessage("fatal")];
  const { steps } = await runScenario({ messages });
  const takeoverIndex = steps.indexOf("store.commit", steps.indexOf("store.get"));
  const { prompts, injectedFaults } = await runScenario({
    messages,
    faults: new Map([[takeoverIndex, "response-lost"]]),
  });
  expect(injectedFaults).toEqual(["response-lost at store.commit"]);
  expect(prompts).toHaveLength(3);
});

it("answers a turn that is stored after its first recovery message by an instance that then crashes", async () => {
  const messages = [createMessage("plain")];
  const stall = [0, "stall"];
  const { steps } = await runScenario({ messages, faults: new Map([stall]) });
  const faults = new Map([stall, [steps.indexOf("store.commit"), "crash-after"]]);
  expect((await runScenario({ messages, faults })).texts).toEqual(["Answer 0 follows none in full."]);
});

it("sends one notice when Teams never accepts the answer", async () => {
  const { texts } = await runScenario({ messages: [createMessage("plain")], editsFail: true, timeoutMs: 7 * HOUR });
  expect(texts.filter(Boolean)).toEqual([expect.stringContaining(UNDELIVERED)]);
});

it("delivers a stored answer after Teams has throttled for three hours, and then the next", async () => {
  const messages = [createMessage("plain"), createMessage("plain", { delayMs: 500 })];
  const { violations, texts, prompts, threatReports } = await runScenario({
    messages,
    throttledMs: 3 * HOUR,
    timeoutMs: 4 * HOUR,
  });
  expect([violations, prompts.length]).toEqual([[], 2]);
  expect(threatReports.length).toBeLessThanOrEqual(4);
  expect(texts).toEqual(["Answer 0 follows none in full.", "Answer 1 follows 0 in full."]);
});

it("deletes a placeholder whose id a stalled instance can no longer store", async () => {
  const messages = [createMessage("plain")];
  const { steps } = await runScenario({ messages });
  const faults = new Map([[steps.indexOf("teams.POST"), "stall"]]);
  const { texts } = await runScenario({ messages, faults });
  expect(texts).toEqual(["Answer 0 follows none in full."]);
});

it("violates no invariant in random conversations with several faults", { timeout: 0 }, async () => {
  const message = fc.record({
    kind: fc.constantFrom("plain", "read", "write", "granted", "slow", "long"),
    delayMs: fc.constantFrom(0, 20, 500, 4000, 17_000),
    scope: fc.constantFrom("personal", "group"),
    sender: fc.constantFrom("ann", "bob"),
    instanceIndex: fc.nat(2),
    isRedelivered: fc.boolean(),
    isTargeted: fc.constantFrom(false, false, true),
  });
  const connectorRules = fc.record({
    streaming: fc.constantFrom("everywhere", "personal", "nowhere"),
    streamLimitMs: fc.constantFrom(120_000, 10_000),
    editOpenStreams: fc.boolean(),
    throttle: fc.boolean(),
  });
  const faultList = fc.array(fc.tuple(fc.nat(150), fc.constantFrom(...FAULTS)), { maxLength: 10 });
  await fc.assert(
    fc.asyncProperty(
      fc.array(message, { minLength: 1, maxLength: 6 }),
      faultList,
      fc.nat(),
      connectorRules,
      async (messages, faults, seed, rules) => {
        const { violations, injectedFaults } = await runScenario({ messages, faults: new Map(faults), seed, rules });
        expect(violations, injectedFaults.join(", ")).toEqual([]);
      },
    ),
    { seed: Number(process.env.SIMULATION_SEED ?? 1), numRuns: Number(process.env.SIMULATION_RUNS ?? 150) },
  );
});
