// POST /api/messages: authenticates the request, parses and authorizes its activity, and passes it to the router.
import { toDotPath } from "zod/v4/core";
import { LIMITS } from "../domain/limits.ts";
import { parseJson } from "../lib/json.ts";
import { log } from "../lib/log.ts";
import type { Settings } from "../settings.ts";
import { type Activity, activitySchema } from "./activity.ts";
import { type Authenticator, authorizeActivity, RequestError } from "./authenticate.ts";
import type { EndpointResponse } from "./handler.ts";
import type { Router } from "./router.ts";

export type MessagesEndpoint = (request: {
  authorization: string | null;
  body: Uint8Array;
}) => Promise<EndpointResponse>;

const STATUS_BY_ERROR_CODE = { malformed: 400, unauthenticated: 401, forbidden: 403, "too-large": 413 };

function parseActivity(body: Uint8Array): Activity {
  const result = activitySchema.safeParse(parseJson(new TextDecoder().decode(body)));
  if (result.success) return result.data;
  const field = toDotPath(result.error.issues[0]?.path ?? []);
  const message = field ? `the activity's ${field} is missing or invalid` : "the body is not a JSON object";
  throw new RequestError("malformed", message);
}

export function createEndpoint(
  settings: Settings,
  authenticateRequest: Authenticator,
  routeActivity: Router,
): MessagesEndpoint {
  return async ({ authorization, body }) => {
    try {
      if (body.length > LIMITS.bodyBytes) {
        throw new RequestError("too-large", `the body exceeds ${LIMITS.bodyBytes} bytes`);
      }
      const sender = await authenticateRequest(authorization);
      const activity = parseActivity(body);
      authorizeActivity(activity, sender, settings);
      return await routeActivity(activity);
    } catch (error) {
      log.warn("teams.request_refused", { error });
      if (!(error instanceof RequestError)) return { status: 503 };
      const { code, message } = error;
      return { status: STATUS_BY_ERROR_CODE[code], jsonBody: { error: { code, message } } };
    }
  };
}
