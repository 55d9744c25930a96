// The table of a job's evaluations, and its failures grouped by message.

import { createBadge, createCard, h, setChildren } from "./dom.js";
import { formatOutput, isCoarse } from "./job-data.js";
import { buildOutputColumns, buildParameterColumns, buildValueColumn } from "./point.js";
import { createTable } from "./table.js";

const MAX_ERROR_GROUPS = 8;
const VARIABLE_TEXT_PATTERN = /0x[\da-f]+|\b[\da-f]{12,}\b|[-+]?\d[\d.]*(e[-+]?\d+)?/gi; // numbers and IDs

function getDisplayStatus({ status, feasible }) {
  if (status !== "succeeded" || feasible) return status;
  return feasible === false ? "infeasible" : "unknown feasibility";
}

// Returns null if the maximum is unknown, which sorts last.
const getMaxConstraint = ({ constraints }) =>
  constraints?.length && !constraints.includes(null) ? Math.max(...constraints) : null;

function buildColumns({ job, evaluations }, createActions) {
  const createStatusCell = (evaluation) => [
    createBadge(getDisplayStatus(evaluation)),
    isCoarse(job, evaluation) && [" ", createBadge("coarse")],
    evaluation.imported && h("span.soft", " imported"),
  ];
  const getMessage = (evaluation) => evaluation.retraction_reason ?? evaluation.error;
  return [
    { title: "#", value: ({ number }) => number },
    { title: "Status", value: getDisplayStatus, cell: createStatusCell },
    buildValueColumn(job),
    ...buildParameterColumns(job),
    ...buildOutputColumns(job, evaluations),
    evaluations.some(({ constraints }) => constraints?.length) && {
      title: "Constraints",
      value: getMaxConstraint,
      cell: ({ constraints }) => constraints?.map((constraint) => formatOutput(constraint, 4)).join(", "),
    },
    evaluations.some(getMessage) && { title: "Message", value: getMessage, cell: getMessage },
    createActions && { title: "", cell: (evaluation) => h("div.actions", createActions(evaluation)) },
  ].filter(Boolean);
}

// Messages that differ only in their numbers form one group. The largest groups come first.
function createErrorGroups(evaluations) {
  const failures = evaluations.filter(({ error }) => error);
  const groups = [...Map.groupBy(failures, ({ error }) => error.replace(VARIABLE_TEXT_PATTERN, "#")).values()];
  groups.sort((a, b) => b.length - a.length || b.at(-1).number - a.at(-1).number);
  function createGroup(group) {
    const { number, error } = group.at(-1);
    const label = group.length > 1 ? `${group.length} evaluations, most recently #${number}` : `Evaluation #${number}`;
    return h("div", h("p.soft", label), h("pre.bad", error));
  }
  const omittedCount = groups.length - MAX_ERROR_GROUPS;
  return [
    groups.slice(0, MAX_ERROR_GROUPS).map(createGroup),
    omittedCount > 0 && h("p.soft", `Other messages, listed in the table: ${omittedCount}.`),
  ];
}

// `createActions(evaluation)`, if given, returns the buttons of a row.
export function createEvaluationsCard(createActions) {
  const [table, errorGroups] = [createTable("Evaluations"), h("div.stack")];
  const [errorCard, tableCard] = [
    createCard("Errors", null, errorGroups),
    createCard("Evaluations", null, table.element),
  ];
  let renderedData;
  function show(data) {
    if (data === renderedData) return;
    renderedData = data;
    setChildren(errorGroups, createErrorGroups(data.evaluations));
    errorCard.hidden = !errorGroups.children.length;
    tableCard.hidden = !data.evaluations.length;
    table.show(data.evaluations.toReversed(), buildColumns(data, createActions));
  }
  return { element: [errorCard, tableCard], show };
}
