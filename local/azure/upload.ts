// Uploads the app. On a first deployment the identity's storage role can take 30 minutes to apply, and azd does not retry.
import { AppError } from "../../shared/lib/errors.ts";
import { retry } from "../../shared/lib/retry.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import type { RunAzd } from "./azd.ts";

const ROLE_PROPAGATION_TIMEOUT_MS = 30 * MINUTE;
const STORAGE_DENIED_PATTERN =
  /InaccessibleStorage|AuthorizationPermissionMismatch|BlobUploadFailed|not authorized to perform this operation/i;
/** The deployer's own missing role, which waiting does not fix. */
const DEPLOYER_DENIED_PATTERN = /\bAuthorizationFailed\b/;

const isRolePending = (output: string): boolean =>
  STORAGE_DENIED_PATTERN.test(output) || (/\b403\b/.test(output) && !DEPLOYER_DENIED_PATTERN.test(output));

export async function uploadApp(runAzd: RunAzd, print: (line: string) => void): Promise<void> {
  async function attemptUpload(): Promise<void> {
    const { exitCode, stdout, stderr } = await runAzd(["deploy", "--all"], { isVisible: true });
    if (exitCode === 0) return;
    if (!isRolePending(stdout + stderr)) throw new AppError("azure", `azd deploy exited with code ${exitCode}.`);
    print("Storage refused the upload. New roles can take 30 minutes to apply, so it is retried for that long.");
    throw new AppError(
      "role-pending",
      "The upload was still refused after 30 minutes. Check that IDENTITY_PRINCIPAL_ID has the Storage Blob Data Owner role and that no policy blocks network access to the storage account, then run azd up again.",
    );
  }
  await retry(attemptUpload, {
    isRetryable: (error) => error instanceof AppError && error.code === "role-pending",
    initialDelayMs: 30 * SECOND,
    maxDelayMs: 2 * MINUTE,
    maxElapsedMs: ROLE_PROPAGATION_TIMEOUT_MS,
  });
}
