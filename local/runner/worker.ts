// A local Node.js worker: provides `@azure/functions-core`, loads the app, and invokes what it registers.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import Module from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { AppError } from "../../shared/lib/errors.ts";
import { withTimeout } from "../../shared/lib/timeout.ts";

export interface Trigger {
  name: string;
  type: string;
  route?: string;
  methods?: string[];
  authLevel?: string;
  queueName?: string;
  connection?: string;
  schedule?: string;
  runOnStartup?: boolean;
}

export interface InvocationResponse {
  returnValue?: { http?: { statusCode: string; headers: Record<string, string>; body?: { bytes?: Uint8Array } } };
}

export interface AppFunction {
  name: string;
  trigger: Trigger;
  /** `data` and the values of `triggerMetadata` are the host's typed data, such as `{ string: "…" }`. */
  invoke(data: object, triggerMetadata?: Record<string, object>): Promise<InvocationResponse>;
}

export interface Worker {
  functions: AppFunction[];
  terminate(): Promise<void>;
}

type Callback = (...args: unknown[]) => unknown;

interface Metadata {
  name: string;
  bindings: Record<string, Trigger>;
}

interface ProgrammingModel {
  getCapabilities(capabilities: object): Promise<unknown>;
  getInvocationModel(context: object): {
    getArguments(): Promise<{ context: unknown; inputs: unknown[] }>;
    invokeFunction(context: unknown, inputs: unknown[], callback: Callback): Promise<unknown>;
    getResponse(context: unknown, result: unknown): Promise<InvocationResponse>;
  };
}

const TRIGGER_TYPES = ["httpTrigger", "queueTrigger", "timerTrigger"];
const CONSOLE_METHODS: Record<string, "info" | "warn" | "error"> = {
  warning: "warn",
  error: "error",
  critical: "error",
};

function writeLog(level: string, _category: string, message: string): void {
  if (level !== "debug" && level !== "trace") console[CONSOLE_METHODS[level] ?? "info"](message);
}

function provideModule(name: string, exports: object): void {
  const loader = Module as unknown as { _load: Callback };
  const load = loader._load;
  loader._load = (request, ...rest) => (request === name ? exports : load.call(Module, request, ...rest));
}

function getTrigger({ name, bindings }: Metadata): Trigger {
  const [trigger, ...others] = Object.values(bindings);
  const unsupported = [trigger, ...others.filter(({ type }) => type !== "http")].find(
    (binding) => !TRIGGER_TYPES.includes(binding?.type ?? ""),
  );
  if (trigger && !unsupported) return trigger;
  throw new AppError(
    "settings",
    `The local runner has no ${unsupported?.type} binding, which "${name}" uses. Start with --func.`,
  );
}

export async function loadApp(functionAppDirectory: string, timeoutMs: number): Promise<Worker> {
  const functions: AppFunction[] = [];
  const hooks: Record<string, Set<Callback>> = {};
  const appHookData = {};
  let model: ProgrammingModel;

  async function runHooks<Context extends object>(name: string, context: Context): Promise<Context> {
    for (const hook of hooks[name] ?? []) await hook(context);
    return context;
  }

  async function invokeFunction(
    metadata: Metadata,
    functionCallback: Callback,
    request: object,
  ): Promise<InvocationResponse> {
    const invocation = model.getInvocationModel({ invocationId: randomUUID(), metadata, request, log: writeLog });
    const { context, inputs } = await invocation.getArguments();
    const hookContext = { hookData: {}, appHookData, invocationContext: context };
    const preContext = await runHooks("preInvocation", { ...hookContext, inputs, functionCallback });
    const completion = await invocation.invokeFunction(context, preContext.inputs, preContext.functionCallback).then(
      (result) => ({ result, error: null }),
      (error: unknown) => ({ result: null, error: error ?? new Error("The function rejected with no reason") }),
    );
    const { result, error } = await runHooks("postInvocation", {
      ...hookContext,
      inputs: preContext.inputs,
      ...completion,
    });
    if (error) throw error;
    return invocation.getResponse(context, result);
  }

  provideModule("@azure/functions-core", {
    log: writeLog,
    setProgrammingModel: (programmingModel: ProgrammingModel): void => {
      model = programmingModel;
    },
    registerHook(name: string, hook: Callback): { dispose(): void } {
      hooks[name] = (hooks[name] ?? new Set()).add(hook);
      return { dispose: () => hooks[name]?.delete(hook) };
    },
    registerFunction(metadata: Metadata, callback: Callback): void {
      const trigger = getTrigger(metadata);
      functions.push({
        name: metadata.name,
        trigger,
        async invoke(data, triggerMetadata) {
          const request = { inputData: [{ name: trigger.name, data }], triggerMetadata };
          const response = await withTimeout(timeoutMs, invokeFunction(metadata, callback, request));
          if (!response)
            throw new AppError(
              "timeout",
              `${metadata.name} exceeded the functionTimeout of ${timeoutMs} ms in host.json`,
            );
          return response;
        },
      });
    },
  });

  const { main } = JSON.parse(readFileSync(join(functionAppDirectory, "package.json"), "utf8"));
  await import(pathToFileURL(join(functionAppDirectory, main)).href);
  const appContext = { hookData: appHookData, appHookData, functionAppDirectory };
  await runHooks("appStart", appContext);
  // biome-ignore lint/style/noNonNullAssertion: importing the app sets it.
  await model!.getCapabilities({});
  return { functions, terminate: async () => void (await runHooks("appTerminate", appContext)) };
}
