export { type ChatHistory, type HistoryItem, type OperationResult, sendChatHistory } from "./history.ts";
export { createThreatReports, type ThreatReports } from "./reports.ts";
export { createShield } from "./shield.ts";
