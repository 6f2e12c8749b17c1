import type { TraceStep, TurnTrace } from "../protocol.ts";
import { createElement, createIcon } from "./dom.ts";

const formatDuration = (ms: number): string => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

const renderMetric = (name: string, value: string): HTMLElement =>
  createElement("div", "", createElement("dt", "", name), createElement("dd", "", value));

function renderStep({ kind, name, startMs, durationMs, hasFailed }: TraceStep, timelineMs: number): HTMLElement {
  const bar = createElement("span", "");
  bar.style.marginLeft = `${(100 * startMs) / timelineMs}%`;
  bar.style.width = `${(100 * durationMs) / timelineMs}%`;
  return createElement(
    "li",
    hasFailed ? `${kind} failed` : kind,
    createElement(
      "span",
      "",
      createElement("b", "", kind === "model" ? "Model " : "Tool "),
      name,
      hasFailed && " (failed)",
    ),
    createElement("small", "", formatDuration(durationMs)),
    createElement("span", "timeline", bar),
  );
}

export function renderTurn(turn: TurnTrace): HTMLElement {
  const { steps, threatReport, firstTextMs, totalMs, tokenCount } = turn;
  const timelineMs = Math.max(1, ...steps.map(({ startMs, durationMs }) => startMs + durationMs));
  const element = createElement(
    "section",
    "turn",
    createElement("h3", "", turn.label),
    createElement(
      "dl",
      "",
      renderMetric("First text", firstTextMs === undefined ? "–" : formatDuration(firstTextMs)),
      renderMetric("Whole turn", totalMs === undefined ? "…" : formatDuration(totalMs)),
      renderMetric("Tokens", tokenCount?.toLocaleString() ?? "–"),
    ),
    steps.length > 0 && createElement("ol", "steps", ...steps.map((step) => renderStep(step, timelineMs))),
    threatReport &&
      createElement(
        "details",
        "",
        createElement(
          "summary",
          "",
          createIcon("shield"),
          `Threat report: ${threatReport.length} message${threatReport.length === 1 ? "" : "s"}`,
        ),
        ...threatReport.map(({ role, content }) => createElement("p", "", createElement("b", "", `${role} `), content)),
      ),
  );
  return Object.assign(element, { id: `turn-${turn.id}` });
}
