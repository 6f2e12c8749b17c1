import assert from "node:assert/strict";
import { test } from "node:test";
import { startAgent } from "teams-mcp-agent/testing";

test("cites the leave policy", async () => {
  await using agent = await startAgent();
  agent.scriptModel({ toolCalls: [{ name: "get_leave_policy" }] }, "You have 25 days [1].");
  const reply = await agent.createChat().sendMessage("How much leave do I have?");
  assert.equal(reply.citations[0]?.name, "Leave policy");
});
