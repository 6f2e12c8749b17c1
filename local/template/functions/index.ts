import { createApp, registerFunctions } from "teams-mcp-agent";
import { assistant } from "../shared/assistant.ts";

registerFunctions(createApp({ assistant }));
