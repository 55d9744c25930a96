// Plots of the surrogate model: a response surface, slices and parameter importance.

import {
  createCard,
  createField,
  createOptions,
  formatPercent,
  formatValue,
  h,
  setChildren,
  showNotification,
} from "./dom.js";
import { formatLimits, getBestPoint, getValueName, hasSeveralObjectives, isVariable } from "./job-data.js";
import {
  MAX_MARKERS,
  buildParameterAxis,
  buildResultTraces,
  buildScatterTrace,
  downsample,
  filterByStatus,
  getAxisPosition,
  getQuantile,
  sortAscending,
} from "./marks.js";
import { COLOR_SCALE, buildAxis, createPlot, formatLabel, getThemeColor, purgePlots } from "./plot.js";

// These colors contrast with the surface in either theme.
const DARK_MARKER = { color: "#1b2030", line: { color: "#fff", width: 0.7 } };
const SURFACE_MARKERS = {
  feasible: { name: "Feasible", size: 7, color: "#fff", line: { color: "#1b2030", width: 1 } },
  infeasible: { ...DARK_MARKER, symbol: "circle" },
  unknown: { ...DARK_MARKER, symbol: "square" },
  coarse: { ...DARK_MARKER, symbol: "diamond", color: "#9aa2b8" },
};
const FAILURE_MARKER = { size: 8, symbol: "x", color: "#e5273c", line: { color: "#fff", width: 0.5 } };

const buildBestMarker = () => ({ symbol: "star", size: 16, color: "#fff", line: { color: "#1b2030", width: 1.5 } });

// Colors map to ranks, so that small differences near the optimum stay visible.
function buildSurface({ job, evaluations }, { x, y, xs, ys, z }) {
  const [xParameter, yParameter] = [x, y].map((name) => job.parameters.find((parameter) => parameter.name === name));
  const sorted = sortAscending(z.flat());
  const ranks = new Map([...sorted].map((value, i) => [value, Math.sqrt(i / (sorted.length - 1))]));
  const maximize = job.direction === "maximize";
  const getColorLevel = (value) => (maximize ? 1 - Math.sqrt(1 - ranks.get(value) ** 2) : ranks.get(value));
  const ticks = [0.1, 0.3, 0.5, 0.7, 0.9];
  const colors = maximize ? COLOR_SCALE.toReversed() : COLOR_SCALE;
  const model = {
    type: xParameter.choices || yParameter.choices ? "heatmap" : "contour",
    x: xs,
    y: ys,
    z: z.map((row) => row.map(getColorLevel)),
    zmin: 0,
    zmax: 1,
    customdata: z,
    hovertemplate: "Model: %{customdata:.5g}<extra></extra>",
    colorscale: colors.map((color, i) => [i / (colors.length - 1), color]),
    ncontours: 16,
    line: { width: 0.5, color: "rgba(255,255,255,0.25)" },
    colorbar: {
      thickness: 10,
      outlinewidth: 0,
      tickvals: ticks,
      ticktext: ticks.map((t) => formatValue(getQuantile(sorted, maximize ? 1 - (1 - t) ** 2 : t ** 2), 4)),
    },
  };
  const coordinates = [xParameter, yParameter].map((parameter) => (point) => getAxisPosition(parameter, point));
  const plotted = evaluations.filter((point) => coordinates.every((getCoordinate) => getCoordinate(point) !== null));
  const markerTraces = [
    ...buildResultTraces(job, filterByStatus(plotted, "succeeded"), ...coordinates, SURFACE_MARKERS),
    buildScatterTrace(downsample(filterByStatus(plotted, "failed"), MAX_MARKERS), ...coordinates, FAILURE_MARKER, {
      name: "Failed",
    }),
  ];
  const best = evaluations.filter(({ id }) => id === getBestPoint(job)?.id);
  const getAxisRange = (parameter, values) =>
    model.type === "contour"
      ? { range: [values[0], values.at(-1)].map(parameter.scale === "log" ? Math.log10 : Number) }
      : {};
  const data = [
    model,
    ...markerTraces.map((trace) => ({ ...trace, cliponaxis: job.progress.imported > 0 })), // only imports can lie outside
    buildScatterTrace(best, ...coordinates, buildBestMarker(), { name: "Best", cliponaxis: false }),
  ];
  return {
    data,
    layout: {
      showlegend: true,
      xaxis: buildParameterAxis(xParameter, { showgrid: false, ...getAxisRange(xParameter, xs) }),
      yaxis: buildParameterAxis(yParameter, { showgrid: false, ...getAxisRange(yParameter, ys) }),
    },
  };
}

function buildSlice({ job }, { parameter: name, at: sliceX, mean, low, high, near_failure: isNearFailure }) {
  const parameter = job.parameters.find((candidate) => candidate.name === name),
    best = getBestPoint(job);
  const maskFailures = (values) => values.map((value, i) => (isNearFailure[i] ? null : value));
  const model = { x: sliceX, y: maskFailures(mean), hovertemplate: "Model: %{y:.5g}<extra></extra>" };
  const edge = { x: sliceX, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const errors = {
    array: high.map((v, i) => v - mean[i]),
    arrayminus: low.map((v, i) => mean[i] - v),
    color: getThemeColor("dot"),
  };
  const data = parameter.choices
    ? [{ ...model, mode: "markers", marker: { color: getThemeColor("best"), size: 9 }, error_y: errors }]
    : [
        { ...edge, y: low },
        { ...edge, y: high, fill: "tonexty", fillcolor: getThemeColor("wash") },
        { ...model, mode: "lines", line: { color: getThemeColor("best"), width: 2 } },
      ];
  data.push({
    name: "Near failures",
    x: sliceX,
    y: mean.map((value, i) => (isNearFailure[i] ? value : null)),
    mode: "markers",
    marker: { symbol: "x", size: 5, color: getThemeColor("bad") },
    hovertemplate: "The nearest evaluation failed<extra></extra>",
  });
  if (best)
    data.push({
      x: [getAxisPosition(parameter, best)],
      y: [best.value],
      mode: "markers",
      marker: { ...buildBestMarker(), size: 13 },
      cliponaxis: false,
      hovertemplate: "Best: %{y:.7g}<extra></extra>",
    });
  // Far from the samples the confidence band can be very wide, so limit its effect on the axis range.
  const [minValue, maxValue] = [
    Math.min(...mean, best?.value ?? Infinity),
    Math.max(...mean, best?.value ?? -Infinity),
  ];
  const [floor, ceiling] = [
    Math.max(Math.min(...low, minValue), minValue - (maxValue - minValue) / 2),
    Math.min(Math.max(...high, maxValue), maxValue + (maxValue - minValue) / 2),
  ];
  const range =
    maxValue > minValue ? [floor - 0.08 * (maxValue - minValue), ceiling + 0.08 * (maxValue - minValue)] : undefined;
  return { data, layout: { xaxis: buildParameterAxis(parameter), yaxis: buildAxis("", { range }) } };
}

// Unreliable importances are gray, and have no labels.
function buildImportanceChart({ slices, importance_reliable: isReliable }) {
  const top = slices.slice(0, 12),
    rows = top.map((_, i) => i);
  const bars = {
    type: "bar",
    orientation: "h",
    y: rows,
    x: top.map((s) => s.importance),
    text: top.map((s) => formatPercent(Math.round(1000 * s.importance) / 1000)),
    textposition: isReliable ? "outside" : "none",
    cliponaxis: false,
    hoverinfo: "skip",
    width: 0.6,
    marker: { color: getThemeColor(isReliable ? "best" : "dot") },
  };
  const yaxis = buildAxis("", {
    tickvals: rows,
    ticktext: top.map((s) => `${formatLabel(s.parameter, 18)} `),
    range: [Math.max(top.length, 6) - 0.5, -0.5],
    showgrid: false,
    fixedrange: true,
  });
  return {
    data: [bars],
    layout: { xaxis: { visible: false, fixedrange: true, range: [0, 1.2 * top[0].importance || 1] }, yaxis },
  };
}

// `fetchSurface(x, y)` loads a missing surface. A report passes none, and offers only its embedded surfaces.
export function createLandscapeCards(job, fetchSurface) {
  const surfacePlot = createPlot("The model's value over two parameters");
  const importancePlot = createPlot("Parameter importance");
  const axisSelects = [0, 1].map((index) => h("select", { onchange: () => selectAxis(index) }));
  const [accuracyText, slicePlots] = [h("p.soft"), h("div.small-plots")];
  const subject = hasSeveralObjectives(job) ? getValueName(job) : "the objective";
  const surfaceRow = h(
    "div.halves",
    createCard(
      "Response surface",
      `A surrogate model of ${subject}, with the other parameters fixed at the best point.`,
      h("div.row", createField("X axis", axisSelects[0]), createField("Y axis", axisSelects[1])),
      surfacePlot,
    ),
    createCard(
      "Parameter importance",
      `Total-effect Sobol indices of ${subject} over the whole box, scaled to sum to 100%.`,
      importancePlot,
      accuracyText,
    ),
  );
  const element = h(
    "div.stack",
    { hidden: true },
    surfaceRow,
    createCard(
      "Slices through the best point",
      "One parameter varies in each plot. The band is ±2 standard deviations of the surrogate model. At a red ×, the nearest evaluation failed.",
      slicePlots,
    ),
  );
  let data, landscape, pair, axisNames;

  function selectAxis(index) {
    if (axisSelects[0].value === axisSelects[1].value) axisSelects[1 - index].value = pair[index];
    pair = axisSelects.map(({ value }) => value);
    drawSurface().catch((error) => showNotification(error.message));
  }

  // The parameters that are active at the best point can change during a job.
  function updateAxisOptions() {
    const activeNames = new Set(landscape.surfaces.flatMap(({ x, y }) => [x, y]));
    if (fetchSurface) Object.keys(getBestPoint(data.job)?.x ?? {}).forEach((name) => activeNames.add(name));
    const names = job.parameters
      .filter((parameter) => isVariable(parameter) && parameter.type !== "fidelity" && activeNames.has(parameter.name))
      .map(({ name }) => name);
    if (JSON.stringify(names) === JSON.stringify(axisNames)) return;
    [axisNames, pair] = [names, [landscape.surfaces[0].x, landscape.surfaces[0].y]];
    axisSelects.forEach((select, index) => (setChildren(select, createOptions(names)).value = pair[index]));
  }

  async function drawSurface() {
    const [x, y] = pair;
    const hasSelectedAxes = (s) => [s.x, s.y].includes(x) && [s.x, s.y].includes(y);
    const fetched = landscape.surfaces.find(hasSelectedAxes) ?? (await fetchSurface(x, y));
    if (!landscape.surfaces.includes(fetched)) landscape.surfaces.push(fetched);
    const oriented =
      fetched.x === x
        ? fetched
        : { x, y, xs: fetched.ys, ys: fetched.xs, z: fetched.xs.map((_, i) => fetched.z.map((row) => row[i])) };
    if (pair[0] === x && pair[1] === y) surfacePlot.show(() => buildSurface(data, oriented));
  }

  function describeAccuracy() {
    const { explained, importance_reliable: isReliable } = landscape;
    const hasConstraints = job.outputs.some(formatLimits) || data.evaluations.some(({ constraints }) => constraints);
    return [
      !isReliable && h("strong", "The evaluations do not determine the importances, so these may be wrong. "),
      `In cross-validation, the model explains ${Math.floor(100 * explained)}% of the variance.`,
      explained < 0.7 && " These plots are only approximate.",
      hasConstraints && " A parameter of low importance may still affect a constraint.",
    ];
  }

  function show(latestData, latestLandscape) {
    [data, landscape] = [latestData, latestLandscape];
    const { slices, surfaces } = landscape;
    element.hidden = !slices.length;
    surfaceRow.hidden = !surfaces.length;
    if (slicePlots.children.length !== slices.length) {
      purgePlots(slicePlots);
      setChildren(
        slicePlots,
        slices.map(() => createPlot("")),
      );
    }
    slices.forEach((slice, index) => {
      slicePlots.children[index].ariaLabel = `The model's value against ${slice.parameter}`;
      slicePlots.children[index].show(() => buildSlice(data, slice));
    });
    if (!surfaces.length) return;
    importancePlot.show(() => buildImportanceChart(landscape));
    setChildren(accuracyText, describeAccuracy());
    updateAxisOptions();
    return drawSurface();
  }
  return { element, show };
}
