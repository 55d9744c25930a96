// Trace and axis helpers for a job's plots. Each plot is a function from data to Plotly's { data, layout }.

import { formatValue } from "./dom.js";
import { classifyResult, getEntry } from "./job-data.js";
import { buildAxis, formatLabel, getThemeColor } from "./plot.js";

export const MAX_MARKERS = 600;

export const sortAscending = (values) => Float64Array.from(values).sort();
export const getQuantile = (sorted, fraction) => sorted[Math.round(fraction * (sorted.length - 1))];
export const downsample = (items, maxCount) =>
  items.length <= maxCount
    ? items
    : Array.from({ length: maxCount }, (_, i) => items[Math.floor((i * items.length) / maxCount)]);
export const filterByStatus = (evaluations, ...statuses) =>
  evaluations.filter(({ status }) => statuses.includes(status));

// Returns the coordinate of `point` on the axis of `parameter`, or null if the parameter is inactive.
export function getAxisPosition(parameter, point) {
  const value = getEntry(point.x, parameter.name) ?? null;
  return parameter.choices && value !== null ? parameter.choices.indexOf(value) : value;
}

export function formatTooltip({ number, x, value, error, status }) {
  const point = Object.entries(x)
    .slice(0, 8)
    .map(([name, v]) => `${formatLabel(name)} = ${formatLabel(formatValue(v))}`);
  return [
    `<b>Evaluation ${number}: ${value == null ? status : formatValue(value)}</b>`,
    ...point,
    ...(error ? [formatLabel(error, 70)] : []),
  ].join("<br>");
}

export function buildScatterTrace(evaluations, x, y, marker, overrides) {
  return {
    x: evaluations.map(x),
    y: evaluations.map(y),
    text: evaluations.map(formatTooltip),
    customdata: evaluations.map(({ id }) => id),
    hoverinfo: "text",
    mode: "markers",
    marker,
    ...overrides,
  };
}

const RESULT_STYLES = {
  feasible: { name: "Evaluations", symbol: "circle" },
  infeasible: { name: "Infeasible", symbol: "circle-open" },
  unknown: { name: "Unknown feasibility", symbol: "square-open" },
  coarse: { name: "Coarse fidelity", symbol: "diamond-open" },
};

// Returns a trace for each category of the successful `results`. `styles` overrides names and markers by category.
export function buildResultTraces(job, results, x, y, styles = {}) {
  const groups = Object.groupBy(results, (result) => classifyResult(job, result));
  return Object.keys(RESULT_STYLES).map((category) => {
    const color = getThemeColor(category === "feasible" ? "dot" : "soft");
    const { name, ...marker } = { color, size: 6, ...RESULT_STYLES[category], ...styles[category] };
    return buildScatterTrace(downsample(groups[category] ?? [], MAX_MARKERS), x, y, marker, { name });
  });
}

// Over a few decades, Plotly would label each minor tick with a single digit.
export const buildLogScale = (ratio) => ({
  type: "log",
  minorloglabels: "complete",
  ...(ratio > 8 && { dtick: ratio < 1000 ? "D2" : Math.ceil(Math.log10(ratio) / 8) }),
});

export function buildParameterAxis({ name, choices, scale, low, high }, overrides) {
  const ticks = choices
    ? {
        tickvals: choices.map((_, i) => i),
        ticktext: choices.map((choice) => formatLabel(choice, 16)),
        range: [-0.5, choices.length - 0.5],
      }
    : {};
  return buildAxis(formatLabel(name), {
    ...(scale === "log" ? buildLogScale(high / low) : { type: "linear" }),
    ...ticks,
    ...overrides,
  });
}
