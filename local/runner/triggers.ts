// Queue and timer triggers. Loaded after startup, so that the first request does not wait for their packages.
import { Cron } from "croner";
import type { Environment } from "../../shared/settings.ts";
import type { QueueConfig } from "./host-config.ts";
import { type Listener, startQueueListener } from "./queue-listener.ts";
import type { AppFunction } from "./worker.ts";

export function startTriggers(
  functions: AppFunction[],
  config: QueueConfig,
  environment: Environment,
  runTimer: (timer: AppFunction) => Promise<void>,
): Listener[] {
  return functions.flatMap((appFunction): Listener | [] => {
    const { queueName, connection = "AzureWebJobsStorage", schedule, runOnStartup } = appFunction.trigger;
    // Like the app, accept a connection string that was pasted with its quotes.
    if (queueName) return startQueueListener(appFunction, environment[connection]?.replace(/["']/g, "") ?? "", config);
    if (!schedule) return [];
    // Azure evaluates schedules in UTC, and never overlaps two runs of one timer.
    const job = new Cron(schedule, { utcOffset: 0, protect: true }, () => runTimer(appFunction));
    if (runOnStartup) void job.trigger();
    return { drain: async () => job.stop(), release: async () => {} };
  });
}
