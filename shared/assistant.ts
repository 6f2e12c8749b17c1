// The name, instructions and local tools of the agent. See docs/customising.md.
import * as z from "zod";
import { type Assistant, defineTool } from "./agent/local-tool.ts";

const currentTimeTool = defineTool({
  name: "current_time",
  description: "The date and time now.",
  input: z.object({ timeZone: z.string().optional().describe("IANA name; defaults to the user's") }),
  readOnly: true,
  results: "trusted",
  run: ({ timeZone }, { asker }) =>
    new Date().toLocaleString("en-GB", {
      timeZone: timeZone ?? asker.timeZone ?? "UTC",
      dateStyle: "full",
      timeStyle: "long",
    }),
});

export const assistant: Assistant = {
  name: "Assistant",
  instructions:
    "You are a company assistant in Microsoft Teams. Be brief and concrete. " +
    "Look facts up with your tools instead of guessing, and say so when you find nothing.",
  starterPrompts: ["How does streaming work in Teams?", "How do I deploy to Azure?", "What can you do?"],
  tools: [currentTimeTool],
};
