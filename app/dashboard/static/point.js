// The parameters and outputs of evaluated points, as tables and as table columns.

import { formatValue, h } from "./dom.js";
import { countValueDigits, formatLimits, formatOutput, getEntry, getObjectives, getValueName } from "./job-data.js";

const MAX_OUTPUT_COLUMNS = 50;

function createEntryTable(label, entries, getNote = () => null) {
  const createRow = ([name, content]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name, getNote(name)),
      h("td", { title: typeof content === "object" ? null : content }, formatOutput(content, 8)),
    );
  return h("table.entries", { "aria-label": label }, h("tbody", entries.map(createRow)));
}

// Returns a heading, the parameters and the outputs of `point`. `activeConstraints` lists names to mark.
export function createPointDetails(job, title, point, activeConstraints = []) {
  const violations = point.violations ?? {};
  const outputs = new Map(Object.entries(point.outputs ?? {}));
  function createConstraintNote(name) {
    const limits = formatLimits(job.outputs.find((output) => output.name === name) ?? {});
    return [
      limits && ` (${limits})`,
      activeConstraints.includes(name) && [" ", h("span.status.active", "active")],
      Object.hasOwn(violations, name) && [" ", h("span.status.failed", "violated")],
    ];
  }
  return [
    h("h2", title),
    createEntryTable(title, Object.entries(point.x)),
    outputs.size > 0 && [h("h3", "Outputs"), createEntryTable(`${title}: outputs`, [...outputs], createConstraintNote)],
    point.violations && [h("h3", "Constraint violations"), createEntryTable("Violations", Object.entries(violations))],
  ];
}

export const buildValueColumn = (job) => ({
  title: getValueName(job),
  value: (point) => point.value,
  cell: (point) => formatValue(point.value, Math.max(9, countValueDigits(job))),
});

// An inactive parameter is absent from `x`, and has a blank cell.
export const buildParameterColumns = (job) =>
  job.parameters.map(({ name }) => ({
    title: name,
    value: ({ x }) => getEntry(x, name),
    cell: ({ x }) => formatValue(getEntry(x, name) ?? ""),
  }));

export const buildOutputColumn = (name) => ({
  title: name,
  value: ({ outputs }) => (typeof getEntry(outputs, name) === "number" ? outputs[name] : null),
  cell: ({ outputs }) => formatOutput(getEntry(outputs, name)),
});

// Returns a column for each declared or recorded output, except the first objective, which is the value column.
export function buildOutputColumns(job, evaluations) {
  const names = new Set(job.outputs.map(({ name }) => name));
  for (const { outputs } of evaluations) Object.keys(outputs ?? {}).forEach((name) => names.add(name));
  names.delete(getObjectives(job)[0]?.name);
  return [...names].slice(0, MAX_OUTPUT_COLUMNS).map(buildOutputColumn);
}
