// A job's main plot: the convergence of the best value and the bound.

import { hasEnded, h } from "./dom.js";
import {
  countValueDigits,
  getBestPoint,
  getSpentBudget,
  getValueName,
  hasSeveralObjectives,
  isCoarse,
} from "./job-data.js";
import { buildLogScale, buildResultTraces, filterByStatus, getQuantile, sortAscending } from "./marks.js";
import { buildAxis, createPlot, formatLabel, getThemeColor } from "./plot.js";

// If `gapOnly` is true, plots the difference of the best value and the bound on a log scale.
function buildConvergencePlot({ job, trace, evaluations }, gapOnly) {
  const sign = job.direction === "maximize" ? -1 : 1;
  const finished = filterByStatus(evaluations, "succeeded", "failed");
  const last = Math.max(finished.length, trace.bounds.at(-1)?.evaluations ?? 0);
  const counts = [...new Set([...trace.best, ...trace.bounds].map((step) => step.evaluations).concat(last))].sort(
    (a, b) => a - b,
  );
  const forwardFill = (steps) => counts.map((n) => steps.findLast((step) => step.evaluations <= n)?.value ?? null);
  const best = forwardFill(trace.best);
  // Omit a bound once the best value violates it.
  const bound = forwardFill(trace.bounds).map((value, i) =>
    value != null && best[i] != null && sign * value <= sign * best[i] ? value : null,
  );
  const getMarkerSizes = (y) => y.map((_, i) => (y[i + 1] == null ? 8 : 0)); // a marker ends each segment, which may have only one point
  const buildStepTrace = (name, y, color, overrides) => ({
    name,
    x: counts,
    y,
    mode: "lines+markers",
    marker: { size: getMarkerSizes(y), color, opacity: 1, line: { width: 0 } },
    line: { color, width: 2.5, shape: "hv" },
    hovertemplate: `${name} %{y:.${countValueDigits(job)}~g} after %{x}<extra></extra>`,
    ...overrides,
  });
  const remainingCount = hasEnded(job) ? 0 : Math.min(job.budget - getSpentBudget(job), Math.max(last, 20));
  const xaxis = buildAxis("Evaluations", { range: [0, 1.02 * (last + remainingCount)] });
  if (gapOnly) {
    const gaps = bound.map((value, i) => (value == null ? null : Math.abs(best[i] - value) || null));
    const sizes = sortAscending(gaps.filter(Boolean));
    return {
      data: [buildStepTrace("Gap", gaps, getThemeColor("bound"))],
      layout: { xaxis, yaxis: buildAxis("Gap", buildLogScale(sizes.at(-1) / sizes[0])), uirevision: "gap" },
    };
  }
  const numbered = finished
    .map((evaluation, i) => ({ ...evaluation, ordinal: i + 1 }))
    .filter(({ value }) => value != null);
  const invisibleLine = {
    mode: "lines",
    showlegend: false,
    hoverinfo: "skip",
    hovertemplate: null,
    line: { width: 0, shape: "hv" },
  };
  const data = [
    buildStepTrace("", best, null, invisibleLine),
    buildStepTrace(
      "",
      bound.map((value, i) => value ?? best[i]),
      null,
      { ...invisibleLine, fill: "tonexty", fillcolor: getThemeColor("wash") },
    ),
    ...buildResultTraces(
      job,
      numbered,
      ({ ordinal }) => ordinal,
      ({ value }) => value,
    ),
    buildStepTrace(sign > 0 ? "Lower bound" : "Upper bound", bound, getThemeColor("bound")),
    buildStepTrace(getBestPoint(job)?.interval ? "Best observed value" : "Best value", best, getThemeColor("best")),
  ];
  const range = computeValueRange(
    numbered.filter((evaluation) => !isCoarse(job, evaluation)).map((evaluation) => sign * evaluation.value),
    best.filter((v) => v != null).map((v) => sign * v),
    bound.filter((v) => v != null).map((v) => sign * v),
  );
  const yaxis = buildAxis(
    formatLabel(getValueName(job)),
    range && { range: sign > 0 ? range : [-range[1], -range[0]] },
  );
  return {
    data,
    layout: {
      xaxis,
      yaxis,
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "reversed" },
      uirevision: "values",
    },
  };
}

// Returns an axis range that separates the two lines, ignoring extreme early values and bounds.
function computeValueRange(values, best, bounds) {
  if (!best.length) return null;
  const high = Math.max(best[Math.floor(best.length / 8)], getQuantile(sortAscending(values), 0.7) ?? -Infinity);
  const low = Math.min(best.at(-1), bounds.at(-1) ?? Infinity, getQuantile(sortAscending(bounds), 0.3) ?? Infinity);
  return high > low ? [low - 0.1 * (high - low), high + 0.15 * (high - low)] : null;
}

export function createProgressCard(job) {
  const chart = createPlot("The best value and the bound, against the number of evaluations");
  let gapOnly = false;
  const modes = ["Values", "Gap"].map((name, i) =>
    h("button", { type: "button", "aria-pressed": String(!i), onclick: () => selectMode(i) }, name),
  );
  function selectMode(selectedIndex) {
    gapOnly = selectedIndex === 1;
    modes.forEach((mode, i) => (mode.ariaPressed = String(i === selectedIndex)));
    chart.show();
  }
  const title = h(
    "div",
    h("h2", hasSeveralObjectives(job) ? `Convergence of ${getValueName(job)} alone` : "Convergence"),
    h("p.soft", "If the bound holds, the optimum lies in the shaded band."),
  );
  const element = h("section.card", h("div.row.spread", title, h("div.row", modes)), chart);
  function show(data) {
    element.hidden = !data.trace.best.length;
    chart.show(() => buildConvergencePlot(data, gapOnly));
  }
  return { element, show };
}
