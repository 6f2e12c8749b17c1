import { isJsonObject, type JsonObject, parseJson } from "../lib/json.ts";
import { computeDigest } from "../lib/text.ts";
import { getText } from "./json.ts";

/** Returns `{}` for an opaque token. The signature is not verified, so never authorize anything with the result. */
export function parseClaims(token: string): JsonObject {
  const claims = parseJson(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
  return isJsonObject(claims) ? claims : {};
}

/** Returns the same id for every JWT of one account, and a digest for an opaque token. */
export function getAccountId(token: string): string {
  const claims = parseClaims(token);
  const subject = getText(claims, "oid", "sub");
  return subject ? `${getText(claims, "tid", "iss")} ${subject}` : computeDigest(token);
}
