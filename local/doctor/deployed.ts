// Checks a running app: its public routes from outside, and its services through `POST /api/doctor`.
import * as z from "zod";
import { type Finding, failCheck, passCheck, runCheck, skipCheck } from "../../shared/doctor/findings.ts";
import { sendRequest } from "../../shared/lib/http.ts";
import { SECOND } from "../../shared/lib/time.ts";

/** Azure allows a cold start 30 s. */
const REQUEST_TIMEOUT_MS = 40 * SECOND;
/** Azure's load balancer ends a request after 230 s. */
const SELF_CHECK_TIMEOUT_MS = 230 * SECOND;

const healthSchema = z.object({ status: z.literal("ok") });
const unauthenticatedSchema = z.object({ error: z.object({ code: z.literal("unauthenticated") }) });
const selfCheckSchema = z.object({
  findings: z.array(
    z.object({
      hop: z.string(),
      status: z.enum(["pass", "skip", "fail"]),
      detail: z.string(),
      fix: z.string().optional(),
    }),
  ),
});

const ACCESS_FIX = "Turn off App Service authentication and network rules: the app checks each message's token itself.";
const DEPLOYMENT_FIX =
  "Deploy the code (azd deploy). If it is deployed, it failed to start: its log names the setting (docs/troubleshooting.md).";

/** A managed identity is available only inside Azure, so the app runs these checks itself. */
async function requestSelfCheck(origin: string, functionKey?: string, userId?: string): Promise<Finding[]> {
  let appFindings: Finding[] = [];
  const requestFinding = await runCheck(
    "App self-check",
    "Check that the app is running, and read its log.",
    async () => {
      if (!functionKey)
        return skipCheck("set FUNCTION_KEY to have the app check its storage, bot identity, model and tools");
      const response = await sendRequest(
        `${origin}/api/doctor${userId ? `?${new URLSearchParams({ user: userId })}` : ""}`,
        {
          method: "POST",
          headers: { "x-functions-key": functionKey },
          timeoutMs: SELF_CHECK_TIMEOUT_MS,
        },
      );
      if (response.status === 401) {
        return failCheck("the app rejected FUNCTION_KEY", "Copy one from the function app's App keys page.");
      }
      const { data } = selfCheckSchema.safeParse(response.json());
      if (!data) {
        return failCheck(
          `/api/doctor returned ${response.status}`,
          "Deploy this version of the code, and read its log.",
        );
      }
      appFindings = data.findings.map((finding) => ({ ...finding, hop: `${finding.hop}, in the app` }));
      return passCheck("it checked each service with its own settings and identity");
    },
  );
  return [requestFinding, ...appFindings];
}

function checkHealthRoute(origin: string): Promise<Finding> {
  return runCheck("App health", "Check --url, and that the app is running.", async () => {
    const response = await sendRequest(`${origin}/api/health`, { timeoutMs: REQUEST_TIMEOUT_MS });
    if (healthSchema.safeParse(response.json()).success) return passCheck("it has started, so its settings are valid");
    const fix = [302, 401, 403].includes(response.status) ? ACCESS_FIX : DEPLOYMENT_FIX;
    return failCheck(`/api/health returned ${response.status}, without this app's response body`, fix);
  });
}

function checkMessagesRoute(origin: string): Promise<Finding> {
  return runCheck("App messaging", ACCESS_FIX, async () => {
    const response = await sendRequest(`${origin}/api/messages`, { json: {}, timeoutMs: REQUEST_TIMEOUT_MS });
    return unauthenticatedSchema.safeParse(response.json()).success
      ? passCheck(`it requires a token. The Azure Bot's messaging endpoint must be ${origin}/api/messages`)
      : failCheck(`a request without a token returned ${response.status}, not the app's own 401`, ACCESS_FIX);
  });
}

export async function checkDeployedApp(origin: string, functionKey?: string, userId?: string): Promise<Finding[]> {
  const healthFinding = await checkHealthRoute(origin);
  if (healthFinding.status !== "pass") {
    return [healthFinding, { hop: "App routes", ...skipCheck("the app is not responding") }];
  }
  const findings = await Promise.all([checkMessagesRoute(origin), requestSelfCheck(origin, functionKey, userId)]);
  return [healthFinding, ...findings.flat()];
}
