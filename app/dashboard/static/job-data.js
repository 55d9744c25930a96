// Values derived from the API's job and evaluation documents.

import { formatValue, roundDirected } from "./dom.js";

export const getBestPoint = ({ result }) => result?.minimizer ?? result?.maximizer;
export const getBound = ({ result }) => result?.lower_bound ?? result?.upper_bound;
export const getObjectives = (job) => job.outputs.filter(({ direction }) => direction);
export const hasSeveralObjectives = (job) => getObjectives(job).length > 1;
export const isCalibration = (job) => job.outputs.some(({ measured }) => measured != null);
export const getValueName = (job) => getObjectives(job)[0]?.name ?? (isCalibration(job) ? "Sum of squares" : "Value");
export const getFidelity = (job) => job.parameters.find(({ type }) => type === "fidelity");
export const getSpentBudget = (job) => (getFidelity(job) ? job.progress.cost : job.progress.completed);

export const isVariable = (parameter) =>
  parameter.choices ? parameter.choices.length > 1 : parameter.low !== parameter.high;

// Returns undefined for an absent `name`, even one such as "constructor".
export const getEntry = (entries, name) => (entries && Object.hasOwn(entries, name) ? entries[name] : undefined);

export function isCoarse(job, { x }) {
  const fidelity = getFidelity(job);
  return fidelity !== undefined && x[fidelity.name] !== fidelity.choices.at(-1);
}

// Returns the category of a successful evaluation. Only a "feasible" one can be the best point.
export function classifyResult(job, evaluation) {
  if (isCoarse(job, evaluation)) return "coarse";
  return evaluation.feasible === null ? "unknown" : evaluation.feasible ? "feasible" : "infeasible";
}

// Formats a number, a list of numbers, or the { length, digest } reference of a long list.
export function formatOutput(content, digits = 6) {
  if (content === undefined) return "";
  if (content === null) return "unknown";
  if (typeof content !== "object") return formatValue(content, digits);
  if (!Array.isArray(content) || content.length > 4) return `${content.length.toLocaleString()} values`;
  return content.map((element) => formatOutput(element, 4)).join(", ");
}

export function formatLimits({ min, max, tolerance }) {
  if (tolerance != null) return `= ${min} ± ${tolerance}`;
  return [min != null && `≥ ${min}`, max != null && `≤ ${max}`].filter(Boolean).join(", ");
}

// Returns the number of significant digits that distinguishes the best value from the bound.
export function countValueDigits(job) {
  const [value, gap] = [getBestPoint(job)?.value, job.result?.gap];
  const required = value && gap ? Math.ceil(Math.log10(Math.abs(value)) - Math.log10(gap)) + 2 : 0;
  return Math.min(Math.max(required, 7), 17);
}

export const formatBestValue = (job) => formatValue(getBestPoint(job)?.value, countValueDigits(job));

// The bound is rounded away from the best value, so that it is never overstated.
export function formatBound(job) {
  const [bound, digits] = [getBound(job), countValueDigits(job)];
  const roundingMode = job.direction === "maximize" ? "ceil" : "floor";
  return formatValue(bound && roundDirected(bound.value, digits, roundingMode), digits);
}
