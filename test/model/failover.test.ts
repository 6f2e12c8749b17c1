import { describe, expect, it, vi } from "vitest";
import { FALLBACK, isPrimaryRequest, useModelService } from "./support.ts";

const { service, createTestModel, getRequestedDeployments } = await useModelService();

describe("a throttled or failing deployment", () => {
  it("is retried no sooner than Retry-After, and the listener is notified", async () => {
    service.injectFault({ status: 429, headers: { "retry-after-ms": "700" } });
    service.injectFault({ dropConnection: true });
    const { runStep, received } = createTestModel();
    await runStep();
    expect(received).toEqual({ text: "You said: Hi", retryWaitCount: 2 });
    expect(service.requests[1].receivedAt - service.requests[0].receivedAt).toBeGreaterThan(690);
  });

  it("is not retried if Retry-After exceeds the deadline", async () => {
    service.injectFault({ status: 429, headers: { "retry-after": "3600" } });
    const { runStep, received } = createTestModel();
    await expect(runStep()).rejects.toMatchObject({ code: "unavailable" });
    expect([received.retryWaitCount, getRequestedDeployments()]).toEqual([0, ["main"]]);
  });

  it("fails over without delay, and is tried first again after its cooldown", async () => {
    service.injectFault({ status: 429, headers: { "retry-after": "20" }, when: isPrimaryRequest });
    const { runStep, received } = createTestModel(FALLBACK);
    await runStep();
    await runStep();
    vi.setSystemTime(Date.now() + 21_000);
    await runStep().finally(() => vi.useRealTimers());
    expect([received.retryWaitCount, getRequestedDeployments()]).toEqual([0, ["main", "fallback", "fallback", "main"]]);
  });

  it("is retried if the fallback is misconfigured", async () => {
    service.injectFault({ status: 500 });
    await createTestModel({ AZURE_OPENAI_FALLBACK_DEPLOYMENT: "missing" }).runStep();
    expect(getRequestedDeployments()).toEqual(["main", "missing", "main"]);
  });

  it("does not share its key with a fallback at another origin", async () => {
    service.injectFault({ status: 500 });
    const otherOrigin = service.settings.AZURE_OPENAI_ENDPOINT.replace("127.0.0.1", "localhost");
    await createTestModel({ ...FALLBACK, AZURE_OPENAI_FALLBACK_ENDPOINT: otherOrigin }).runStep();
    expect(service.requests.map(({ token }) => token === service.settings.AZURE_OPENAI_API_KEY)).toEqual([true, false]);
  });

  it("gets one attempt per deployment for a completion", async () => {
    service.injectFault({ status: 503, times: 9 });
    await expect(createTestModel(FALLBACK).complete()).rejects.toMatchObject({ code: "unavailable" });
    expect(getRequestedDeployments()).toEqual(["main", "fallback"]);
  });
});
