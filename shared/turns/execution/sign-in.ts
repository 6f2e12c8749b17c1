// Decides whether a turn asks for the gateway's sign-in before the agent loop starts.
import type { StopReason } from "../../agent/context.ts";
import type { Model } from "../../agent/model.ts";
import { classifyMessage } from "../../agent/sign-in.ts";
import type { UnavailableServer } from "../../agent/tools.ts";
import type { Usage } from "../../domain/usage.ts";
import { SECOND } from "../../lib/time.ts";

const CLASSIFICATION_TIMEOUT_MS = 5 * SECOND;

interface SignInCheck {
  model: Model;
  message: string;
  unavailableServers: readonly UnavailableServer[];
  signal: AbortSignal;
  onUsage(usage: Usage): void;
}

/**
 * Returns the sign-in question, unless the gateway needs none or `message` clearly needs none of its tools.
 * Signing in is the default, because it is usually silent and the gateway's tools are unknown until then.
 */
export async function findRequiredSignIn(check: SignInCheck): Promise<StopReason | undefined> {
  const { model, message, unavailableServers, signal, onUsage } = check;
  const server = unavailableServers.find((candidate) => candidate.reason === "sign-in" && candidate.required);
  if (server?.reason !== "sign-in") return undefined;
  try {
    const timeout = AbortSignal.timeout(CLASSIFICATION_TIMEOUT_MS);
    const { needsSignIn, usage } = await classifyMessage(model, message, AbortSignal.any([signal, timeout]));
    onUsage(usage);
    if (!needsSignIn) return undefined;
  } catch {
    signal.throwIfAborted();
  }
  return { kind: "sign-in", connection: server.connection, server: server.serverTitle };
}
