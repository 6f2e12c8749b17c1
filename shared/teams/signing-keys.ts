// jose's remote key set does not expose the matching key, whose `endorsements` must be checked.
import * as z from "zod";
import { createCache } from "../lib/cache.ts";
import { AppError } from "../lib/errors.ts";
import { sendRequest } from "../lib/http.ts";
import { log } from "../lib/log.ts";
import { HOUR, SECOND } from "../lib/time.ts";

/** Older keys are refreshed in the background. */
const REFRESH_AGE_MS = 12 * HOUR;
/** Older keys are refreshed before use. */
const MAX_AGE_MS = 24 * HOUR;
const REFRESH_COOLDOWN_MS = 30 * SECOND;
const REQUEST_TIMEOUT_MS = 5 * SECOND;

const signingKeySchema = z.object({
  kty: z.literal("RSA"),
  kid: z.string(),
  n: z.string(),
  e: z.string(),
  endorsements: z.array(z.string()).optional(),
});
const keySetSchema = z.object({ keys: z.array(signingKeySchema.optional().catch(undefined)) });
const metadataSchema = z.object({ jwks_uri: z.string() });

export type SigningKey = z.infer<typeof signingKeySchema>;

/** Resolves to undefined if the issuer has no key `kid`. Rejects if the keys have never been fetched successfully. */
export type SigningKeyResolver = (kid: string) => Promise<SigningKey | undefined>;

interface KeySet {
  keys: SigningKey[];
  fetchedAt: number;
  /** When the latest fetch ended, successfully or not. */
  attemptedAt: number;
}

async function fetchDocument<Document>(url: string, schema: z.ZodType<Document>): Promise<Document> {
  const response = await sendRequest(url, { timeoutMs: REQUEST_TIMEOUT_MS });
  const document = schema.safeParse(response.json()).data;
  if (response.ok && document) return document;
  throw new AppError("signing-keys", `${url} responded with status ${response.status} and no valid document`);
}

async function fetchKeys(url: string): Promise<SigningKey[]> {
  const { keys } = await fetchDocument(url, keySetSchema);
  return keys.filter((key) => key !== undefined);
}

/** Every cloud serves its keys next to the metadata, so that URL is fetched concurrently and used if `jwks_uri` matches. */
async function fetchKeysByMetadata(metadataUrl: string): Promise<SigningKey[]> {
  const defaultUrl = new URL("keys", metadataUrl).href;
  const prefetchedKeys = fetchKeys(defaultUrl);
  prefetchedKeys.catch(() => {});
  const { jwks_uri: url } = await fetchDocument(metadataUrl, metadataSchema);
  return url === defaultUrl ? prefetchedKeys : fetchKeys(url);
}

function createCachedResolver(url: string, loadKeys: (url: string) => Promise<SigningKey[]>): SigningKeyResolver {
  const cache = createCache<string, KeySet>({
    max: 1,
    async fetchMethod(_url, previous) {
      try {
        return { keys: await loadKeys(url), fetchedAt: Date.now(), attemptedAt: Date.now() };
      } catch (error) {
        if (!previous) throw error;
        log.warn("teams.keys_not_refreshed", { error });
        return { ...previous, attemptedAt: Date.now() };
      }
    },
  });

  return async (kid) => {
    const findKey = (keySet?: KeySet): SigningKey | undefined => keySet?.keys.find((key) => key.kid === kid);
    const cached = cache.peek(url);
    if (!cached) return findKey(await cache.fetch(url));
    const key = findKey(cached);
    const ageMs = Date.now() - cached.fetchedAt;
    if ((key && ageMs <= REFRESH_AGE_MS) || Date.now() - cached.attemptedAt <= REFRESH_COOLDOWN_MS) return key;
    const refresh = cache.fetch(url, { forceRefresh: true });
    return key && ageMs <= MAX_AGE_MS ? key : findKey(await refresh);
  };
}

export const createSigningKeyResolver = (keysUrl: string): SigningKeyResolver =>
  createCachedResolver(keysUrl, fetchKeys);

export const discoverSigningKeys = (metadataUrl: string): SigningKeyResolver =>
  createCachedResolver(metadataUrl, fetchKeysByMetadata);
