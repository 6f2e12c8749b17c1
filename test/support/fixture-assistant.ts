// Replaces shared/assistant.ts in the app that tests start, so that editing that file cannot fail them.
import * as z from "zod";
import { type Assistant, defineTool } from "../../shared/agent/local-tool.ts";

const describeContextTool = defineTool({
  name: "describe_context",
  description: "Returns the tool context as JSON.",
  input: z.object({ scope: z.string().optional() }),
  readOnly: true,
  async run({ scope }, { asker, conversation, attachments, getToken }) {
    const files = attachments.map(async (file) => ({ name: file.name, text: String(await file.read()) }));
    const token = scope && (await getToken(scope));
    return JSON.stringify({ asker, conversation, attachments: await Promise.all(files), token });
  },
});

const createAskerTokenTool = (name: string, personal: boolean) =>
  defineTool({
    name,
    description: "Returns a token of the asker.",
    input: z.object({ scope: z.string() }),
    readOnly: true,
    personal,
    run: ({ scope }, { getToken }) => getToken(scope, { as: "asker" }),
  });

export const assistant: Assistant = {
  name: "Assistant",
  instructions:
    "You are a company assistant in Microsoft Teams. Be brief and concrete. " +
    "Look facts up with your tools instead of guessing, and say so when you find nothing.",
  starterPrompts: ["How does streaming work in Teams?", "How do I deploy to Azure?", "What can you do?"],
  tools: [describeContextTool, createAskerTokenTool("get_own_token", true), createAskerTokenTool("get_token", false)],
};
