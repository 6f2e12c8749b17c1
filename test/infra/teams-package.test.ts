import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { runPackage } from "../../local/teams-package/index.ts";
import { createManifest, validateManifest } from "../../local/teams-package/manifest.ts";
import { wording } from "../../shared/wording.ts";
import { assistant } from "../support/fixture-assistant.ts";

const BOT_ID = "0a1b2c3d-1111-4222-8333-444455556666";
const SIGN_IN_APP_ID = "9f8e7d6c-1111-4222-8333-444455556666";
const DEPLOYMENT_OUTPUTS = { BOT_APP_ID: BOT_ID, APP_URL: "https://app.example" };

let directory = "";
beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), "teams-package-"));
});
afterEach(() => {
  rmSync(directory, { recursive: true });
  vi.restoreAllMocks();
});

async function createPackage(args, environment = DEPLOYMENT_OUTPUTS) {
  const lines = [];
  for (const level of ["log", "error"]) vi.spyOn(console, level).mockImplementation((line) => lines.push(line));
  const outputFile = join(directory, "new directory", "app.zip");
  const exitCode = await runPackage(["--out", outputFile, ...args], environment, assistant, "infra/teams");
  const files = existsSync(outputFile) ? unzipSync(readFileSync(outputFile)) : undefined;
  const manifest = files && JSON.parse(Buffer.from(files["manifest.json"]).toString());
  return { exitCode, output: lines.join("\n"), files, manifest };
}

describe("the Teams package", () => {
  it("needs only the deployment's outputs", async () => {
    const { exitCode, manifest, files } = await createPackage([]);
    expect(exitCode).toBe(0);
    expect(Object.keys(files).sort()).toEqual(["color.png", "manifest.json", "outline.png"]);
    expect(validateManifest(manifest)).toEqual([]);
    expect(manifest).toMatchObject({
      name: { short: assistant.name },
      supportsChannelFeatures: "tier1",
      bots: [{ botId: BOT_ID, supportsFiles: true, supportsTargetedMessages: true }],
      copilotAgents: { customEngineAgents: [{ type: "bot", id: BOT_ID }] },
      validDomains: ["token.botframework.com"],
    });
    expect(manifest.webApplicationInfo).toBeUndefined();
  });

  it("has icons of the sizes that Teams requires", async () => {
    const { files, manifest } = await createPackage([]);
    const getSize = (name) => [16, 20].map((offset) => Buffer.from(files[name]).readUInt32BE(offset));
    expect([getSize(manifest.icons.color), getSize(manifest.icons.outline)]).toEqual([
      [192, 192],
      [32, 32],
    ]);
  });

  it("offers the commands in every scope, and the starter prompts in personal chat", async () => {
    const [{ scopes, commandLists }] = (await createPackage([])).manifest.bots;
    const getTitles = (scope) =>
      commandLists.find((list) => list.scopes.includes(scope)).commands.map(({ title }) => title);
    for (const scope of scopes)
      expect(getTitles(scope)).toEqual(expect.arrayContaining(Object.keys(wording.commands).map((name) => `/${name}`)));
    expect(getTitles("personal")).toEqual(expect.arrayContaining([...assistant.starterPrompts]));
  });

  it("sets up single sign-on with the resource that the template's connections exchange", async () => {
    const { manifest } = await createPackage([], {
      ...DEPLOYMENT_OUTPUTS,
      SIGN_IN_APP_ID: ` "${SIGN_IN_APP_ID.toUpperCase()}" `,
    });
    expect(manifest.webApplicationInfo).toEqual({ id: SIGN_IN_APP_ID, resource: `api://botid-${BOT_ID}` });
    expect(readFileSync("infra/modules/bot.bicep", "utf8")).toMatch(
      /TokenExchangeUrl', value: 'api:\/\/botid-\$\{appId\}'/,
    );
  });

  it("prefers options to settings, and keeps their text as it is", async () => {
    const args = ["--developer", 'Müller & "Söhne"', "--website", "https://help.example", "--app-version", "2.10.0"];
    const { manifest } = await createPackage(args, {
      ...DEPLOYMENT_OUTPUTS,
      TEAMS_DEVELOPER: "Other",
      TEAMS_TERMS: "https://t.example",
    });
    expect(manifest.version).toBe("2.10.0");
    expect(manifest.developer).toEqual({
      name: 'Müller & "Söhne"',
      websiteUrl: "https://help.example",
      privacyUrl: "https://help.example",
      termsOfUseUrl: "https://t.example",
    });
  });
});

describe("a package that Teams would refuse", () => {
  it.each([
    [[], {}, /BOT_APP_ID\) is missing.*\n- --website .* is missing/],
    [[], { ...DEPLOYMENT_OUTPUTS, BOT_APP_ID: "a-s3cret" }, /--bot-id \(or BOT_APP_ID\) must be/],
    [["--sign-in-app-id", "a-s3cret"], DEPLOYMENT_OUTPUTS, /--sign-in-app-id .* GUID/],
    [["--privacy", "http://plain.example"], DEPLOYMENT_OUTPUTS, /--privacy .* https/],
    [["--app-version", "1.0"], DEPLOYMENT_OUTPUTS, /--app-version .* 1\.0\.1/],
    [["--developer", "x".repeat(33)], DEPLOYMENT_OUTPUTS, /--developer must not have more than 32 characters/],
    [["--out", "."], DEPLOYMENT_OUTPUTS, /--out must name a file/],
  ])("is not written: %j", async (args, environment, cause) => {
    const { exitCode, output, files } = await createPackage(args, environment);
    expect({ exitCode, files }).toEqual({ exitCode: 1, files: undefined });
    expect(output).toMatch(cause);
    expect(output).not.toContain("s3cret");
  });

  it.each([
    [{ name: "n".repeat(31) }, "The name in shared/assistant.ts must not have more than 30 characters"],
    [{ starterPrompts: ["p".repeat(129)] }, "A starter prompt in shared/assistant.ts must not have more than 128"],
    [{ starterPrompts: [..."abcdefgh"] }, "with the commands, must not have more than 12 items"],
  ])("names the invalid field of the assistant", (change, problem) => {
    const url = "https://app.example";
    const options = { botId: BOT_ID, version: "1.0.0", developer: "IT", website: url, privacy: url, terms: url };
    expect(validateManifest(createManifest(options, { ...assistant, ...change }))).toEqual([
      expect.stringContaining(problem),
    ]);
  });
});
