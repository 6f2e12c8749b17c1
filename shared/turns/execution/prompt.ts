// Assembles the prompt of a turn's agent loop.
import type { Prompt } from "../../agent/context.ts";
import { buildContext } from "../../agent/prompt.ts";
import type { UnavailableServer } from "../../agent/tools.ts";
import type { Lease } from "../../conversation/lease.ts";
import { isShared } from "../../domain/inbound.ts";
import { createTextPart } from "../../domain/messages.ts";
import type { TurnInput } from "./input.ts";

interface PromptParts {
  instructions: string;
  input: TurnInput;
  unavailableServers: readonly UnavailableServer[];
}

export function buildPrompt(
  { turn, conversation }: Lease,
  { instructions, input, unavailableServers }: PromptParts,
): Prompt {
  const contextText = buildContext({
    asker: turn.user,
    now: turn.acceptedAt,
    isShared: isShared(turn.address),
    unavailableServers,
    citations: input.citations.recent,
  });
  return {
    instructions,
    history: input.history,
    userMessage: { role: "user", parts: [createTextPart(contextText), ...input.parts] },
    cacheKey: conversation.key,
  };
}
