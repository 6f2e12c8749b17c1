import { describeError } from "../lib/errors.ts";

export type CheckResult =
  | { status: "pass"; detail: string }
  | { status: "skip"; detail: string }
  | { status: "fail"; detail: string; fix?: string };

/** `hop` names the checked service. `POST /api/doctor` returns findings as JSON. */
export type Finding = CheckResult & { hop: string };

export const passCheck = (detail: string): CheckResult => ({ status: "pass", detail });
export const skipCheck = (detail: string): CheckResult => ({ status: "skip", detail });
export const failCheck = (detail: string, fix?: string): CheckResult => ({ status: "fail", detail, fix });

export const formatQuantity = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Never rejects: an error from `check` becomes a failure with `fix`. `describeError` omits secrets. */
export async function runCheck(hop: string, fix: string, check: () => Promise<CheckResult>): Promise<Finding> {
  return { hop, ...(await check().catch((error) => failCheck(describeError(error), fix))) };
}
