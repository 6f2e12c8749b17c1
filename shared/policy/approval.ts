// Decides whether a tool call requires the user's approval.
import type { DataFlow } from "../domain/data-flow.ts";
import { type Address, isShared } from "../domain/inbound.ts";
import type { ToolGrant } from "../domain/outcome.ts";
import type { JsonObject } from "../lib/json.ts";
import { mayDiscloseData } from "./data-flow.ts";
import { isGenericTool } from "./generic-tools.ts";

interface ToolTraits {
  id: string;
  access: "read" | "write";
  personal: boolean;
  isInternal: boolean;
  alwaysAsks?: boolean;
  parameters: JsonObject;
}

/** Standing approvals are offered and honored only in a personal chat, where no other user can steer the model. */
export const allowsGrant = (tool: ToolTraits, address: Address): boolean =>
  address.scope === "personal" && !tool.alwaysAsks && !isGenericTool(tool);

/** Whether other users would see data that `tool` returns from the user's own account. */
export const revealsToGroup = (tool: ToolTraits, address: Address): boolean => tool.personal && isShared(address);

export function evaluateToolCall(
  tool: ToolTraits,
  address: Address,
  grants: readonly ToolGrant[],
  dataFlow: DataFlow | undefined,
): "allow" | "approve" {
  if (mayDiscloseData(tool, dataFlow)) return "approve";
  if (tool.access === "read") return revealsToGroup(tool, address) ? "approve" : "allow";
  return grants.some(({ toolId }) => toolId === tool.id) && allowsGrant(tool, address) ? "allow" : "approve";
}
