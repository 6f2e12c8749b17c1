// The ids of the mock tenant's apps and users, and Microsoft's well-known ids.
import { computeDigest } from "../../shared/lib/text.ts";

export const TENANT_ID = "7e4a0000-0000-4000-8000-000000000001";
export const APP_ID = "b0700000-0000-4000-8000-000000000001";
export const CLIENT_SECRET = "mock-client-secret";
export const BOT = { id: `28:${APP_ID}`, name: "Assistant" };
export const SSO_AUDIENCE = `api://botid-${APP_ID}`;

/** An Agent 365 identity whose blueprint is the bot's app. */
export const AGENT = {
  appId: "a9e70000-0000-4000-8000-000000000001",
  userId: "a9e70000-0000-4000-8000-000000000002",
};

export const CONNECTOR_AUDIENCE = "https://api.botframework.com";
export const AGENT365_AUDIENCE = "ea9ffc3e-8a23-4a7d-836d-234d7c7565c1";
export const AGENT_MESSAGING_APP_ID = "5a807f24-c9de-44ee-a3a7-329e88a00ffc";
export const COGNITIVE_AUDIENCE = "https://cognitiveservices.azure.com";

export interface TestUser {
  id: string;
  name: string;
  aadObjectId: string;
}

/** Returns the Entra object id from which `createTestUser` derived the Teams user id `userId`. */
export const getObjectId = (userId: string): string => userId.replace(/^29:/, "");

/** The ids are derived from `name`, so equal names yield the same user. */
export function createTestUser(name: string): TestUser {
  const aadObjectId = computeDigest(name).replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
  return { id: `29:${aadObjectId}`, name, aadObjectId };
}
