// The hooks of azure.yaml, against a loopback Resource Manager and a scripted azd.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { parse } from "yaml";
import { prepareEnvironment } from "../../local/azure/index.ts";
import { TEMPLATE_DEFAULTS } from "../../local/azure/preflight.ts";
import { uploadApp } from "../../local/azure/upload.ts";
import { HOUR, MINUTE } from "../../shared/lib/time.ts";

const ENVIRONMENT = {
  AZURE_ENV_NAME: "prod",
  AZURE_SUBSCRIPTION_ID: "subscription",
  AZURE_RESOURCE_GROUP: "group",
  AZURE_LOCATION: "swedencentral",
};
const { modelName: DEFAULT_MODEL } = TEMPLATE_DEFAULTS;
const OLD_MODEL = "gpt-5.6-terra";

const createOffer = (name, version) => ({
  model: { name, version, skus: [{ name: "GlobalStandard", usageName: `OpenAI.GlobalStandard.${name}` }] },
});
const createUsage = (name, limit, currentValue = 0) => ({
  name: { value: `OpenAI.GlobalStandard.${name}` },
  limit,
  currentValue,
});
function createStack(version) {
  const Sku = [{ skuCode: "FC1", functionAppConfigProperties: { runtime: { name: "node", version } } }];
  return { properties: { majorVersions: [{ minorVersions: [{ stackSettings: { linuxRuntimeSettings: { Sku } } }] }] } };
}

/** Keyed by the last segment of the request's path. A missing collection gets status 500. */
let collections = {};
const server = createServer(({ url, headers }, response) => {
  const value = collections[url.split("?")[0].split("/").at(-1)];
  response.writeHead(headers.authorization !== "Bearer token" ? 401 : value ? 200 : 500).end(JSON.stringify({ value }));
}).listen(0, "127.0.0.1");
await once(server, "listening");
afterAll(() => void server.close());

beforeEach(() => {
  collections = {
    geoRegions: [{ name: "Sweden Central" }, { name: "East US 2" }],
    functionAppStacks: [createStack("24"), createStack("26")],
    models: [createOffer(DEFAULT_MODEL, "2026-11-01"), createOffer(OLD_MODEL, "2026-07-09")],
    usages: [createUsage(DEFAULT_MODEL, 1000), createUsage(OLD_MODEL, 1000)],
    accounts: [],
  };
});

/** Returns the values that the hook stores. */
async function runPreflightHook(overrides = {}) {
  const values = {};
  async function runAzd([command, , name, value]) {
    if (command === "env") values[name] = value;
    return { exitCode: 0, stdout: JSON.stringify({ token: "token" }), stderr: "" };
  }
  const origin = `http://127.0.0.1:${server.address().port}`;
  await prepareEnvironment({ environment: { ...ENVIRONMENT, ...overrides }, origin, runAzd, print() {} });
  return values;
}

describe("a first deployment", () => {
  it("gets the default model in the version that the region offers", async () => {
    expect(await runPreflightHook()).toEqual({
      MODEL_NAME: DEFAULT_MODEL,
      MODEL_VERSION: "2026-11-01",
      MODEL_CAPACITY: "500",
    });
  });

  it("gets the previous model and the remaining quota if the default has none", async () => {
    collections.usages = [createUsage(DEFAULT_MODEL, 0), createUsage(OLD_MODEL, 300, 100)];
    expect(await runPreflightHook()).toMatchObject({ MODEL_NAME: OLD_MODEL, MODEL_CAPACITY: "200" });
  });

  it("gets Node.js 24 if the region lacks 26", async () => {
    collections.functionAppStacks.pop();
    expect(await runPreflightHook()).toMatchObject({ APP_NODE_VERSION: "24" });
    await expect(runPreflightHook({ APP_NODE_VERSION: "26" })).rejects.toThrow(/offers Node.js 24, not 26/);
  });

  it.each([
    [{ AZURE_LOCATION: "qatarcentral" }, /AZURE_LOCATION.*eastus2, swedencentral/],
    [{ MODEL_NAME: "gpt-unknown" }, /gpt-unknown is not offered.*MODEL_LOCATION/],
    [{ MODEL_NAME: DEFAULT_MODEL, MODEL_CAPACITY: "2000" }, /quota of 1000 and needs 2000/],
  ])("stops before provisioning with %j, and names the value to change", async (overrides, message) => {
    await expect(runPreflightHook(overrides)).rejects.toThrow(message);
  });

  it("does not check the model of an existing account", async () => {
    collections.models = [];
    expect(await runPreflightHook({ EXISTING_OPENAI_ID: "/subscriptions/other" })).toEqual({});
  });

  it("continues with the template's defaults if every query fails", async () => {
    collections = {};
    expect(await runPreflightHook()).toEqual({});
  });
});

describe("an upgrade", () => {
  beforeEach(() => {
    collections.accounts = [{ id: "/accounts/oai-1", name: "oai-1", tags: { "azd-env-name": "prod" } }];
    collections.deployments = [
      { name: "chat", sku: { capacity: 500 }, properties: { model: { name: OLD_MODEL, version: "2026-07-09" } } },
    ];
    collections.usages[1].currentValue = 1000;
  });

  it.each([{ APP_NAME: "func-1" }, {}])(
    "keeps the deployed model, also in a new azd environment (%j)",
    async (overrides) => {
      expect(await runPreflightHook(overrides)).toMatchObject({ MODEL_NAME: OLD_MODEL, MODEL_VERSION: "2026-07-09" });
    },
  );

  it("chooses no model before the resource group is known", async () => {
    expect(await runPreflightHook({ AZURE_RESOURCE_GROUP: undefined })).toEqual({});
  });

  it("changes the model when MODEL_NAME names another", async () => {
    expect(await runPreflightHook({ MODEL_NAME: DEFAULT_MODEL })).toEqual({
      MODEL_VERSION: "2026-11-01",
      MODEL_CAPACITY: "500",
    });
  });

  it("stops if the deployed model cannot be read and none is named", async () => {
    collections.deployments = undefined;
    await expect(runPreflightHook({ APP_NAME: "func-1" })).rejects.toThrow(/MODEL_NAME/);
    expect(await runPreflightHook({ APP_NAME: "func-1", MODEL_NAME: OLD_MODEL })).toEqual({});
  });
});

describe("the upload", () => {
  const DENIED = "InaccessibleStorageException: Failed to access storage account for deployment: 403";
  afterEach(() => vi.useRealTimers());

  async function runUpload(errorText, failureDurationMs) {
    vi.useFakeTimers();
    const failsUntil = Date.now() + failureDurationMs;
    const runAzd = vi.fn(async () => ({ exitCode: Number(Date.now() < failsUntil), stdout: errorText, stderr: "" }));
    const upload = uploadApp(runAzd, () => {}).catch((error) => error);
    await vi.advanceTimersByTimeAsync(HOUR);
    return { error: await upload, attemptCount: runAzd.mock.calls.length };
  }

  it("succeeds when the role applies after 25 minutes", async () => {
    expect((await runUpload(DENIED, 25 * MINUTE)).error).toBeUndefined();
  });

  it("names the role if it never applies", async () => {
    expect((await runUpload(DENIED, 2 * HOUR)).error.message).toContain("Storage Blob Data Owner");
  });

  it.each(["npm run build failed", "403 AuthorizationFailed"])("is not repeated after %s", async (errorText) => {
    expect(await runUpload(errorText, HOUR)).toEqual({ error: expect.any(Error), attemptCount: 1 });
  });
});

it("assumes the template's defaults", () => {
  const template = readFileSync("infra/main.bicep", "utf8");
  for (const [name, value] of Object.entries(TEMPLATE_DEFAULTS)) {
    expect(template).toMatch(new RegExp(`^param ${name} \\w+ = '?${RegExp.escape(value)}'?$`, "m"));
  }
});

it("has azd up check, provision and upload, in that order", () => {
  const { workflows, hooks } = parse(readFileSync("azure.yaml", "utf8"));
  expect(workflows.up.steps).toEqual([{ azd: "provision" }]);
  for (const platform of ["posix", "windows"]) {
    expect(hooks.preprovision[platform].run).toBe("npm run azure preflight");
    expect(hooks.postup[platform].run).toBe("npm run azure upload && npm run package");
  }
});
