// Against the MCP project's own reference server and conformance suite.
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { createTestService, createToolRequest, invokeTool } from "./harness.ts";

const buildRequireFlags = (...files) => files.flatMap((file) => ["--require", resolve(import.meta.dirname, file)]);
const LOOPBACK_FLAGS = buildRequireFlags("../support/loopback-only.cjs", "listen-on-loopback.cjs");
const getEntryPath = (name) =>
  resolve(import.meta.dirname, `../../node_modules/@modelcontextprotocol/${name}/dist/index.js`);

describe("server-everything", () => {
  const state = {};
  async function startServer(port) {
    // One of its tools returns the environment, so it gets only PORT.
    const options = {
      execArgv: LOOPBACK_FLAGS,
      env: { PORT: `${port}` },
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    };
    state.server = fork(getEntryPath("server-everything"), ["streamableHttp"], options);
    [state.port] = await once(state.server, "message");
  }
  const callTool = (name, args, context) => invokeTool(state.catalog.getTool(`everything__${name}`), args, context);

  beforeAll(async () => {
    await startServer(0);
    const servers = [{ name: "everything", url: `http://127.0.0.1:${state.port}/mcp` }];
    state.catalog = await createTestService({ MCP_SERVERS: JSON.stringify(servers) }).addToolServersToAgent(
      createToolRequest(),
    );
  });
  afterAll(() => state.server.kill());

  it("has all its tools selected, with their access", () => {
    const selected = state.catalog.selectTools("Hello", []);
    expect(selected).toHaveLength(state.catalog.size);
    expect(Object.fromEntries(selected.map(({ id, access }) => [id, access]))).toMatchObject({
      "everything/echo": "read",
      "everything/toggle-simulated-logging": "write",
    });
  });

  it("returns results of every kind", async () => {
    expect((await callTool("get-sum", { a: 2, b: 3 })).parts).toEqual([
      { type: "text", text: "The sum of 2 and 3 is 5." },
    ]);
    expect((await callTool("get-sum", { a: "two" })).status).toBe("error");
    const weather = await callTool("get-structured-content", { location: "Chicago" });
    expect(weather.parts.map(({ text }) => Object.keys(JSON.parse(text)))).toEqual([
      ["temperature", "conditions", "humidity"],
    ]);
    expect((await callTool("get-tiny-image")).parts).toContainEqual(
      expect.objectContaining({ type: "image", mediaType: "image/png" }),
    );
    const linked = [
      ...(await callTool("get-resource-links", { count: 2 })).parts,
      ...(await callTool("get-resource-reference")).parts,
    ];
    expect(linked.filter(({ text }) => text.includes("demo://")).length).toBeGreaterThanOrEqual(3);
    expect(linked.filter(({ source }) => source)).toEqual([]);
  });

  it("reports progress", async () => {
    const progressLines = [];
    await callTool(
      "trigger-long-running-operation",
      { duration: 0.2, steps: 2 },
      { onProgress: (line) => progressLines.push(line) },
    );
    expect(progressLines).toEqual(["50%", "100%"]);
  });

  it("is reached again after it restarts", async () => {
    state.server.kill();
    await once(state.server, "exit");
    await startServer(state.port);
    expect((await callTool("echo", { message: "again" })).parts[0].text).toBe("Echo: again");
  });
});

// The other client scenarios test elicitation and MCP's own OAuth flow, which this client does not support.
describe("the conformance suite", () => {
  const outputDirectory = mkdtempSync(join(tmpdir(), "conformance-"));
  const outfile = join(outputDirectory, "client.mjs");
  const entryPoints = [resolve(import.meta.dirname, "conformance-client.ts")];
  const banner = { js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);' };
  beforeAll(() => build({ entryPoints, outfile, banner, bundle: true, platform: "node", format: "esm" }));
  afterAll(() => rmSync(outputDirectory, { recursive: true }));

  it.each([
    ["initialize", 1],
    ["tools_call", 1],
    ["sse-retry", 3],
  ])("passes %s", { retry: 2 }, async (scenario, checkCount) => {
    const suite = [...LOOPBACK_FLAGS, getEntryPath("conformance")];
    const options = ["client", "--command", "node client.mjs", "--scenario", scenario];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [...suite, ...options], {
      cwd: outputDirectory,
    });
    expect(stdout + stderr).toContain(`Passed: ${checkCount}/${checkCount}, 0 failed, 0 warnings`);
  });
});
