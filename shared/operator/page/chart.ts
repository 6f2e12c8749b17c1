// Renders daily series as an SVG chart.
import { formatDay } from "./format.ts";
import { type Html, html } from "./html.ts";

export interface Series {
  name: string;
  color: "brand" | "pale" | "teal" | "good" | "bad";
  /** One value for each day. A line has a gap at an undefined value. */
  values: readonly (number | undefined)[];
}

export interface Chart {
  title: string;
  /** Bars are stacked. */
  type: "bars" | "lines";
  days: readonly string[];
  series: readonly Series[];
  formatValue(value: number | undefined): string;
}

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [540, 180, 48, 522, 8, 158];
const GRID_LINE_COUNT = 4;
const MAX_DAY_LABELS = 6;

/** Returns a round integer interval at which `GRID_LINE_COUNT` lines cover `maxValue`. */
function computeGridStep(maxValue: number): number {
  const minStep = Math.max(1, maxValue / GRID_LINE_COUNT);
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((factor) => factor * power >= minStep) ?? 10);
}

const roundToTenth = (value: number): number => Math.round(value * 10) / 10;

export function renderChart({ title, type, days, series, formatValue }: Chart): Html {
  const sumStack = (dayIndex: number, seriesIndex: number): number =>
    series.slice(0, seriesIndex).reduce((sum, { values }) => sum + (values[dayIndex] ?? 0), 0);
  const peaks =
    type === "bars"
      ? days.map((_, dayIndex) => sumStack(dayIndex, series.length))
      : series.flatMap(({ values }) => values);
  const step = computeGridStep(Math.max(...peaks.map((peak) => peak ?? 0)));
  const columnWidth = (RIGHT - LEFT) / days.length;
  const scaleX = (dayIndex: number): number => roundToTenth(LEFT + dayIndex * columnWidth);
  const scaleY = (value: number): number => roundToTenth(BOTTOM - ((BOTTOM - TOP) * value) / (step * GRID_LINE_COUNT));

  const renderBars = ({ values }: Series, seriesIndex: number): Html[] =>
    values.flatMap((value, dayIndex) => {
      const [top, bottom] = [scaleY(sumStack(dayIndex, seriesIndex + 1)), scaleY(sumStack(dayIndex, seriesIndex))];
      const size = html`width="${roundToTenth(columnWidth * 0.7)}" height="${roundToTenth(bottom - top)}"`;
      return value && value > 0 ? html`<rect x="${scaleX(dayIndex + 0.15)}" y="${top}" ${size}/>` : [];
    });
  const renderLine = ({ values }: Series): Html => {
    const pathCommands = values.map((value, dayIndex) =>
      value === undefined
        ? ""
        : `${values[dayIndex - 1] === undefined ? "M" : "L"}${scaleX(dayIndex + 0.5)} ${scaleY(value)}`,
    );
    // A value without an adjacent value produces no line segment, so it is drawn as a dot.
    const dots = values.map(
      (value, dayIndex) =>
        value !== undefined &&
        (values[dayIndex - 1] ?? values[dayIndex + 1]) === undefined &&
        html`<circle cx="${scaleX(dayIndex + 0.5)}" cy="${scaleY(value)}" r="3.5"/>`,
    );
    return html`<path stroke-linecap="round" stroke-linejoin="round" d="${pathCommands}"/>${dots}`;
  };

  const grid = Array.from({ length: GRID_LINE_COUNT + 1 }, (_, lineIndex) => {
    const lineY = scaleY(lineIndex * step);
    return html`<line x1="${LEFT}" x2="${RIGHT}" y1="${lineY}" y2="${lineY}"/>
      <text x="${LEFT - 6}" y="${lineY + 4}" text-anchor="end">${formatValue(lineIndex * step)}</text>`;
  });
  const seriesElements = series.map(
    (currentSeries, seriesIndex) =>
      html`<g class="${currentSeries.color}">${type === "bars" ? renderBars(currentSeries, seriesIndex) : renderLine(currentSeries)}</g>`,
  );
  const columns = days.map((day, dayIndex) => {
    const hasLabel = (days.length - 1 - dayIndex) % Math.ceil(days.length / MAX_DAY_LABELS) === 0;
    const tooltipLines = series.map(({ name, values }) => `\n${name}: ${formatValue(values[dayIndex])}`);
    return html`<rect class="day" x="${scaleX(dayIndex)}" y="${TOP}" width="${roundToTenth(columnWidth)}" height="${BOTTOM - TOP}"><title>${day}${tooltipLines}</title></rect>
      ${hasLabel && html`<text x="${scaleX(dayIndex + 0.5)}" y="${HEIGHT - 4}" text-anchor="middle">${formatDay(day)}</text>`}`;
  });
  const legend = series.map(({ name, color }) => html`<span class="key ${color}"></span>${name}`);
  return html`<figure class="card"><figcaption class="bar"><h2>${title}</h2><span class="soft">${legend}</span></figcaption>
    <svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${title} by day">${grid}${seriesElements}${columns}</svg></figure>`;
}
