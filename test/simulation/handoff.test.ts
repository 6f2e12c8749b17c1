import { beforeEach, describe, expect, it, vi } from "vitest";
import { log } from "../../shared/lib/log.ts";
import { SECOND } from "../../shared/lib/time.ts";
import { runScenario } from "./scenario.ts";

vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));

/** The duration of the scripted step that writes the answer. A shutdown during a step repeats it. */
const ANSWER_STEP_MS = 2.4 * SECOND;

beforeEach(() => {
  const spies = ["info", "warn", "error"].map((level) => vi.spyOn(log, level).mockImplementation(() => {}));
  return () => {
    for (const spy of spies) spy.mockRestore();
  };
});

const createMessages = (kinds, scope = "personal") =>
  kinds.map((kind, index) => ({ kind, scope, delayMs: index * 100, sender: "ann", instanceIndex: 0 }));
const countSteps = ({ steps }, name) => steps.filter((step) => step === name).length;
const getFinishTime = ({ turns }) => turns.at(-1).result.decidedAt;

describe("a turn that outlives its HTTP invocation", () => {
  it("continues in a queue invocation, and repeats no model call or tool call", async () => {
    const outcome = await runScenario({ messages: createMessages(["long"]) });
    expect(outcome.violations).toEqual([]);
    expect(outcome.texts).toEqual(["Answer 0 follows none in full."]);
    // Only a recovery message reads the head by itself, and only a resumed turn reads its journal.
    expect(outcome.steps.indexOf("store.get")).toBeLessThan(outcome.steps.lastIndexOf("tool.read"));
    expect([outcome.prompts.length, countSteps(outcome, "tool.read")]).toEqual([3, 2]);
    expect(log.warn).not.toHaveBeenCalled();
  });
});

describe("a shutdown at any step", { timeout: 120_000 }, () => {
  it.each([[["read"]], [["granted"]], [["plain", "plain"]]])(
    "costs no attempt, and at most 3 s plus the interrupted step: %j",
    async (kinds) => {
      const messages = createMessages(kinds);
      const expected = await runScenario({ messages });
      for (const stepIndex of expected.steps.keys()) {
        const outcome = await runScenario({ messages, faults: new Map([[stepIndex, "shutdown"]]) });
        const label = `${outcome.injectedFaults}, step ${stepIndex}`;
        expect(outcome.violations, label).toEqual([]);
        expect(outcome.texts, label).toEqual(expected.texts);
        expect(outcome.writes, label).toHaveLength(expected.writes.length);
        expect(getFinishTime(outcome) - getFinishTime(expected), label).toBeLessThan(3 * SECOND + ANSWER_STEP_MS);
        expect(log.warn, label).not.toHaveBeenCalledWith("turn.recovered", expect.anything());
      }
    },
  );
});
