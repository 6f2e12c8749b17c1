import schema from "@microsoft/app-manifest/build/json-schemas/teams/v1.30/MicrosoftTeams.schema.json" with {
  type: "json",
};
import Ajv from "ajv-draft-04";
import addFormats from "ajv-formats";
import type { Assistant } from "../../shared/agent/local-tool.ts";
import { wording } from "../../shared/wording.ts";

export interface ManifestOptions {
  botId: string;
  signInAppId: string | undefined;
  version: string;
  developer: string;
  website: string;
  privacy: string;
  terms: string;
}

const MANIFEST_VERSION = "1.30";
const SUMMARY = "Answers questions with your company's tools, and shows its sources.";

export function createManifest(options: ManifestOptions, { name, starterPrompts }: Assistant): object {
  const { botId, signInAppId } = options;
  // Teams sends a title verbatim, except from the slash menu, which adds its own slash.
  const createCommands = (prefix: string): object[] =>
    Object.entries(wording.commands).map(([name, description]) => ({ title: prefix + name, description }));
  const prompts = starterPrompts.map((prompt) => ({ title: prompt, description: prompt, type: "prompt", prompt }));
  return {
    $schema: `https://developer.microsoft.com/json-schemas/teams/v${MANIFEST_VERSION}/MicrosoftTeams.schema.json`,
    manifestVersion: MANIFEST_VERSION,
    version: options.version,
    id: botId,
    developer: {
      name: options.developer,
      websiteUrl: options.website,
      privacyUrl: options.privacy,
      termsOfUseUrl: options.terms,
    },
    name: { short: name },
    description: { short: SUMMARY, full: `${SUMMARY} It reads files and images, and asks before it changes anything.` },
    icons: { color: "color.png", outline: "outline.png" },
    accentColor: "#2452A8",
    // Teams requires this field of an app with the `team` scope, although the schema does not.
    supportsChannelFeatures: "tier1",
    bots: [
      {
        botId,
        scopes: ["personal", "groupChat", "team", "copilot"],
        supportsFiles: true,
        supportsTargetedMessages: true,
        commandLists: [
          { scopes: ["personal", "copilot"], commands: [...prompts, ...createCommands("/")] },
          { scopes: ["groupChat", "team"], triggers: ["mention"], commands: createCommands("/") },
          { scopes: ["groupChat", "team"], triggers: ["slash"], commands: createCommands("") },
        ],
      },
    ],
    copilotAgents: { customEngineAgents: [{ type: "bot", id: botId }] },
    ...(signInAppId && { webApplicationInfo: { id: signInAppId, resource: `api://botid-${botId}` } }),
    validDomains: ["token.botframework.com"],
  };
}

/** The input that supplies each part of the manifest, by JSON pointer prefix. */
const FIELD_ORIGINS: [path: string, origin: string][] = [
  ["/name", "The name in shared/assistant.ts"],
  ["/bots/0/commandLists/0/commands/", "A starter prompt in shared/assistant.ts"],
  ["/bots/0/commandLists", "The starter prompts in shared/assistant.ts, with the commands,"],
  ["/developer/name", "--developer"],
  ["/developer/website", "--website"],
  ["/developer/privacy", "--privacy"],
  ["/developer/terms", "--terms"],
];

/** Returns a message for each violation of Microsoft's schema, which names the input to change. */
export function validateManifest(manifest: object): string[] {
  // Some of the schema's patterns are not valid in Unicode mode.
  const ajv = new Ajv.default({ allErrors: true, strict: false, unicodeRegExp: false });
  addFormats.default(ajv);
  ajv.validate(schema, manifest);
  return (ajv.errors ?? []).map(({ instancePath, message }) => {
    const origin =
      FIELD_ORIGINS.find(([path]) => instancePath.startsWith(path))?.[1] ?? `The manifest's ${instancePath}`;
    return `${origin} ${message?.replace("NOT", "not")}`;
  });
}
