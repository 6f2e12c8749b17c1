export const TABLES = {
  conversations: "conversations",
  users: "people",
  ledger: "ledger",
} as const;

export const QUEUES = {
  recovery: "wake",
  threatProtection: "threat-protection",
  // The Functions host moves a message to a poison queue after `maxDequeueCount` failures.
  recoveryPoison: "wake-poison",
  threatProtectionPoison: "threat-protection-poison",
} as const;

export const CONTAINERS = { files: "files" } as const;
