// Decides whether text from a tool or a file could make the model send private data elsewhere.
import { type DataFlow, getToolOrigin, mergeOrigins } from "../domain/data-flow.ts";

/** Returns `flow` after the model has been given a result of `tool`. */
export function recordToolResult(
  flow: DataFlow | undefined,
  tool: { id: string; isPublic: boolean; isTrusted?: boolean },
): DataFlow {
  const origins = tool.isPublic ? [] : [getToolOrigin(tool.id)];
  return {
    privateOrigins: mergeOrigins([flow?.privateOrigins ?? [], origins]),
    hasUntrustedInput: flow?.hasUntrustedInput || !tool.isTrusted,
  };
}

/** Whether the request has read untrusted text while the model's context holds private data. */
export const isRestricted = (flow: DataFlow | undefined): boolean =>
  flow?.hasUntrustedInput === true && flow.privateOrigins.length > 0;

/** Whether a call of `tool` could carry private data of another origin to a server that is not internal. */
export function mayDiscloseData(tool: { id: string; isInternal: boolean }, flow: DataFlow | undefined): boolean {
  if (tool.isInternal || !flow?.hasUntrustedInput) return false;
  const destination = getToolOrigin(tool.id);
  return flow.privateOrigins.some((origin) => origin !== destination);
}
