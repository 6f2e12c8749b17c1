// Runs outbound requests in-process on fake timers, which advance whenever nothing else is runnable.
// The test file must replace `sendRequest` in shared/lib/http.ts with `vi.fn()`.
import { afterEach, beforeEach, vi } from "vitest";
import { HttpError, sendRequest } from "../../shared/lib/http.ts";
import { withTimeout } from "../../shared/lib/timeout.ts";
import { mocks, startBot } from "./harness.ts";

async function serveInProcess(target, { json, method = json ? "POST" : "GET", headers, timeoutMs = 10_000 }) {
  const { pathname: path, searchParams: query } = new URL(target);
  const body = JSON.stringify(json) ?? "";
  const controller = new AbortController();
  const request = {
    ...{ method, path, query, headers, body },
    json: body ? JSON.parse(body) : undefined,
    receivedAt: Date.now(),
    signal: controller.signal,
  };
  const service = path.startsWith("/tokens/") ? mocks.userTokens : mocks.connector;
  const result = await withTimeout(timeoutMs, Promise.all([service.serveRequest(request)]));
  if (!result) {
    controller.abort();
    throw new HttpError("timeout", `the request timed out after ${timeoutMs} ms`);
  }
  const [response] = result;
  if (!response) throw new HttpError("broken", "the connection was closed");
  const { status } = Object.assign(request, { status: response.status });
  const bytes = Buffer.from(JSON.stringify(response.json) ?? "");
  return { status, ok: status < 300, headers: response.headers ?? {}, bytes, json: () => response.json };
}

/** Registers the hooks for every test of the file. */
export function useFakeClock() {
  beforeEach(() => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date"] });
    vi.setTimerTickMode("nextTimerAsync");
    vi.spyOn(performance, "now").mockImplementation(Date.now);
    vi.spyOn(performance, "nodeTiming", "get").mockImplementation(() => ({ idleTime: Date.now() }));
    // Signature checks run on the thread pool, and the clock would advance while they do.
    vi.spyOn(mocks.entra.signer, "requireToken").mockResolvedValue({});
    vi.mocked(sendRequest).mockImplementation(serveInProcess);
  });
  afterEach(() => {
    vi.clearAllTimers();
    vi.useRealTimers();
    vi.restoreAllMocks();
    mocks.reset();
  });
}

/** Starts a bot whose credentials send no request. */
export const startFakeClockBot = (environment = {}) => startBot(environment, { getAppToken: async () => "app-token" });
