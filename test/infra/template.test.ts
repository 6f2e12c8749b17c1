// Reads the template as text, so that it runs without Bicep. .ci/bicep checks that the text is valid.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it, vi } from "vitest";
import { parse } from "yaml";
import { LIMITS } from "../../shared/domain/limits.ts";
import { createApp, registerFunctions } from "../../shared/index.ts";
import { readSettings, settingSchemas } from "../../shared/settings.ts";
import { CONTAINERS, QUEUES, TABLES } from "../../shared/storage/names.ts";
import { assistant } from "../support/fixture-assistant.ts";

const registered = vi.hoisted(() => ({ http: {}, storageQueue: {}, timer: {} }));

vi.mock("@azure/functions", () => {
  const recorders = Object.entries(registered).map(([trigger, functions]) => [
    trigger,
    (name, options) => Object.assign(functions, { [name]: options }),
  ]);
  return { app: { ...Object.fromEntries(recorders), hook: new Proxy({}, { get: () => vi.fn() }) } };
});

const readText = (file) => readFileSync(file, "utf8");
const findAll = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const readAllFiles = (directory, extension) =>
  readdirSync(directory, { recursive: true })
    .filter((name) => name.endsWith(extension))
    .map((name) => readText(join(directory, name)))
    .join("\n");

const mainTemplate = readText("infra/main.bicep");
const template = readAllFiles("infra", ".bicep");
const hostConfig = JSON.parse(readText("host.json"));

const settingsBlock = mainTemplate.match(/^var settings = \{\n(.*?)^\}/ms)[1];
const expressions = Object.fromEntries([...settingsBlock.matchAll(/^ {2}(\w+): (.+)$/gm)].map((line) => line.slice(1)));

/** Evaluates `expression` with every feature enabled, using example values for runtime outputs. */
function getExampleValue(expression) {
  if (/^(appId|.*\.(clientId|tenantId))$/.test(expression)) return "0a1b2c3d-1111-4222-8333-444455556666";
  if (expression.startsWith("storage.outputs.endpoints.")) return "https://storage.example";
  return expression.match(/'(.*?)'/)?.[1].replace(/\$\{.*?\}/g, "example") ?? "example";
}

const exampleSettings = Object.fromEntries(
  Object.entries(expressions).map(([name, expression]) => [name, getExampleValue(expression)]),
);

describe("the template's settings", () => {
  it("are enough to start the app, and valid", () => {
    expect(readSettings(exampleSettings)).toMatchObject({
      AZURE_OPENAI_ENDPOINT: "https://example.openai.azure.com",
      CONTENT_SAFETY_ENDPOINT: "https://example.cognitiveservices.azure.com",
    });
  });

  // A misspelled name is missing from these lists. An adopter may add further names.
  it("use the names that the app and the Functions host read", () => {
    const groups = Object.groupBy(Object.keys(expressions), (name) => (name in settingSchemas ? "app" : "other"));
    expect(groups.app).toEqual(
      expect.arrayContaining([
        ...["blob", "queue", "table"].map((service) => `AzureWebJobsStorage__${service}ServiceUri`),
        ...["APP_ID", "TENANT_ID", "OAUTH_CONNECTION", "SSO_CONNECTION"].map((name) => `BOT_${name}`),
        ...["AZURE_OPENAI", "CONTENT_SAFETY", "AGENT365"].map((service) => `${service}_ENDPOINT`),
        "AZURE_CLIENT_ID",
        "AZURE_OPENAI_DEPLOYMENT",
        "APPLICATIONINSIGHTS_CONNECTION_STRING",
      ]),
    );
    expect(groups.other).toEqual(
      expect.arrayContaining([
        "AzureWebJobsStorage__credential",
        "AzureWebJobsStorage__clientId",
        "FUNCTIONS_REQUEST_BODY_SIZE_LIMIT",
        "APPLICATIONINSIGHTS_AUTHENTICATION_STRING",
      ]),
    );
  });

  it("have the host refuse a body that the app would refuse, before reading it", () => {
    expect(Number(exampleSettings.FUNCTIONS_REQUEST_BODY_SIZE_LIMIT)).toBe(LIMITS.bodyBytes);
  });

  it.each(["blob", "queue", "table"])("give the %s endpoint its own setting", (service) => {
    expect(expressions[`AzureWebJobsStorage__${service}ServiceUri`]).toBe(`storage.outputs.endpoints.${service}`);
  });

  it("name the OAuth connections that it creates, with the scope that the app expects", () => {
    const scope = settingSchemas.AGENT365_SCOPE.parse(undefined);
    expect(mainTemplate).toContain(`{ ${getExampleValue(expressions.BOT_OAUTH_CONNECTION)}: '${scope}' }`);
    expect(mainTemplate).toContain(`{ ${getExampleValue(expressions.BOT_SSO_CONNECTION)}: 'api://botid-`);
  });

  it("hold no secret, and key authentication is disabled", () => {
    expect(template).not.toMatch(/listKeys|@secure|clientSecret/);
    for (const name of Object.keys(settingSchemas).filter((name) => /_SECRET|_API_KEY/.test(name))) {
      expect(template).not.toContain(name);
    }
    for (const property of ["allowSharedKeyAccess: false", "disableLocalAuth: true", "DisableLocalAuth: true"]) {
      expect(template).toContain(property);
    }
  });
});

describe("the template and the code", () => {
  beforeAll(() => registerFunctions(createApp({ assistant, environment: exampleSettings })));

  const listCreated = (kind) =>
    new Set(findAll(template.match(new RegExp(`^var ${kind} = \\[(.*?)\\]`, "ms"))[1], /'(.+?)'/g));

  it("have the same tables, containers and queues", () => {
    const triggerQueues = Object.values(registered.storageQueue).map(({ queueName }) => queueName);
    expect(listCreated("tables")).toEqual(new Set(Object.values(TABLES)));
    expect(listCreated("containers")).toEqual(new Set(Object.values(CONTAINERS)));
    expect(listCreated("queues")).toEqual(new Set([...Object.values(QUEUES), ...triggerQueues]));
  });

  it("agree on the function that has always-ready instances", () => {
    const alwaysReadyFunctions = findAll(mainTemplate, /'function:(.+?)'/g);
    expect(alwaysReadyFunctions.map((name) => registered.storageQueue[name]?.queueName)).toEqual([QUEUES.recovery]);
  });

  it("agree on where Teams sends messages, which it does without a function key", () => {
    const routes = Object.entries(registered.http).map(([name, options]) => ({ route: name, ...options }));
    const [route] = findAll(mainTemplate, /endpoint: '.*\/api\/(\w+)'/g);
    expect(routes).toContainEqual(expect.objectContaining({ route, methods: ["POST"], authLevel: "anonymous" }));
    expect(hostConfig.extensions.http?.routePrefix ?? "api").toBe("api");
  });

  it("alert on events that the code logs and the host passes on unsampled", () => {
    const events = findAll(template, /\{ event: '(.+?)'/g);
    expect(events).toEqual(["turn.failed", "threat_report.undelivered", "teams.not_accepted", "shield.unavailable"]);
    const logged = findAll(readAllFiles("shared", ".ts"), /log\.error\(\s*"(.+?)"/g);
    expect(logged).toEqual(expect.arrayContaining(events));
    for (const event of events) expect(readText("docs/troubleshooting.md")).toContain(`\`${event}\``);
    expect(hostConfig.logging.applicationInsights.samplingSettings.isEnabled).toBe(false);
    expect(hostConfig.logging.logLevel["Host.Function.Console"]).toBe("Information");
  });
});

describe("the template's parameters", () => {
  const declared = findAll(mainTemplate, /^param (\w+)/gm).sort();
  const { parameters } = JSON.parse(readText("infra/main.parameters.json"));

  it("can each be set through azd", () => expect(Object.keys(parameters).sort()).toEqual(declared));

  it("are documented with their azd names and defaults", () => {
    const page = readText("docs/deploy.md");
    for (const [name, { value }] of Object.entries(parameters)) {
      const row = page.split("\n").find((line) => line.startsWith(`| \`${name}\``));
      const defaultValue = mainTemplate.match(new RegExp(`^param ${name} \\w+ = (?:'(.+)'|(\\d+|true|false))$`, "m"));
      expect(row, name).toContain(typeof value === "string" ? value.slice(2, -1) : name);
      if (defaultValue) expect(row, name).toContain(`\`${defaultValue[1] ?? defaultValue[2]}\``);
    }
  });

  it("give the model the capacity for the documented answers per minute, within half of the lowest quota", () => {
    const capacity = Number(mainTemplate.match(/^param modelCapacity int = (\d+)$/m)[1]);
    const output = settingSchemas.MODEL_MAX_OUTPUT_TOKENS.parse(undefined);
    const answers = Math.floor((capacity * 1000) / (4000 + output + (8000 + output) + (1000 + 2000)));
    expect(answers).toBe(16);
    expect(readText("docs/deploy.md")).toContain(
      `capacity of ${capacity} allows about ${answers} such answers a minute`,
    );
    expect(capacity).toBeLessThanOrEqual(1000 / 2);
  });

  it("share no name with its outputs, which azd stores in the same environment", () => {
    const inputs = findAll(JSON.stringify(parameters), /\$\{(\w+)\}/g);
    expect(findAll(mainTemplate, /^output (\w+)/gm).filter((name) => inputs.includes(name))).toEqual([]);
  });
});

it("has azd upload the bundle alone, to the app that the template tags", () => {
  const { services } = parse(readText("azure.yaml"));
  const [tagged] = findAll(template, /'azd-service-name': '(.+?)'/g);
  expect(services).toEqual({ [tagged]: expect.objectContaining({ dist: "dist/app", remoteBuild: false }) });
});
