import { once } from "node:events";
import { existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { TableClient } from "@azure/data-tables";
import { expect, it } from "vitest";
import { createTemporaryDirectory, spawnNode, waitForAssertion } from "../runner/process.ts";
import { writeTestProject } from "./project.ts";
import { getStatuses, spawnStart, waitForUrls } from "./start-command.ts";

const createProject = () => writeTestProject(realpathSync(createTemporaryDirectory()));

/** Writes a `func` that records its invocation in call.json, then serves its working directory on the runner. */
function writeMockCoreTools(directory, version = "4.15.1") {
  const script = `#!${process.execPath}
    const { argv, env } = process;
    if (argv[2] === "--version") {
      console.log(${JSON.stringify(version)});
      process.exit();
    }
    const call = JSON.stringify({ args: argv.slice(2), cwd: process.cwd(), env });
    process.getBuiltinModule("node:fs").writeFileSync(${JSON.stringify(join(directory, "call.json"))}, call);
    env.PORT = argv.at(-1);
    argv[2] = ".";
    import(${JSON.stringify(pathToFileURL(resolve("dist/runner/main.js")))});`;
  writeFileSync(join(directory, "func"), script, { mode: 0o755 });
}

it.runIf(process.platform !== "win32")(
  "runs func with --func, on local storage that survives Ctrl-C directly after a write",
  async () => {
    const directory = createProject();
    const Values = { HISTORY_TOKENS: 900, AzureWebJobsStorage__queueServiceUri: "http://127.0.0.1:1/deployed" };
    writeFileSync(join(directory, "local.settings.json"), JSON.stringify({ Values }));
    writeMockCoreTools(directory);
    const options = { args: ["--func", "--port", "0"], env: { PATH: directory } };
    const readCall = () => JSON.parse(readFileSync(join(directory, "call.json"), "utf8"));
    const createTableClient = () =>
      TableClient.fromConnectionString(readCall().env.AzureWebJobsStorage, "notes", { allowInsecureConnection: true });

    const firstRun = spawnStart(directory, options);
    const urls = await waitForUrls(firstRun);
    expect(readCall()).toMatchObject({
      args: ["start", "--address", "127.0.0.1", "--port", new URL(urls[1]).port],
      cwd: join(directory, "dist/app"),
      env: { FUNCTIONS_WORKER_RUNTIME: "node", HISTORY_TOKENS: "900" },
    });
    expect(readCall().env).not.toHaveProperty("AzureWebJobsStorage__queueServiceUri");
    await createTableClient().createTable();
    await createTableClient().createEntity({ partitionKey: "p", rowKey: "r", text: "kept" });
    process.kill(-firstRun.child.pid, "SIGINT");
    expect(await firstRun.exitCode).toBe(0);
    expect(await getStatuses([...urls, createTableClient().url])).toEqual(["closed", "closed", "closed"]);

    await waitForUrls(spawnStart(directory, options));
    expect(await createTableClient().getEntity("p", "r")).toMatchObject({ text: "kept" });
  },
);

it.runIf(process.platform !== "win32")("does not start a Core Tools that cannot be bound to loopback", async () => {
  const directory = createProject();
  writeMockCoreTools(directory, "4.9.0");
  const run = spawnStart(directory, { args: ["--func", "--port", "0"], env: { PATH: directory } });
  expect(await run.exitCode).toBe(1);
  expect(run.stderr).toMatch(/reports 4\.9\.0.*every network interface/);
  expect(existsSync(join(directory, "call.json"))).toBe(false);
});

it("refuses a second run in one directory, and leaves no process when it is killed", async () => {
  const directory = createProject();
  const firstRun = spawnStart(directory);
  const urls = await waitForUrls(firstRun);
  const secondRun = spawnStart(directory);
  expect(await secondRun.exitCode).toBe(1);
  expect(secondRun.stderr).toMatch(/^.* is in use by another run.*\n$/);

  await firstRun.stop("SIGKILL");
  await waitForAssertion(async () => expect(await getStatuses(urls)).toEqual(["closed", "closed"]));
});

it("saves Azurite's data when its parent is killed directly after a write", async () => {
  const dataDirectory = createTemporaryDirectory();
  const script = `import { TableClient } from "@azure/data-tables";
    import { startAzurite } from "./local/azurite.ts";
    const { connectionString } = await startAzurite({ dataDirectory: process.argv[1] });
    const client = TableClient.fromConnectionString(connectionString, "notes", { allowInsecureConnection: true });
    await client.createTable();
    await client.createEntity({ partitionKey: "p", rowKey: "last-write" });
    process.kill(process.pid, "SIGKILL");`;
  await spawnNode(["--input-type=module", "--eval", script, dataDirectory], {}).exitCode;
  const readTables = () => readFileSync(join(dataDirectory, "__azurite_db_table__.json"), "utf8");
  await waitForAssertion(() => expect(readTables()).toContain("last-write"));
});

it("suggests --port if the port is in use", async () => {
  await using server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const run = spawnStart(createProject(), { args: ["--port", String(server.address().port)] });
  expect([await run.exitCode, run.stderr]).toEqual([1, expect.stringMatching(/^Port \d+ is in use.*--port.*\n$/)]);
});

it("reports that Core Tools is missing", async () => {
  const directory = createProject();
  const run = spawnStart(directory, { args: ["--func", "--port", "0"], env: { PATH: directory } });
  expect(await run.exitCode).toBe(1);
  expect(run.stderr).toMatch(/^Azure Functions Core Tools is not.*\n$/);
});

it("exits with the name of an invalid setting", async () => {
  const run = spawnStart(createProject(), { env: { TURN_MAX_STEPS: "many" } });
  expect([await run.exitCode, run.stdout]).toEqual([1, ""]);
  expect(run.stderr).toContain("- TURN_MAX_STEPS must be an integer");
});
