import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { QueueClient } from "@azure/storage-queue";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { buildApp } from "../../local/build/app.ts";
import { createStorageAccount } from "../support/storage-account.ts";
import { spawnNode, waitForAssertion } from "./process.ts";

const QUEUE_SETTING_PREFIX = "AzureFunctionsJobHost__extensions__queues__";

const appDirectory = mkdtempSync(join(tmpdir(), "fixture-app-"));
const account = await createStorageAccount();
const jobs = new QueueClient(account.connectionString, "jobs");
let host: Awaited<ReturnType<typeof startHost>>;

const spawnRunner = (env) =>
  spawnNode([`--require=${resolve("test/support/clock.cjs")}`, "dist/runner/main.js", appDirectory], {
    env: { PORT: "0", AzureWebJobsStorage: account.connectionString, ...env },
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });

async function startHost(env) {
  const runner = spawnRunner(env);
  const origin = await runner.waitForOutput(/listening on (\S+)/);
  return Object.assign(runner, {
    origin,
    fetch: (path, init) => fetch(origin + path, init),
    getEvents: (name) =>
      (runner.stdout.match(/^\{.*(?=\n)/gm) ?? [])
        .map((line) => JSON.parse(line))
        .filter(({ event }) => event === name),
    /** The callback ignores the error that occurs if the process has already exited. */
    setClockOffset: (clockOffsetMs) => runner.child.send({ clockOffsetMs }, () => {}),
  });
}

const enqueueJob = (job) => jobs.sendMessage(Buffer.from(JSON.stringify(job)).toString("base64"));
const getDequeueCounts = (id, runner = host) =>
  runner
    .getEvents("jobs")
    .filter(({ job }) => job.id === id)
    .map(({ dequeueCount }) => dequeueCount);
const waitUntilEmpty = () =>
  waitForAssertion(async () => expect((await jobs.getProperties()).approximateMessagesCount).toBe(0));

beforeAll(async () => {
  const entryPoint = "test/runner/fixture-app.ts";
  await buildApp({ projectDirectory: process.cwd(), entryPoint, outputDirectory: appDirectory });
});

afterAll(async () => {
  await account.close();
  rmSync(appDirectory, { recursive: true });
});

describe("a running host", () => {
  beforeAll(async () => {
    host = await startHost({
      RUNNER_FUNCTION_KEY: "the key",
      [`${QUEUE_SETTING_PREFIX}maxPollingInterval`]: "00:00:00.100",
      [`${QUEUE_SETTING_PREFIX}maxDequeueCount`]: "3",
      [`${QUEUE_SETTING_PREFIX}visibilityTimeout`]: "00:00:00",
    });
    return () => host.stop("SIGKILL");
  });

  it("passes the route parameters, query, headers and body to a function, and returns its response", async () => {
    const init = { method: "POST", headers: { "x-sent": "yes" }, body: "Grüße" };
    const response = await host.fetch("/API/echo/a%20b/c/100%?q=1%262", init);
    expect([response.status, response.headers.get("x-seen")]).toEqual([201, "yes"]);
    expect(await response.json()).toEqual({ params: { first: "a b", rest: "c/100%" }, query: "1&2", body: "Grüße" });
  });

  it.each([
    ["GET", "/api/nothing", 404],
    ["GET", "/api/echo/a", 404],
    ["POST", "/api/echo", 404],
    ["POST", "/api/echo/a/", 201],
    ["GET", "/api/secret", 401],
    ["GET", "/api/secret?code=", 401],
    ["GET", "/api/secret?code=wrong", 401],
    ["GET", "/api/secret?code=the%20key", 200],
    ["POST", "/admin/functions/yearly", 401],
    ["GET", "/api/rescued", 200],
  ])("responds to %s %s with %i", async (method, path, status) => {
    expect((await host.fetch(path, { method })).status).toBe(status);
  });

  it("responds with 500 if a function throws, and does not log the error message", async () => {
    expect((await host.fetch("/api/fails")).status).toBe(500);
    await waitForAssertion(() => expect(host.stderr).toContain('"function":"fails"'));
    expect(host.stderr).not.toContain("private message");
  });

  it("accepts a body of exactly 1 MiB and rejects a larger one", async () => {
    const postBytes = async (size) =>
      (await host.fetch("/api/echo/a", { method: "POST", body: "x".repeat(size) })).status;
    expect([await postBytes(2 ** 20), await postBytes(2 ** 20 + 1), await postBytes(30_000_000)]).toEqual([
      201, 413, 413,
    ]);
  });

  it.each([{ "content-length": 10_000_000 }, { "transfer-encoding": "chunked" }])(
    "responds with 413 before the upload ends, without resetting the connection: %o",
    async (headers) => {
      const upload = request(`${host.origin}/api/echo/a`, { method: "POST", headers, agent: false });
      upload.write(Buffer.alloc(2_000_000));
      const [response] = await once(upload, "response");
      expect(response.statusCode).toBe(413);
      await once(upload.end(Buffer.alloc(8_000_000)), "finish");
    },
  );

  it("runs a timer on its schedule, and on request", async () => {
    await waitForAssertion(() => expect(host.getEvents("tick")[0]).toMatchObject({ isPastDue: false }));
    expect(host.getEvents("yearly")).toHaveLength(0);
    const init = { method: "POST", headers: { "x-functions-key": "the key" } };
    expect((await host.fetch("/admin/functions/yearly", init)).status).toBe(202);
    await waitForAssertion(() => expect(host.getEvents("yearly")).toHaveLength(1));
  });

  it("creates the queue, retries a message that fails, and deletes it once it succeeds", async () => {
    await waitForAssertion(() => jobs.getProperties());
    await enqueueJob({ id: "zweiter Versuch ✓", failures: 1 });
    await waitUntilEmpty();
    expect(getDequeueCounts("zweiter Versuch ✓")).toEqual([1, 2]);
  });

  it("moves a message that keeps failing to the poison queue", async () => {
    await enqueueJob({ id: "always-fails", failures: 99 });
    await waitForAssertion(() =>
      expect(host.getEvents("jobs-poison")).toMatchObject([{ job: { id: "always-fails" } }]),
    );
    await waitUntilEmpty();
    expect(getDequeueCounts("always-fails")).toEqual([1, 2, 3]);
  });
});

describe("a host that receives SIGTERM", () => {
  it("finishes a short invocation, and releases the messages of 200 concurrent long ones", async () => {
    await jobs.createIfNotExists();
    await Promise.all(Array.from({ length: 200 }, () => enqueueJob({ id: "long", ms: 600_000 })));
    const runner = await startHost();
    onTestFinished(() => runner.stop("SIGKILL").then(() => jobs.clearMessages()));
    await waitForAssertion(() => expect(getDequeueCounts("long", runner)).toHaveLength(200));
    expect((await jobs.peekMessages()).peekedMessageItems).toEqual([]);
    const slow = runner.fetch("/api/slow?ms=500");
    await runner.waitForOutput(/"slow"/);

    const exitCode = runner.stop();
    expect(await (await slow).text()).toBe("finished");
    // Skips the rest of the shutdown timeout.
    runner.setClockOffset(5000);
    expect(await exitCode).toBe(0);
    expect(runner.getEvents("terminated")).toHaveLength(1);
    let visibleCount = 0;
    for (let batchIndex = 0; batchIndex < 7; batchIndex++)
      visibleCount += (await jobs.receiveMessages({ numberOfMessages: 32 })).receivedMessageItems.length;
    expect(visibleCount).toBe(200);
  });
});

describe("the runner's own settings", () => {
  it("rejects every key if none is set, and fails a function that exceeds functionTimeout", async () => {
    const runner = await startHost({ AzureFunctionsJobHost__functionTimeout: "00:00:00.100" });
    onTestFinished(() => runner.stop("SIGKILL"));
    expect((await runner.fetch("/api/secret?code=undefined")).status).toBe(401);
    expect((await runner.fetch("/api/slow?ms=600000")).status).toBe(500);
  });

  it.each([
    [{ PORT: "eighty" }, "PORT must be a whole number from 0 to 65535.\n"],
    [
      { [`${QUEUE_SETTING_PREFIX}batchSize`]: "33" },
      "extensions.queues.batchSize in host.json must be a whole number from 1 to 32.\n",
    ],
    [
      { [`${QUEUE_SETTING_PREFIX}maxPollingInterval`]: "500" },
      expect.stringMatching(/^\S+maxPollingInterval .* time span .*\n$/),
    ],
    [{ AzureWebJobsStorage: "" }, expect.stringMatching(/^AzureWebJobsStorage is missing.*\n$/)],
  ])("names the invalid setting in %o and exits with 1", async (env, message) => {
    const runner = spawnRunner(env);
    expect([await runner.exitCode, runner.stderr]).toEqual([1, message]);
  });

  it("reports that its port is in use", async () => {
    const { port } = new URL(jobs.url);
    const runner = spawnRunner({ PORT: port });
    expect([await runner.exitCode, runner.stderr]).toEqual([1, `Port ${port} is in use. Set PORT to another.\n`]);
  });
});
