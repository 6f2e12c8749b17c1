// Creates the fixtures that all test files share. Workers find them through environment variables.
import { generateKeyPair } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { promisify } from "node:util";
import type { Azurite } from "../../local/azurite.ts";
import { startMultiAccountAzurite } from "./storage-account.ts";

async function generatePrivateKey(): Promise<string> {
  const { privateKey } = await promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
  return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
}

export async function setup(): Promise<() => Promise<void>> {
  // One key each for the Entra mock and the channel mock.
  process.env.MOCK_SIGNING_KEYS = JSON.stringify(await Promise.all([generatePrivateKey(), generatePrivateKey()]));

  // Responds with Azurite's connection string. Azurite starts on the first request, since many runs do not need it.
  let azurite: Promise<Azurite> | undefined;
  const server = createServer((_, response) => {
    azurite ??= startMultiAccountAzurite();
    azurite.then(
      ({ connectionString }) => response.end(connectionString),
      (error) => response.writeHead(500).end(String(error)),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  process.env.SHARED_AZURITE_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return async () => {
    server.close().closeAllConnections();
    await (await azurite)?.close();
  };
}
