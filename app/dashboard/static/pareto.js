// The Pareto front of a job with several objectives, and the details of a selected point.

import { createCard, createField, createOptions, formatValue, h, setChildren } from "./dom.js";
import { getObjectives } from "./job-data.js";
import { buildResultTraces, buildScatterTrace, filterByStatus } from "./marks.js";
import { buildAxis, createPlot, formatLabel, getThemeColor } from "./plot.js";
import { buildOutputColumn, buildParameterColumns, createPointDetails } from "./point.js";
import { createTable } from "./table.js";

// The range extends half of the front's extent beyond it, so that outliers do not compress the front.
function buildObjectiveAxis({ name, direction }, front, results) {
  const computeExtent = (points) =>
    points.reduce(
      ([low, high], { outputs }) => [Math.min(low, outputs[name]), Math.max(high, outputs[name])],
      [Infinity, -Infinity],
    );
  const [[low, high], [resultsLow, resultsHigh]] = [computeExtent(front), computeExtent([...front, ...results])];
  const span = high - low;
  const range = [Math.max(resultsLow, low - span / 2) - span / 20, Math.min(resultsHigh, high + span / 2) + span / 20];
  return buildAxis(`${formatLabel(name)} (${direction})`, span > 0 && { range });
}

function buildFrontPlot({ job, evaluations }, front, axes, selectedPoint) {
  const frontIds = new Set(front.map(({ id }) => id));
  const others = filterByStatus(evaluations, "succeeded").filter(({ id }) => !frontIds.has(id));
  const coordinates = axes.map(
    ({ name }) =>
      (point) =>
        point.outputs[name],
  );
  const selectionMarker = { symbol: "circle-open", size: 17, color: getThemeColor("bound"), line: { width: 2.5 } };
  const data = [
    ...buildResultTraces(job, others, ...coordinates, { feasible: { name: "Other feasible" } }),
    buildScatterTrace(front, ...coordinates, { color: getThemeColor("best"), size: 9 }, { name: "Pareto front" }),
    buildScatterTrace(selectedPoint ? [selectedPoint] : [], ...coordinates, selectionMarker, {
      showlegend: false,
      hoverinfo: "skip",
    }),
  ];
  const [xaxis, yaxis] = axes.map((objective) => buildObjectiveAxis(objective, front, others));
  return { data, layout: { xaxis, yaxis, showlegend: true, uirevision: JSON.stringify(axes) } };
}

function describeHypervolume(hypervolume) {
  if (hypervolume?.value == null) return "";
  const coordinates = Object.entries(hypervolume.reference_point).map(([name, v]) => `${name} = ${formatValue(v)}`);
  return `The hypervolume is ${formatValue(hypervolume.value)}, with the reference point ${coordinates.join(", ")}.`;
}

export function createParetoCard(job) {
  const objectives = getObjectives(job);
  let data, selectedId;
  let axisIndices = [0, 1];
  const axisSelects = axisIndices.map((index) => {
    const select = h(
      "select",
      { onchange: () => selectAxis(index) },
      createOptions(objectives.map(({ name }) => name)),
    );
    return Object.assign(select, { selectedIndex: index });
  });
  const plot = createPlot("The Pareto front", { onPointClick: ({ customdata }) => selectPoint(customdata) });
  const [details, hypervolumeText] = [h("div.point", { "aria-live": "polite" }), h("p.soft")];
  const createSelectButton = ({ id, number }) =>
    h("button.link", { type: "button", onclick: () => selectPoint(id, true) }, number ?? "new");
  const frontTable = createTable("Pareto front", [
    { title: "#", value: ({ number }) => number, cell: createSelectButton },
    ...objectives.map(({ name }) => buildOutputColumn(name)),
    ...buildParameterColumns(job),
  ]);

  function selectAxis(index) {
    if (axisSelects[0].value === axisSelects[1].value) axisSelects[1 - index].selectedIndex = axisIndices[index];
    axisIndices = axisSelects.map(({ selectedIndex }) => selectedIndex);
    show(data);
  }

  function selectPoint(id, shouldScroll) {
    selectedId = id;
    show(data);
    if (shouldScroll) details.scrollIntoView({ block: "nearest" });
  }

  function show(latestData) {
    data = latestData;
    const results = new Map(filterByStatus(data.evaluations, "succeeded").map((each) => [each.id, each]));
    const front = (data.job.result?.pareto_front ?? []).map((point) => ({ ...results.get(point.id), ...point }));
    const selectedPoint = results.get(selectedId);
    element.hidden = !results.size;
    frontTable.element.hidden = !front.length;
    frontTable.show(front);
    hypervolumeText.textContent = describeHypervolume(data.job.result?.hypervolume);
    setChildren(
      details,
      selectedPoint
        ? createPointDetails(data.job, `Evaluation ${selectedPoint.number}`, selectedPoint)
        : h("p.soft", "Select a point in the plot or the table to see its parameters and outputs."),
    );
    const axes = axisIndices.map((index) => objectives[index]);
    plot.show(() => buildFrontPlot(data, front, axes, selectedPoint));
  }

  const projectionNote = objectives.length > 2 ? " The plot is a projection, so a point may appear dominated." : "";
  const element = createCard(
    "Pareto front",
    `The feasible evaluations that no other evaluation dominates.${projectionNote}`,
    objectives.length > 2 &&
      h("div.row", createField("X objective", axisSelects[0]), createField("Y objective", axisSelects[1])),
    h("div.hero", plot, details),
    hypervolumeText,
    frontTable.element,
  );
  return { element, show };
}
