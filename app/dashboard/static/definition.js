// A job's definition: its parameters, outputs and settings.

import { createCard, formatTime, h, setChildren } from "./dom.js";
import { formatLimits, formatOutput } from "./job-data.js";
import { formatChoices, formatConditions } from "./syntax.js";
import { createStaticTable } from "./table.js";

function formatRange({ choices, costs, low, high, scale, step }) {
  if (choices) return formatChoices(choices) + (costs ? ` (costs ${costs.join(", ")})` : "");
  if (low === high) return `fixed at ${low}`;
  return [`${low} to ${high}`, scale === "log" && "log scale", step && `step ${step}`].filter(Boolean).join(", ");
}

function formatRole(output) {
  const measurement = output.measured != null && `fit to ${formatOutput(output.measured)}`;
  const stdError = output.std_error != null && `std. error ${formatOutput(output.std_error)}`;
  return [output.direction, measurement, stdError, formatLimits(output)].filter(Boolean).join("; ") || "recorded only";
}

function listSettings(job) {
  const { objective } = job;
  const formatConstraint = (constraint) => {
    const terms = Object.entries(constraint.coefficients).map(([name, coefficient]) => `${coefficient}·${name}`);
    return `${terms.join(" + ")} ${formatLimits(constraint)}`;
  };
  return [
    ["Job ID", job.id],
    ["Endpoint", objective?.url ?? "none: workers, or ask and tell"],
    ["UM-Bridge model", objective?.model],
    ["Headers", objective?.header_names.join(", ") || null],
    ["Timeout, s", objective?.timeout],
    ["Direction", job.direction],
    ["Budget", job.budget],
    ["Concurrency", job.concurrency],
    ["Gap tolerance", job.tolerance],
    ["Local tolerance", job.local_tolerance],
    ["Target value", job.target_value],
    ["Deadline", job.deadline && formatTime(job.deadline)],
    ["Noisy", job.noisy],
    ["Method", job.method],
    ...Object.entries(job.assume ?? {}).map(([name, value]) => [`Assumed ${name}`, value]),
    ...job.constraints.map((constraint) => ["Linear constraint", formatConstraint(constraint)]),
  ].filter(([, value]) => value != null);
}

export function createDefinitionCard(job) {
  const nameColumn = (title) => ({ title, value: ({ name }) => name });
  const parameterColumns = [
    nameColumn("Parameter"),
    { title: "Type", value: ({ type }) => type },
    { title: "Range", value: formatRange },
  ];
  if (job.parameters.some((parameter) => parameter.active_if))
    parameterColumns.push({ title: "Active if", value: (parameter) => formatConditions(parameter.active_if ?? {}) });
  const outputColumns = [nameColumn("Output"), { title: "Role", value: formatRole }];
  const tables = h(
    "div.stack",
    createStaticTable("Parameter definitions", parameterColumns, job.parameters),
    job.outputs.length > 0 && createStaticTable("Output definitions", outputColumns, job.outputs),
  );
  const settings = h("tbody");
  let renderedSettings;
  function show(data) {
    const entries = listSettings(data.job);
    if (renderedSettings === JSON.stringify(entries)) return;
    renderedSettings = JSON.stringify(entries);
    setChildren(
      settings,
      entries.map(([name, value]) => h("tr", h("th", { scope: "row" }, name), h("td", String(value)))),
    );
  }
  const settingsTable = h("table.entries", { "aria-label": "Settings" }, settings);
  return { element: createCard("Definition", null, h("div.halves", tables, h("div", settingsTable))), show };
}
