// The scenarios, bots and workload parameters of the comparison with the peers.
export const SCENARIOS = ["cold", "warm", "prompt", "load"] as const;
export const BOTS = ["project", "teams-sdk", "agent365"] as const;

/** The keys are the names that `--shape` accepts. Agent 365 lists about 100 tools. */
export const DEFAULT_WORKLOAD = {
  servers: 5,
  toolsEach: 20,
  answerCharacters: 1200,
  latencyMs: 30,
  firstTokenMs: 400,
  tokenMs: 8,
  toolMs: 200,
  followUpMs: 700,
  turns: 30,
  chats: 20,
};

export const SMOKE_WORKLOAD: Workload = { ...DEFAULT_WORKLOAD, servers: 1, answerCharacters: 100, turns: 1, chats: 1 };

export type Scenario = (typeof SCENARIOS)[number];
export type Bot = (typeof BOTS)[number];
export type Workload = typeof DEFAULT_WORKLOAD;

/** Applies overrides such as `servers=12,latencyMs=120` to `defaults`. */
export function parseWorkload(overrides: string, defaults: Workload): Workload {
  const workload = { ...defaults };
  for (const pair of overrides.split(",").filter(Boolean)) {
    const [, name = "", digits] = /^(\w+)=(\d+)$/.exec(pair) ?? [];
    const isValid = Object.hasOwn(workload, name) && (Number(digits) > 0 || name.endsWith("Ms"));
    if (!isValid) throw new Error(`--shape: "${pair}" is not a known name=integer pair. Only durations may be 0.`);
    workload[name as keyof Workload] = Number(digits);
  }
  return workload;
}
