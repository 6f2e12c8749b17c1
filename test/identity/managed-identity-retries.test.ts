import { afterAll, beforeEach, expect, it, vi } from "vitest";
import { startMocks } from "../../local/mocks/index.ts";
import { createCredentials } from "../../shared/identity/index.ts";
import { readSettings } from "../../shared/settings.ts";

const SCOPE = "https://storage.azure.com/.default";
const mocks = await startMocks();
const { entra } = mocks;
const settings = readSettings({ ...mocks.settings, AzureWebJobsStorage: "UseDevelopmentStorage=true" });
let retryDelayCount = 0;

afterAll(() => mocks.close());

beforeEach(() => {
  mocks.reset();
  retryDelayCount = 0;
  const setRealTimeout = globalThis.setTimeout;
  // Skips the delay of 1 s between attempts.
  const spy = vi.spyOn(globalThis, "setTimeout").mockImplementation((callback, delayMs, ...args) => {
    if (delayMs === 1000) retryDelayCount++;
    return setRealTimeout(callback, delayMs === 1000 ? 0 : delayMs, ...args);
  });
  return () => spy.mockRestore();
});

it("gets a token at the fourth attempt, after 404, 503 and a dropped connection", async () => {
  for (const fault of [{ status: 404 }, { status: 503 }, { dropConnection: true }]) entra.injectFault(fault);
  await expect(createCredentials(settings).getAppToken(SCOPE)).resolves.toEqual(expect.any(String));
  expect([entra.requests.length, retryDelayCount]).toEqual([4, 3]);
});

it("names AZURE_CLIENT_ID after the fourth 404", async () => {
  for (let index = 0; index < 4; index++) entra.injectFault({ status: 404 });
  await expect(createCredentials(settings).getAppToken(SCOPE)).rejects.toMatchObject({
    code: "denied",
    message: expect.stringContaining("AZURE_CLIENT_ID"),
  });
  expect(entra.requests).toHaveLength(4);
});
