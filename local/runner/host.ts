// A local Functions host, for one app on one loopback port.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { AppError } from "../../shared/lib/errors.ts";
import { log } from "../../shared/lib/log.ts";
import { MINUTE, SECOND } from "../../shared/lib/time.ts";
import { withTimeout } from "../../shared/lib/timeout.ts";
import type { Environment } from "../../shared/settings.ts";
import { parseInteger, readHostConfig } from "./host-config.ts";
import { createHandler, type Handler } from "./http.ts";
import type { Listener } from "./queue-listener.ts";
import { type AppFunction, loadApp } from "./worker.ts";

export interface Host {
  origin: string;
  /** Runs the app's `appTerminate` hooks and waits up to `SHUTDOWN_TIMEOUT_MS` for running invocations. The process must then exit. */
  stop(): Promise<void>;
}

const TRIGGER_START_DELAY_MS = 500;
const FIRST_REQUESTS_TIMEOUT_MS = 1500;
const SHUTDOWN_TIMEOUT_MS = 5 * SECOND;

function assertConnectionStrings(functions: AppFunction[], environment: Environment): void {
  for (const { queueName, connection = "AzureWebJobsStorage" } of functions.map(({ trigger }) => trigger)) {
    if (!queueName || environment[connection]?.trim()) continue;
    throw new AppError(
      "settings",
      `${connection} is missing. Set it to a storage connection string: the local runner cannot poll queues with an identity.`,
    );
  }
}

export async function startHost(appDirectory: string, environment: Environment): Promise<Host> {
  const config = readHostConfig(join(appDirectory, "host.json"), environment);
  const port = parseInteger("PORT", environment.PORT || "7071", 0, 65_535);
  const running = new Set<Promise<unknown>>();

  function trackInvocation(invocation: Promise<unknown>): Promise<void> {
    running.add(invocation);
    return invocation.then(() => void running.delete(invocation));
  }

  function runTimer(timer: AppFunction): Promise<void> {
    const timerInfo = { Schedule: { AdjustForDST: false }, ScheduleStatus: null, IsPastDue: false };
    const invocation = timer.invoke({ json: JSON.stringify(timerInfo) });
    return trackInvocation(invocation.catch((error) => log.error("function.failed", { function: timer.name, error })));
  }

  // The port opens before the app has loaded. Requests that arrive meanwhile wait for `handler`.
  const { promise: handler, resolve: setHandler } = Promise.withResolvers<Handler>();
  const server = createServer({ keepAliveTimeout: 2 * MINUTE }, (request, response) => {
    void trackInvocation(handler.then((handle) => handle(request, response)));
  });
  await once(server.listen(port, "127.0.0.1"), "listening").catch((cause: NodeJS.ErrnoException) => {
    const problem = cause.code === "EADDRINUSE" ? "is in use" : `cannot be opened (${cause.code})`;
    throw new AppError("settings", `Port ${port} ${problem}. Set PORT to another.`);
  });

  const { functions, terminate } = await loadApp(appDirectory, config.functionTimeoutMs);
  assertConnectionStrings(functions, environment);
  setHandler(createHandler(functions, config, runTimer));

  /** Loading the queue SDK blocks the event loop, so it first waits for the requests that are already running. */
  async function startListeners(): Promise<Listener[]> {
    await withTimeout(FIRST_REQUESTS_TIMEOUT_MS, Promise.all(running));
    const { startTriggers } = await import("./triggers.ts");
    return isStopping ? [] : startTriggers(functions, config.queues, environment, runTimer);
  }

  let isStopping = false;
  let listeners: Promise<Listener[]> | undefined;
  const startTimer = setTimeout(() => {
    listeners = startListeners();
  }, TRIGGER_START_DELAY_MS);

  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async stop() {
      isStopping = true;
      clearTimeout(startTimer);
      server.close();
      const started = (await listeners) ?? [];
      // Polling stops before the app terminates, so that another instance receives the turns that it hands off.
      const drained = started.map((listener) => listener.drain());
      await withTimeout(SHUTDOWN_TIMEOUT_MS, Promise.allSettled([...running, ...drained, terminate()]));
      await withTimeout(SHUTDOWN_TIMEOUT_MS, Promise.allSettled(started.map((listener) => listener.release())));
    },
  };
}
