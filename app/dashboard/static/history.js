// Plots of a job's evaluations: parallel coordinates and a timeline.

import { createCard, formatValue } from "./dom.js";
import { classifyResult, getBestPoint, getValueName, hasSeveralObjectives, isVariable } from "./job-data.js";
import { downsample, filterByStatus, formatTooltip, getAxisPosition, sortAscending } from "./marks.js";
import { buildAxis, createPlot, formatLabel, getThemeColor } from "./plot.js";

const MAX_TIMELINE_BARS = 200;
const MAX_PARALLEL_LINES = 300;
const MAX_PARALLEL_AXES = 24;

// `getPosition` maps an evaluation to [0, 1], or to null if `parameter` is inactive.
function buildParallelAxis(parameter) {
  const { name, choices, scale } = parameter;
  const [low, high] = choices ? [choices[0], choices.at(-1)] : [parameter.low, parameter.high];
  const transform = scale === "log" ? Math.log : Number;
  const [start, end] = choices ? [0, choices.length - 1] : [low, high].map(transform);
  function getPosition(evaluation) {
    const position = getAxisPosition(parameter, evaluation);
    return position === null ? null : (transform(position) - start) / (end - start);
  }
  return { name, low, high, getPosition };
}

// Drawn as lines, since Plotly's own parallel coordinates need WebGL, which remote desktops often lack.
function buildParallelCoordinates({ job, evaluations }) {
  const sign = job.direction === "maximize" ? -1 : 1;
  const ranked = filterByStatus(evaluations, "succeeded").sort((a, b) => sign * (a.value - b.value));
  const bestPoints = hasSeveralObjectives(job) ? job.result?.pareto_front : [getBestPoint(job)];
  const bestIds = new Set(bestPoints?.map((point) => point?.id));
  const best = downsample(
    ranked.filter(({ id }) => bestIds.has(id)),
    MAX_PARALLEL_LINES,
  );
  const sampled = downsample(
    ranked.filter(({ id }) => !bestIds.has(id)),
    MAX_PARALLEL_LINES,
  );
  const {
    feasible = [],
    coarse = [],
    infeasible = [],
    unknown = [],
  } = Object.groupBy(sampled, (result) => classifyResult(job, result));
  const values = sortAscending([...best, ...sampled].map(({ value }) => value));
  const parameters = job.parameters.filter(isVariable).slice(0, MAX_PARALLEL_AXES);
  const axes = parameters.map(buildParallelAxis);
  axes.push({
    name: `${getValueName(job)}, ranked`,
    low: values[0],
    high: values.at(-1),
    getPosition: ({ value }) => values.indexOf(value) / (values.length - 1 || 1),
  });
  const hasGaps = parameters.some((parameter) => parameter.active_if); // a coordinate between two gaps needs a marker
  const buildLineTrace = (name, group, color, width, opacity, dash) => ({
    name,
    x: group.flatMap(() => [...axes.keys(), null]),
    y: group.flatMap((evaluation) => [...axes.map(({ getPosition }) => getPosition(evaluation)), null]),
    text: group.flatMap((evaluation) => Array(axes.length + 1).fill(formatTooltip(evaluation))),
    hoverinfo: "text",
    mode: hasGaps ? "lines+markers" : "lines",
    line: { color: getThemeColor(color), width, dash },
    marker: { size: 3 + width },
    opacity,
  });
  const quartileEnd = hasSeveralObjectives(job) ? 0 : Math.ceil(feasible.length / 4);
  const data = [
    buildLineTrace("Coarse fidelity", coarse, "soft", 1, 0.4, "dot"),
    buildLineTrace("Other", [...feasible.slice(quartileEnd), ...infeasible, ...unknown], "soft", 1, 0.25),
    buildLineTrace("Best feasible quartile", feasible.slice(0, quartileEnd), "best", 1.2, 0.7),
    buildLineTrace(
      hasSeveralObjectives(job) ? "Pareto front" : "Best point",
      best,
      "bound",
      best.length > 1 ? 1.2 : 3,
      1,
    ),
  ];
  const buildAxisAnnotation = (x, y, value) => ({
    x,
    y,
    text: formatLabel(formatValue(value, 3), 12),
    showarrow: false,
    yshift: y ? 10 : -10,
  });
  const xaxis = buildAxis("", {
    tickvals: [...axes.keys()],
    ticktext: axes.map(({ name }) => formatLabel(name, 24)),
    range: [-0.2, axes.length - 0.8],
    gridcolor: getThemeColor("dot"),
    showline: false,
    fixedrange: true,
  });
  return {
    data,
    layout: {
      xaxis,
      showlegend: true,
      yaxis: { visible: false, range: [-0.1, 1.1], fixedrange: true },
      annotations: axes.flatMap((a, i) => [buildAxisAnnotation(i, 0, a.low), buildAxisAnnotation(i, 1, a.high)]),
    },
  };
}

function buildTimeline({ evaluations }, now) {
  const recent = evaluations.filter(({ imported }) => !imported).slice(-MAX_TIMELINE_BARS);
  const toLocalTime = (time) => +new Date(time) - 60_000 * new Date(time).getTimezoneOffset();
  const buildBarTrace = (name, color, ...statuses) => {
    const group = filterByStatus(recent, ...statuses);
    return {
      name,
      x: group.flatMap((evaluation) => [
        toLocalTime(evaluation.created_at),
        toLocalTime(evaluation.finished_at ?? (evaluation.status === "pending" ? now : evaluation.created_at)),
        null,
      ]),
      y: group.flatMap((evaluation) => [evaluation.number, evaluation.number, null]),
      text: group.flatMap((evaluation) => Array(3).fill(formatTooltip(evaluation))),
      hoverinfo: "text",
      mode: "lines+markers",
      line: { color, width: 4 },
      marker: { color, size: 4 },
    };
  };
  const data = [
    buildBarTrace("Succeeded", getThemeColor("good"), "succeeded"),
    buildBarTrace("Failed", getThemeColor("bad"), "failed"),
    buildBarTrace("Running", getThemeColor("best"), "pending"),
    buildBarTrace("Retracted or cancelled", getThemeColor("dot"), "retracted", "cancelled"),
  ];
  return {
    data,
    layout: {
      xaxis: buildAxis("", { type: "date" }),
      yaxis: buildAxis("Evaluation", { tickformat: ",d", dtick: Math.ceil(recent.length / 8) }),
      showlegend: true,
      uirevision: "timeline",
    },
  };
}

export function createHistoryCards() {
  const parallelPlot = createPlot("Parallel coordinates of the evaluations");
  const timelinePlot = createPlot("When each evaluation ran");
  const parallelCard = createCard("Parallel coordinates", "Each line is a successful evaluation.", parallelPlot);
  const timelineCard = createCard(
    "Timeline",
    `From assignment to result, for the latest ${MAX_TIMELINE_BARS} evaluations.`,
    timelinePlot,
  );
  function show(data) {
    parallelCard.hidden = !data.job.progress.succeeded;
    timelineCard.hidden = data.evaluations.every(({ imported }) => imported);
    parallelPlot.show(() => buildParallelCoordinates(data));
    timelinePlot.show(() => buildTimeline(data, data.now ?? Date.now()));
  }
  return { element: [parallelCard, timelineCard], show };
}
