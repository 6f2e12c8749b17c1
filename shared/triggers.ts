// Binds the app's handlers to Azure Functions triggers.
import { app as functionApp } from "@azure/functions";
import type { App } from "./app.ts";
import { QUEUES } from "./storage/names.ts";

function registerHttpTriggers({ handleMessage, operator, runDoctor }: App): void {
  // Anonymous for the host: the handler validates the channel's bearer token.
  functionApp.http("messages", {
    methods: ["POST"],
    authLevel: "anonymous",
    handler: async (request) =>
      handleMessage({
        authorization: request.headers.get("authorization"),
        body: new Uint8Array(await request.arrayBuffer()),
      }),
  });

  // Responds only if the settings are valid and the app has loaded. It makes no request, so it is safe to poll.
  functionApp.http("health", {
    methods: ["GET"],
    authLevel: "anonymous",
    handler: () => ({ jsonBody: { status: "ok" } }),
  });

  // POST only, because it spends model tokens, which a link preview or a crawler must not trigger.
  functionApp.http("doctor", {
    methods: ["POST"],
    authLevel: "function",
    handler: ({ query }) => runDoctor(query.get("user") ?? undefined),
  });

  functionApp.http("operator", {
    methods: ["GET", "POST", "DELETE"],
    route: "operator/{*path}",
    authLevel: "function",
    handler: ({ method, params, query }) => operator.handleRequest({ method, path: params.path ?? "", query }),
  });
}

function registerQueueTrigger(queueName: string, handler: (message: unknown) => Promise<void>): void {
  functionApp.storageQueue(queueName, { queueName, connection: "AzureWebJobsStorage", handler });
}

/** Registers the HTTP, queue and timer triggers and the lifecycle hooks. Call it once, while the entry point loads. */
export function registerFunctions(app: App): void {
  const { engine, threatReports, operator } = app;
  functionApp.hook.appStart(app.start);
  functionApp.hook.appTerminate(app.stop);
  registerHttpTriggers(app);
  registerQueueTrigger(QUEUES.recovery, engine.handleRecoveryMessage);
  registerQueueTrigger(QUEUES.recoveryPoison, engine.requeueRecoveryMessage);
  registerQueueTrigger(QUEUES.threatProtection, (message) => threatReports.handleMessage(message));
  registerQueueTrigger(QUEUES.threatProtectionPoison, (message) => threatReports.handlePoisonMessage(message));
  functionApp.timer("purge", { schedule: "0 17 3 * * *", handler: () => operator.purge() });
}
