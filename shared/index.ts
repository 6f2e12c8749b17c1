// The package's public entry. Importing it reads no setting, registers no function and makes no request.
export { type Assistant, defineTool, type ToolDefinition, type ToolOutput } from "./agent/local-tool.ts";
export type { Asker, Tool, ToolAttachment, ToolCatalog, ToolContext, ToolRequest } from "./agent/tools.ts";
export { type Adapters, type App, type AppOptions, createAdapters, createApp } from "./app.ts";
export type { Source } from "./domain/citation.ts";
export type { Credentials, UserTokenService } from "./domain/credentials.ts";
export { createToolService, type ToolOptions, type ToolService } from "./mcp/index.ts";
export { type Environment, readSettings, type Settings, SettingsError } from "./settings.ts";
export { type ChatHistory, type OperationResult, sendChatHistory } from "./threat/index.ts";
export { registerFunctions } from "./triggers.ts";
