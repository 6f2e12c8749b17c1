import { type Assistant, defineTool } from "teams-mcp-agent";
import * as z from "zod";

const leavePolicyTool = defineTool({
  name: "get_leave_policy",
  description: "The company's rules on paid leave.",
  input: z.object({}),
  readOnly: true,
  run: () => [
    {
      text: "Everyone has 25 days of paid leave a year.",
      source: { url: "https://intranet.example.com/leave", title: "Leave policy", snippet: "Days a year" },
    },
  ],
});

export const assistant: Assistant = {
  name: "My assistant",
  instructions: "You are a company assistant in Microsoft Teams. Be brief. Look facts up with your tools.",
  starterPrompts: ["How does streaming work in Teams?", "What can you do?"],
  tools: [leavePolicyTool],
};
