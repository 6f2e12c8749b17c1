import { expect, it, vi } from "vitest";
import { sendRequest } from "../../shared/lib/http.ts";
import { createStorage } from "../../shared/storage/index.ts";

// No request leaves the process: the SDKs send tokens only over https, and these endpoints do not exist.
vi.mock("../../shared/lib/http.ts", async (importOriginal) => ({ ...(await importOriginal()), sendRequest: vi.fn() }));

const SERVICES = ["table", "queue", "blob"];
const SIGNATURE = "sv=1&sig=a%2Bb%3D";

/** Makes one table, queue and blob call on an empty account, and returns the requests. */
async function captureRequests(settings, credentials = {}) {
  vi.mocked(sendRequest)
    .mockReset()
    .mockImplementation(async (_url, { method }) => ({
      status: method === "GET" ? 200 : 201,
      headers: {},
      bytes: Buffer.from(method === "GET" ? '{"value":[]}' : "<QueueMessagesList/>"),
    }));
  const storage = createStorage(settings, credentials);
  await storage.store.load("key", 1);
  await storage.queues.enqueueRecovery({ key: "key" }, 0);
  await storage.fileStore.put("key", 1, 0, Buffer.from("file"));
  return vi.mocked(sendRequest).mock.calls.map(([url, { headers }]) => ({ url, headers }));
}

const getEndpoints = (suffix) => SERVICES.map((service) => `https://acme.${service}.${suffix}/`);

it.each([
  [
    "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5==;EndpointSuffix=core.usgovcloudapi.net",
    getEndpoints("core.usgovcloudapi.net"),
  ],
  ["accountname=acme; accountkey=a2V5", getEndpoints("core.windows.net")],
  ["UseDevelopmentStorage=true", [10002, 10001, 10000].map((port) => `http://127.0.0.1:${port}/devstoreaccount1/`)],
])("signs requests to the endpoints of %s", async (AzureWebJobsStorage, endpoints) => {
  const requests = await captureRequests({ AzureWebJobsStorage });
  expect(requests.map(({ url }, index) => url.slice(0, endpoints[index].length))).toEqual(endpoints);
  for (const { headers } of requests) expect(headers.authorization).toMatch(/^SharedKey(Lite)? \w+:/);
});

it.each([
  ["AccountKey=c2VjcmV0", "AccountName"],
  ["AccountName=acme;AccountKey=", "AccountKey"],
  ["BlobEndpoint=https://acme.example.com;SharedAccessSignature=sig=c2VjcmV0", "table endpoint"],
])("names the field that is missing from %s, without quoting a secret", (AzureWebJobsStorage, field) => {
  expect(() => createStorage({ AzureWebJobsStorage }, {})).toThrow(
    `AzureWebJobsStorage has no usable ${field}. Copy the whole connection string.`,
  );
});

it("sends the identity's token to every service in the keyless form", async () => {
  const settings = Object.fromEntries(
    SERVICES.map((service) => [`AzureWebJobsStorage__${service}ServiceUri`, `https://acme.${service}.example`]),
  );
  const requests = await captureRequests(settings, { getAppToken: async (scope) => `for-${scope}` });
  expect(requests.map(({ url, headers }) => [url.split("?")[0], headers.authorization])).toEqual(
    ["table.example/conversations()", "queue.example/wake/messages", "blob.example/files/key/1/0"].map((path) => [
      `https://acme.${path}`,
      "Bearer for-https://storage.azure.com/.default",
    ]),
  );
});

it.each([
  SERVICES.map((service) => `${service}Endpoint=https://acme.${service}.example/;`).join(""),
  "AccountName=acme;",
])("sends a shared access signature to every service of %s", async (fields) => {
  const requests = await captureRequests({ AzureWebJobsStorage: `${fields}SharedAccessSignature=${SIGNATURE}` });
  expect(requests.map(({ url }) => url)).toEqual(SERVICES.map(() => expect.stringContaining(SIGNATURE)));
});

it("rejects an http endpoint in the keyless form, and names its setting", () => {
  const settings = { AzureWebJobsStorage__queueServiceUri: "http://127.0.0.1:1/account" };
  expect(() => createStorage(settings, {})).toThrow("AzureWebJobsStorage__queueServiceUri must use https");
});
