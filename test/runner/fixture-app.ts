// A function app for the runner's tests. It logs each invocation to stdout.
import { setTimeout as sleep } from "node:timers/promises";
import { app } from "@azure/functions";

const logEvent = (event, fields = {}) => console.log(JSON.stringify({ event, ...fields }));

app.hook.appStart(() => logEvent("started"));
app.hook.appTerminate(() => logEvent("terminated"));
app.hook.preInvocation(({ hookData, invocationContext }) => {
  hookData.name = invocationContext.functionName;
});
app.hook.postInvocation((context) => {
  if (context.hookData.name === "rescued") Object.assign(context, { error: null, result: { body: "rescued" } });
});

const throwError = () => Promise.reject(new Error("private message"));
app.get("fails", throwError);
app.get("rescued", throwError);
app.get("secret", { authLevel: "function", handler: () => ({ body: "secret" }) });
app.get("slow", async (request) => {
  logEvent("slow");
  return { body: await sleep(Number(request.query.get("ms")), "finished") };
});
app.post("echo", {
  route: "echo/{first}/{*rest}",
  handler: async (request) => ({
    status: 201,
    headers: { "x-seen": request.headers.get("x-sent") ?? "" },
    jsonBody: { params: request.params, query: request.query.get("q"), body: await request.text() },
  }),
});

for (const queueName of ["jobs", "jobs-poison"]) {
  app.storageQueue(queueName, {
    queueName,
    connection: "AzureWebJobsStorage",
    async handler(job, { triggerMetadata }) {
      logEvent(queueName, { job, dequeueCount: triggerMetadata.dequeueCount });
      await sleep(job.ms ?? 0);
      if (queueName === "jobs" && triggerMetadata.dequeueCount <= job.failures) await throwError();
    },
  });
}

app.timer("tick", { schedule: "* * * * * *", handler: ({ isPastDue }) => logEvent("tick", { isPastDue }) });
app.timer("yearly", { schedule: "0 0 0 29 2 *", handler: () => logEvent("yearly") });
