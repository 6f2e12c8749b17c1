// The headers with which Agent 365 attributes a request to an agent and, for threat detection, to a conversation.
import type { ToolRequest } from "../agent/tools.ts";
import type { Address } from "../domain/inbound.ts";
import { PRODUCT } from "../lib/product.ts";
import { collapseWhitespace, truncateText } from "../lib/text.ts";
import { getTraceparent } from "../lib/tracing.ts";
import { parseClaims } from "./claims.ts";
import { getText } from "./json.ts";
import type { HeaderMap } from "./protocol.ts";

/** Leaves space for a token within the 16 KB that servers commonly allow for all headers. */
const MAX_HEADER_LENGTH = 4000;

function toAsciiHeaderValue(text: string): string {
  const transliterated = truncateText(text, MAX_HEADER_LENGTH)
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[‘’]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[–—]/g, "-")
    .replaceAll("…", "...");
  return collapseWhitespace(truncateText(transliterated, MAX_HEADER_LENGTH).replace(/[^ -~]/g, " "));
}

export function buildAgentHeaders({ agent, channelId }: Address, token = ""): HeaderMap {
  const [channel = "", subchannel] = toAsciiHeaderValue(channelId).split(":");
  const agentId = agent?.blueprintId ?? getText(parseClaims(token), "xms_par_app_azp", "appid", "azp") ?? PRODUCT.name;
  return {
    "x-ms-agentid": toAsciiHeaderValue(agentId),
    "x-ms-channel-id": channel,
    ...(subchannel && { "x-ms-subchannel-id": subchannel }),
  };
}

export function buildThreatDetectionHeaders({ address, userMessage }: ToolRequest, token?: string): HeaderMap {
  const [, traceId, spanId] = getTraceparent()?.split("-") ?? [];
  return {
    ...buildAgentHeaders(address, token),
    "x-ms-conversation-id": toAsciiHeaderValue(address.conversationId),
    "x-ms-usermessage": toAsciiHeaderValue(userMessage),
    ...(traceId && spanId && { "x-ms-trace-id": traceId, "x-ms-span-id": spanId }),
  };
}
