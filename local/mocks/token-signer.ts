// Signs and verifies the RS256 tokens that the mocks issue.
import { createPrivateKey, createPublicKey, generateKeyPair, type KeyObject, randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { type JWK, type JWTPayload, jwtVerify, SignJWT } from "jose";
import { createCache } from "../../shared/lib/cache.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { MockHttpError } from "./service.ts";

export type Claims = JWTPayload;
export const TOKEN_LIFETIME_SECONDS = 3600;
const TOKEN_REUSE_SECONDS = 300;

interface KeyPair {
  privateKey: KeyObject;
  publicKey: KeyObject;
}

/**
 * An RSA key takes about 100 ms to generate, so a test run may supply keys to all of its processes in
 * `MOCK_SIGNING_KEYS`, a JSON array of PEM private keys. No two signers in a process use the same key.
 */
const unusedKeys: string[] = JSON.parse(process.env.MOCK_SIGNING_KEYS ?? "[]");

async function acquireKeyPair(): Promise<KeyPair> {
  const pem = unusedKeys.pop();
  if (pem) return { privateKey: createPrivateKey(pem), publicKey: createPublicKey(pem) };
  return promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
}

export class TokenSigner {
  readonly kid: string = randomUUID();
  #keyPair: Promise<KeyPair> | undefined;
  readonly #issuedTokens = createCache<string, { issuedAt: number; token: Promise<string> }>({ max: 5000 });
  readonly #verifiedClaims = createCache<string, Claims>({ max: 5000, ttl: MINUTE });

  async getPublicKey(): Promise<JWK> {
    const { publicKey } = await this.#getKeyPair();
    return { ...publicKey.export({ format: "jwk" }), kid: this.kid, use: "sig" };
  }

  /** `nbf` and `exp` default to now and an hour from now. Equal arguments yield the same token for five minutes. */
  signToken(claims: Claims, kid: string = this.kid): Promise<string> {
    const cacheKey = JSON.stringify([claims, kid]);
    const nowSeconds = Math.floor(Date.now() / SECOND);
    const issued = this.#issuedTokens.get(cacheKey);
    // A test can set the date back, so a cached token may not be valid yet.
    if (issued && issued.issuedAt <= nowSeconds && nowSeconds < issued.issuedAt + TOKEN_REUSE_SECONDS)
      return issued.token;
    const token = this.#getKeyPair().then(({ privateKey }) =>
      new SignJWT({ nbf: nowSeconds, exp: nowSeconds + TOKEN_LIFETIME_SECONDS, ...claims })
        .setProtectedHeader({ alg: "RS256", typ: "JWT", kid })
        .sign(privateKey),
    );
    this.#issuedTokens.set(cacheKey, { issuedAt: nowSeconds, token });
    return token;
  }

  /** Returns the claims if this signer signed `token`, it has not expired, and its `aud` is one of `audiences`. */
  async verifyToken(token: string | null | undefined, ...audiences: string[]): Promise<Claims | undefined> {
    if (!token) return undefined;
    if (!this.#verifiedClaims.has(token)) {
      const verified = await jwtVerify(token, (await this.#getKeyPair()).publicKey).catch(() => undefined);
      this.#verifiedClaims.set(token, verified?.payload);
    }
    const claims = this.#verifiedClaims.get(token);
    return audiences.includes(String(claims?.aud)) ? claims : undefined;
  }

  /** Like `verifyToken`, but throws a 401 `MockHttpError` for an invalid token. */
  async requireToken(token: string | undefined, ...audiences: string[]): Promise<Claims> {
    const claims = await this.verifyToken(token, ...audiences);
    if (claims) return claims;
    const headers = { "www-authenticate": 'Bearer error="invalid_token"' };
    throw new MockHttpError(401, "Unauthorized", `A valid token for ${audiences[0]} is required`, { headers });
  }

  #getKeyPair(): Promise<KeyPair> {
    this.#keyPair ??= acquireKeyPair();
    return this.#keyPair;
  }
}
