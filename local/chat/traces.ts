// Converts the bot's OpenTelemetry spans into the side panel's steps, so the panel works with any model and MCP server.
import * as z from "zod";
import { createCache } from "../../shared/lib/cache.ts";
import type { TraceStep, TurnTrace } from "./protocol.ts";
import type { Transcript } from "./transcript.ts";

const MAX_TRACES = 500;

const spanSchema = z
  .object({
    traceId: z.string(),
    spanId: z.string(),
    parentSpanId: z.string().optional(),
    name: z.string(),
    startTimeUnixNano: z.coerce.number(),
    endTimeUnixNano: z.coerce.number(),
    attributes: z.array(z.object({ key: z.string(), value: z.record(z.string(), z.unknown()) })),
  })
  .transform(({ startTimeUnixNano, endTimeUnixNano, attributes, ...span }) => ({
    ...span,
    startedAt: startTimeUnixNano / 1e6,
    endedAt: endTimeUnixNano / 1e6,
    attributes: new Map(attributes.map(({ key, value }) => [key, String(Object.values(value)[0])])),
  }));

const exportRequestSchema = z.object({
  resourceSpans: z.array(z.object({ scopeSpans: z.array(z.object({ spans: z.array(spanSchema) })) })),
});

type Span = z.infer<typeof spanSchema>;
/** The spans of one trace, by span id. */
type Trace = Map<string, Span>;

const STEP_KINDS: Record<string, TraceStep["kind"]> = { chat: "model", execute_tool: "tool" };

const isAttemptSpan = ({ name }: Span): boolean => name.startsWith("invoke_agent");

/** Returns `span` or its nearest ancestor that is a turn attempt. One trace can contain several attempts. */
function findAttemptSpan(span: Span | undefined, trace: Trace): Span | undefined {
  return !span || isAttemptSpan(span) ? span : findAttemptSpan(trace.get(span.parentSpanId ?? ""), trace);
}

function applySpans(turn: TurnTrace, spans: readonly Span[]): TurnTrace {
  const steps = spans.flatMap(({ name, startedAt, endedAt, attributes }): TraceStep[] => {
    const [operation = "", ...target] = name.split(" ");
    const kind = STEP_KINDS[operation];
    const timing = { startMs: startedAt - turn.startedAt, durationMs: endedAt - startedAt };
    return kind ? [{ kind, name: target.join(" "), ...timing, hasFailed: attributes.has("error.type") }] : [];
  });
  const tokenCount = spans
    .filter(({ name }) => name.startsWith("chat"))
    .flatMap(({ attributes }) => ["input", "output"].map((type) => attributes.get(`gen_ai.usage.${type}_tokens`)))
    .reduce((sum, count) => sum + Number(count ?? 0), 0);
  const endedAt = Math.max(...spans.filter(isAttemptSpan).map((span) => span.endedAt));
  return { ...turn, steps, tokenCount: tokenCount || undefined, totalMs: endedAt - turn.startedAt };
}

/** Returns a handler for the body of an OTLP/JSON trace export request. */
export function createTraceReceiver(transcript: Transcript): (body: unknown) => void {
  const traces = createCache<string, Trace>({ max: MAX_TRACES });

  function updateTurns(trace: Trace): void {
    const spans = [...trace.values()].sort((a, b) => a.startedAt - b.startedAt);
    const spansByTurn = Map.groupBy(spans, (span) => {
      const attempt = findAttemptSpan(span, trace);
      return attempt && transcript.findTurn(attempt.attributes.get("teams.activity.id"), attempt.startedAt);
    });
    for (const [turn, turnSpans] of spansByTurn) if (turn) transcript.upsertTurn(applySpans(turn, turnSpans));
  }

  return (body) => {
    const { resourceSpans } = exportRequestSchema.parse(body);
    const changedTraces = new Set<Trace>();
    for (const span of resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans))) {
      const trace: Trace = traces.get(span.traceId) ?? new Map();
      traces.set(span.traceId, trace.set(span.spanId, span));
      changedTraces.add(trace);
    }
    changedTraces.forEach(updateTurns);
  };
}
