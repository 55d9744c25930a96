// The view of a job, shared by the live page and the report file.

import { createCalibrationCards } from "./calibration.js";
import { createDefinitionCard } from "./definition.js";
import {
  createBadge,
  createCard,
  createMetric,
  formatPercent,
  formatValue,
  getDisplayName,
  h,
  roundDirected,
  setChildren,
} from "./dom.js";
import { createEvaluationsCard } from "./evaluations.js";
import { createHistoryCards } from "./history.js";
import {
  countValueDigits,
  formatBestValue,
  formatBound,
  getBestPoint,
  getBound,
  getFidelity,
  getSpentBudget,
  hasSeveralObjectives,
  isCalibration,
} from "./job-data.js";
import { createLandscapeCards } from "./landscape.js";
import { createParetoCard } from "./pareto.js";
import { buildParameterColumns, buildValueColumn, createPointDetails } from "./point.js";
import { createProgressCard } from "./progress.js";
import { createTable } from "./table.js";

function createMetrics(job) {
  const { result, progress } = job;
  const bound = getBound(job);
  const boundLabel = `${job.direction === "maximize" ? "Upper" : "Lower"} bound${bound ? `, ${bound.kind}` : ""}`;
  const spentBudget = `${formatValue(getSpentBudget(job), 4)} / ${job.budget}`;
  return [
    hasSeveralObjectives(job)
      ? [
          createMetric("Pareto points", result?.pareto_front?.length ?? 0, "best"),
          createMetric("Hypervolume", formatValue(result?.hypervolume?.value, 5)),
        ]
      : [
          createMetric("Best value", formatBestValue(job), "best"),
          createMetric(boundLabel, formatBound(job), "bound"),
          createMetric("Gap", formatValue(result?.gap, 2)),
        ],
    result?.coverage != null && createMetric("Coverage", formatPercent(roundDirected(result.coverage, 3, "floor"))),
    getFidelity(job)
      ? [createMetric("Cost, in target runs", spentBudget), createMetric("Evaluations", progress.completed)]
      : createMetric("Evaluations", spentBudget),
    progress.failed > 0 && createMetric("Failed", progress.failed),
    progress.imported > 0 && createMetric("Imported", progress.imported),
  ];
}

// With several objectives, no single point is the best.
function createFeaturedPoint(job) {
  const [best, nearest] = [getBestPoint(job), job.result?.nearest_infeasible];
  if (nearest) return createPointDetails(job, "Nearest infeasible point", nearest);
  return (
    best && !hasSeveralObjectives(job) && createPointDetails(job, "Best point", best, job.result.active_constraints)
  );
}

function createSummaryCard() {
  const [text, point, metrics] = [h("div.stack"), h("div.point"), h("dl.figures")];
  function show({ job, summary }) {
    setChildren(
      text,
      h("p.answer", summary.answer),
      h("p.advice", summary.advice),
      h("p.soft", summary.trust),
      h(
        "ul.remarks.soft",
        summary.remarks.map((remark) => h("li", remark)),
      ),
    );
    setChildren(point, createFeaturedPoint(job));
    setChildren(metrics, createMetrics(job));
  }
  return { element: [h("section.card", { "aria-label": "Result" }, h("div.hero", text, point)), metrics], show };
}

function createAlternativesCard() {
  const table = createTable("Near-optimal points");
  const element = createCard(
    "Near-optimal points",
    "Well-separated points whose values are close to the best.",
    table.element,
  );
  function show({ job }) {
    const alternatives = job.result?.alternatives ?? [];
    element.hidden = alternatives.length < 2;
    table.show(alternatives, [buildValueColumn(job), ...buildParameterColumns(job)]);
  }
  return { element, show };
}

function createChoicesCard() {
  const table = createTable("Choices");
  const element = createCard(
    "Choices",
    "The finished evaluations and the best feasible value of each choice.",
    table.element,
  );
  function show({ job }) {
    const choices = job.result?.choices ?? [];
    element.hidden = !choices.length;
    table.show(choices, [
      { title: "Parameter", value: ({ parameter }) => parameter },
      { title: "Choice", value: ({ choice }) => choice },
      { title: "Evaluations", value: ({ count }) => count },
      {
        title: "Best value",
        value: (row) => row.best_value,
        cell: (row) => formatValue(row.best_value, countValueDigits(job)),
      },
    ]);
  }
  return { element, show };
}

// `job.outputs` must not change during the view's lifetime. A report passes no `fetchSurface` or `createActions`.
export function createJobView(job, controls, { fetchSurface, createActions } = {}) {
  const title = h("div.row");
  const landscape = createLandscapeCards(job, fetchSurface);
  const resultParts = [
    createSummaryCard(),
    hasSeveralObjectives(job) && createParetoCard(job),
    isCalibration(job) && createCalibrationCards(),
    createProgressCard(job),
    createChoicesCard(),
    !hasSeveralObjectives(job) && createAlternativesCard(),
  ].filter(Boolean);
  const historyParts = [createHistoryCards(), createEvaluationsCard(createActions), createDefinitionCard(job)];
  function show(data) {
    document.title = `${getDisplayName(data.job)} · kernelsos`;
    setChildren(title, h("h1", getDisplayName(data.job)), createBadge(data.job.status));
    [...resultParts, ...historyParts].forEach((part) => part.show(data));
  }
  const parts = [...resultParts, landscape, ...historyParts];
  const elements = [h("div.row.spread", title, controls), parts.map(({ element }) => element)];
  return { elements, show, showLandscape: landscape.show };
}
