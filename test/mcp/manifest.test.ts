import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { startTestServers } from "./fixtures.ts";
import { createReadTool, createTestService, createToolRequest } from "./harness.ts";

const createServer = () => ({ tools: [createReadTool("look")] });

describe("ToolingManifest.json", () => {
  function writeManifest(content) {
    const directory = mkdtempSync(join(tmpdir(), "manifest-"));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    const path = join(directory, "ToolingManifest.json");
    if (content) writeFileSync(path, content);
    return path;
  }

  it("replaces the gateway, with a BOM and CRLF, with a developer's tokens", async () => {
    const mocks = await startTestServers({
      mcp_MailTools: createServer(),
      mcp_MeServer: createServer(),
      mock: createServer(),
    });
    const mcpServers = [
      {
        mcpServerName: "mcp_MailTools",
        scope: "McpServers.Mail.All",
        audience: "ea9ffc3e-8a23-4a7d-836d-234d7c7565c1",
      },
      { mcpServerUniqueName: "me", url: "mcp_MeServer" },
      { mcpServerName: "mock", url: mocks.getUrl("mock"), headers: { "X-Team": "blue" } },
    ];
    const TOOLING_MANIFEST = writeManifest(`\uFEFF${JSON.stringify({ mcpServers }, null, 2).replaceAll("\n", "\r\n")}`);
    const tokens = { BEARER_TOKEN: "general", BEARER_TOKEN_MCP_MAILTOOLS: "mail" };
    expect(
      (
        await createTestService({ AGENT365_ENDPOINT: mocks.origin, TOOLING_MANIFEST, ...tokens }).addToolServersToAgent(
          createToolRequest(),
        )
      ).size,
    ).toBe(3);
    expect(mocks.findRequests("GET")).toEqual([]);
    expect(
      Object.fromEntries(mocks.findRequests("tools/list").map(({ name, headers }) => [name, headers])),
    ).toMatchObject({
      mcp_MailTools: { authorization: "Bearer mail" },
      mcp_MeServer: { authorization: "Bearer general" },
      mock: { "x-team": "blue" },
    });
  });

  it.each([
    [undefined, "cannot be read (ENOENT)"],
    [Buffer.from('\uFEFF{"mcpServers":[]}', "utf16le"), "Save it as UTF-8"],
    ['{"mcpServers":[],}', "is not JSON"],
    ['{"servers":[]}', 'has no "mcpServers" array'],
    ['{"mcpServers":[{"mcpServerName":"a"},{"url":"https://example.com"}]}', "server 2 has no mcpServerName"],
    ['{"mcpServers":[{"mcpServerName":"a","url":"http://example.com"}]}', "server 1 must have an https url"],
  ])("fails startup with a description of the problem (%#)", (content, problem) => {
    expect(() => createTestService({ TOOLING_MANIFEST: writeManifest(content) })).toThrow(problem);
  });
});
