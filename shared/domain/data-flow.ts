// Tracks where the data in the model's context came from. Origins are tracked instead of strings, because a model can
// encode what it copies.

export interface DataFlow {
  /** The origins of all private data in the model's context, including the history and the summary. */
  privateOrigins: string[];
  /** Whether the request has read a tool result or a file, either of which can contain an attacker's instructions. */
  hasUntrustedInput: boolean;
}

export const EMPTY_DATA_FLOW: DataFlow = { privateOrigins: [], hasUntrustedInput: false };

export const FILE_ORIGIN = "file";
/** For data that was stored without its origins. */
export const UNKNOWN_ORIGIN = "unknown";

/** All tools of one server share an origin. Each local tool is an origin of its own. */
export const getToolOrigin = (toolId: string): string =>
  toolId.startsWith("local/") ? toolId : `${toolId.split("/", 1)[0]}/*`;

export const mergeOrigins = (lists: readonly (readonly string[])[]): string[] => [...new Set(lists.flat())];

export function mergeDataFlows(flows: readonly DataFlow[]): DataFlow {
  return {
    privateOrigins: mergeOrigins(flows.map(({ privateOrigins }) => privateOrigins)),
    hasUntrustedInput: flows.some(({ hasUntrustedInput }) => hasUntrustedInput),
  };
}

interface TurnActivity {
  dataFlow?: DataFlow;
  toolCalls: readonly { toolId: string }[];
  files?: readonly unknown[];
}

/** Without a stored `dataFlow`, every tool that the turn called and every file counts as private. */
export function getTurnDataFlow(activity: TurnActivity | undefined): DataFlow {
  if (!activity) return EMPTY_DATA_FLOW;
  const { dataFlow, toolCalls, files } = activity;
  if (dataFlow) return dataFlow;
  if (!toolCalls.length && !files?.length) return EMPTY_DATA_FLOW;
  const toolOrigins = toolCalls.map(({ toolId }) => getToolOrigin(toolId));
  return { privateOrigins: mergeOrigins([toolOrigins, files?.length ? [FILE_ORIGIN] : []]), hasUntrustedInput: true };
}

export const getSummaryOrigins = ({ text, privateOrigins }: { text: string; privateOrigins?: string[] }): string[] =>
  text ? (privateOrigins ?? [UNKNOWN_ORIGIN]) : [];
