// Validates the storage settings at startup, before any SDK is loaded.
import type { TokenCredential } from "@azure/core-auth";
import type { Credentials } from "../domain/credentials.ts";
import { AppError } from "../lib/errors.ts";
import type { Settings } from "../settings.ts";

export type Service = "table" | "queue" | "blob";

export type StorageSettings = Pick<Settings, "AzureWebJobsStorage" | `AzureWebJobsStorage__${Service}ServiceUri`>;

export type Account =
  { connectionString: string } | { getEndpoint(service: Service): string; credential: TokenCredential };

const STORAGE_SCOPE = "https://storage.azure.com/.default";

function throwMissingField(field: string): never {
  throw new AppError("settings", `AzureWebJobsStorage has no usable ${field}. Copy the whole connection string.`);
}

/**
 * Returns the form of `connectionString` that all three SDKs accept. Unlike the Functions host, they require
 * `DefaultEndpointsProtocol` and an endpoint or its suffix, and two of them match field names case-sensitively.
 */
export function normalizeConnectionString(connectionString: string): string {
  if (/UseDevelopmentStorage=true/i.test(connectionString)) return "UseDevelopmentStorage=true";
  const getField = (name: string): string | undefined =>
    new RegExp(`(?:^|;)\\s*${name}\\s*=([^;]*)`, "i").exec(connectionString)?.[1]?.trim();
  const accountName = getField("AccountName");
  const accountKey = getField("AccountKey");
  const signature = getField("SharedAccessSignature")?.replace(/^\?/, "");
  if (!signature && !(accountName && accountKey)) throwMissingField(accountName ? "AccountKey" : "AccountName");
  const suffix = getField("EndpointSuffix") ?? "core.windows.net";
  const endpoints = ["Table", "Queue", "Blob"].map((prefix) => {
    const service = prefix.toLowerCase();
    const url = getField(`${prefix}Endpoint`) ?? (accountName ? `https://${accountName}.${service}.${suffix}` : "");
    return `${prefix}Endpoint=${URL.canParse(url) ? url : throwMissingField(`${service} endpoint`)}`;
  });
  const authorization = signature
    ? `SharedAccessSignature=${signature}`
    : `DefaultEndpointsProtocol=https;AccountName=${accountName};AccountKey=${accountKey}`;
  return [authorization, ...endpoints].join(";");
}

export function createAccount(settings: StorageSettings, credentials: Pick<Credentials, "getAppToken">): Account {
  const { AzureWebJobsStorage: connectionString } = settings;
  if (connectionString) return { connectionString: normalizeConnectionString(connectionString) };
  const insecureName = (["table", "queue", "blob"] as const)
    .map((service) => `AzureWebJobsStorage__${service}ServiceUri` as const)
    .find((name) => settings[name]?.startsWith("http:"));
  if (insecureName)
    throw new AppError("settings", `${insecureName} must use https, which the SDKs require for a token.`);
  return {
    getEndpoint: (service) => settings[`AzureWebJobsStorage__${service}ServiceUri`] ?? "",
    credential: {
      // `credentials` caches the token. An `expiresOnTimestamp` of 0 keeps the SDKs from caching it again.
      getToken: async () => ({ token: await credentials.getAppToken(STORAGE_SCOPE), expiresOnTimestamp: 0 }),
    },
  };
}
