import { readFileSync } from "node:fs";
import { posix } from "node:path";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { readSettings, SettingsError, settingSchemas } from "../shared/settings.ts";

const GUID = "0a1b2c3d-1111-4222-8333-444455556666";
const REQUIRED_SETTINGS = {
  AzureWebJobsStorage: "UseDevelopmentStorage=true",
  BOT_APP_ID: GUID,
  BOT_TENANT_ID: GUID,
  AZURE_OPENAI_ENDPOINT: "https://model.example",
  AZURE_OPENAI_DEPLOYMENT: "chat",
};
const SETTING_NAMES = Object.keys(settingSchemas);

function getErrorMessage(environment) {
  try {
    readSettings(environment);
  } catch (error) {
    expect(error).toBeInstanceOf(SettingsError);
    return error.message;
  }
  return "";
}

const listInvalidNames = (environment) =>
  [...getErrorMessage(environment).matchAll(/^- (\w+)/gm)].map(([, name]) => name).sort();

const RELATIVE_IMPORT = /\b(?:from |import\(?\s*)"(\.[^"]+\.ts)"/g;
const VARIABLE_READ = /(?:\bgetSetting\(\s*["`]|process\.env(?:\.|\["))([A-Z]\w+)\b(?!("\])? (\?\?)?= )/g;

/**
 * Lists the environment variables that the library reads: those in the import graph of shared/app.ts. An adopter's
 * assistant and tools are passed to `createApp`, so they are outside that graph, in whichever directory they are.
 */
function listLibraryVariables(readSource = (path) => readFileSync(path, "utf8")) {
  const paths = new Set(["shared/app.ts"]);
  const names = new Set();
  for (const path of paths) {
    // Adopters edit the wording too.
    if (path === "shared/wording.ts") continue;
    const source = readSource(path);
    for (const [, target] of source.matchAll(RELATIVE_IMPORT)) paths.add(posix.join(posix.dirname(path), target));
    for (const [, name] of source.matchAll(VARIABLE_READ)) names.add(name);
  }
  return [...names];
}

it("finds the library's variables through static and dynamic imports, and none of an adopter's", () => {
  const sources = {
    "shared/app.ts": 'import { a } from "./mcp/a.ts"; import "./wording.ts"; getSetting("FIRST");',
    "shared/mcp/a.ts": 'await import("../tools/b.ts"); process.env.SECOND; process.env.WRITTEN = "1";',
    "shared/tools/b.ts": 'import "../app.ts"; process.env["THIRD"];',
    "shared/wording.ts": "process.env.HELPDESK_URL",
    "shared/assistant.ts": 'import "./tools/crm.ts"; process.env.COMPANY_NAME;',
    "shared/tools/crm.ts": "process.env.CRM_API_KEY",
  };
  expect(listLibraryVariables((path) => sources[path])).toEqual(["FIRST", "SECOND", "THIRD"]);
});

describe("docs/settings.md", () => {
  const page = readFileSync("docs/settings.md", "utf8");
  const [schemaSections] = page.split("## Tokens for development");
  const rows = [...schemaSections.matchAll(/^\| `(\w+)` \|([^|]*)\|/gm)].map(([, name, defaultCell]) => ({
    name,
    cell: defaultCell.trim(),
  }));

  it("has one row for each setting, and no other", () => {
    expect(rows.map(({ name }) => name).sort()).toEqual(SETTING_NAMES.toSorted());
  });

  it("names every other variable that the library reads", () => {
    const names = listLibraryVariables();
    expect(names).toContain("IDENTITY_ENDPOINT");
    expect(names.filter((name) => !new RegExp(`\`${name}[\`<]`).test(page))).toEqual([]);
  });

  it.each(rows)("documents the default of $name", ({ name, cell: defaultCell }) => {
    const resultWhenUnset = settingSchemas[name].safeParse(undefined);
    expect(defaultCell === "required").toBe(!resultWhenUnset.success);
    const documentedDefault = defaultCell.match(/^`(.*)`$/)?.[1];
    expect(documentedDefault && settingSchemas[name].parse(documentedDefault)).toEqual(resultWhenUnset.data);
  });
});

describe("local.settings.sample.json", () => {
  const { Values } = JSON.parse(readFileSync("local.settings.sample.json", "utf8"));

  // Other names are an adopter's. A misspelled name fails here, because the correct one is then missing.
  it("names every setting that applies locally", () => {
    const localNames = SETTING_NAMES.filter((name) => !name.startsWith("AzureWebJobsStorage__"));
    expect(localNames.filter((name) => !(name in Values))).toEqual([]);
  });

  it("is valid with the required settings added", () => {
    expect(getErrorMessage({ ...Values, ...REQUIRED_SETTINGS })).toBe("");
  });
});

describe("invalid settings", () => {
  it("are all named in one message, each with its fix", () => {
    expect(listInvalidNames({})).toEqual(Object.keys(REQUIRED_SETTINGS).sort());
    expect(getErrorMessage({})).toContain("BOT_APP_ID is missing. Set it to the bot's Microsoft App ID, a GUID.");
  });

  it.each([
    ["BOT_APP_ID", "28:0a1b2c3d"],
    ["AZURE_OPENAI_ENDPOINT", "my-resource.openai.azure.com"],
    ["AZURE_OPENAI_ENDPOINT", "http://model.example"],
    ["AZURE_OPENAI_ENDPOINT", "http://127.0.0.1.model.example"],
    ["AzureWebJobsStorage", "https://account.example"],
    ["BOT_TRUSTED_SERVICE_URLS", "https://a.example, b.example"],
    ["BOT_TRUSTED_FILE_HOSTS", "https://files.example"],
    ["MCP_SERVERS", "[{“name”:“a”,“url”:“https://a.example”}]"],
    ["MCP_SERVERS", '{"name":"a","url":"https://a.example"}'],
    ["MCP_SERVERS", '[{"name":"a","url":"https://a.example"},{"name":"a","url":"https://b.example"}]'],
    ["MCP_SERVERS", '[{"name":"a","url":"https://a.example","auth":{"type":"basic"}}]'],
    ["TOOL_POLICY", '{"a/*":"allow"}'],
    ["DAILY_TOKEN_BUDGET", "5,000,000"],
    ["DAILY_TOKEN_BUDGET", "1e6"],
    ["TURN_MAX_STEPS", "-1"],
    ["RETENTION_DAYS", "0"],
    ["CONTENT_SAFETY_FAIL_OPEN", "maybe"],
    ["FOLLOW_UPS", "cards"],
  ])("include %s=%s", (name, value) => {
    expect(listInvalidNames({ ...REQUIRED_SETTINGS, [name]: value })).toEqual([name]);
  });

  it("include a missing setting that another one requires", () => {
    const auth = { type: "header", name: "x-api-key", setting: "WIKI_KEY" };
    const MCP_SERVERS = JSON.stringify([{ name: "wiki", url: "https://wiki.example", auth }]);
    expect(
      listInvalidNames({ ...REQUIRED_SETTINGS, MCP_SERVERS, AZURE_OPENAI_FALLBACK_ENDPOINT: "https://other.example" }),
    ).toEqual(["AZURE_OPENAI_FALLBACK_DEPLOYMENT", "WIKI_KEY"]);
  });

  it("include a Key Vault reference that Azure could not resolve, if the app reads it", () => {
    const reference = "@Microsoft.KeyVault(VaultName=ours;SecretName=key)";
    const auth = { type: "header", name: "x-api-key", setting: "WIKI_KEY" };
    const environment = {
      ...REQUIRED_SETTINGS,
      MCP_SERVERS: JSON.stringify([{ name: "wiki", url: "https://wiki.example", auth }]),
      ...{ WIKI_KEY: reference, AZURE_OPENAI_API_KEY: reference, AzureWebJobsStorage: reference, UNUSED: reference },
    };
    expect(listInvalidNames(environment)).toEqual(["AZURE_OPENAI_API_KEY", "AzureWebJobsStorage", "WIKI_KEY"]);
    expect(getErrorMessage(environment).match(/Key Vault Secrets User/g)).toHaveLength(3);
  });

  it("are never quoted, since a secret may have been pasted into any of them", async () => {
    const secret = "s3cr3t~Value";
    const valueWithSecret = fc.tuple(fc.string(), fc.string()).map(([prefix, suffix]) => prefix + secret + suffix);
    const serversWithSecret = valueWithSecret.map((url) =>
      JSON.stringify([{ name: "a", url, headers: { authorization: url } }]),
    );
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(...SETTING_NAMES),
        fc.oneof(valueWithSecret, serversWithSecret),
        async (name, value) => {
          expect(getErrorMessage({ ...REQUIRED_SETTINGS, [name]: value })).not.toContain(secret);
        },
      ),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe("normalization of pasted values", () => {
  it.each([
    ["BOT_APP_ID", ` ${GUID.toUpperCase()}\r\n`, GUID],
    ["BOT_TENANT_ID", `"${GUID}"`, GUID],
    ["AZURE_OPENAI_ENDPOINT", "'https://model.example/'", "https://model.example"],
    ["AZURE_OPENAI_ENDPOINT", "http://localhost:11434", "http://localhost:11434"],
    ["AZURE_OPENAI_API_KEY", "  ", undefined],
    ["BOT_CLIENT_SECRET", "a\"b'c~.d", "a\"b'c~.d"],
    [
      "BOT_TRUSTED_SERVICE_URLS",
      "https://a.example/amer/; https://b.example,",
      ["https://a.example", "https://b.example"],
    ],
    ["MCP_SERVERS", "'[]'", []],
    ["MODEL_API", "Chat", "chat"],
    ["MCP_HTTP_LOGGING", "True", true],
    ["CONTENT_SAFETY_FAIL_OPEN", "0", false],
    ["DAILY_TOKEN_BUDGET", "0", 0],
    ["TURN_MAX_STEPS", "", 12],
  ])("%s=%j", (name, value, expected) => {
    expect(readSettings({ ...REQUIRED_SETTINGS, [name]: value })[name]).toEqual(expected);
  });
});
