import type { InboundEvent } from "../domain/inbound.ts";
import { HTTP_INVOCATION_MS } from "../domain/transitions.ts";
import { withTimeout } from "../lib/timeout.ts";
import type { AcceptedTurn } from "../turns/intake/inbox.ts";
import type { Activity } from "./activity.ts";

export interface EndpointResponse {
  status: number;
  jsonBody?: unknown;
}

/** Handles one type of authorized activity. Rejects only if the inbox does. */
export type ActivityHandler = (activity: Activity, event: InboundEvent) => Promise<EndpointResponse>;

export const OK_RESPONSE: EndpointResponse = { status: 200 };

/** Holds the request open while `turn` runs, since the host keeps an instance alive only during an invocation. */
export async function respondAfterTurn(turn: AcceptedTurn | undefined): Promise<EndpointResponse> {
  if (turn) await withTimeout(HTTP_INVOCATION_MS, turn.done);
  return OK_RESPONSE;
}
