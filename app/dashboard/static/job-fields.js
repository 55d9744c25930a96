// The fields of the job form, and their conversion to and from the API's job definition.

import { defineNumberField } from "./form.js";
import {
  formatChoices,
  formatConditions,
  formatNumbers,
  parseChoices,
  parseConditions,
  parseHeaders,
  parseJsonObject,
  parseNumberOrList,
  parseNumbers,
} from "./syntax.js";

const REQUIRED = { required: true };
const NAME_FIELD = { key: "name", label: "Name", attributes: REQUIRED };
const JSON_FIELD = { tag: "textarea", parse: parseJsonObject, format: JSON.stringify, isWide: true };
const NUMBERS_FIELD = { tag: "textarea", parse: parseNumberOrList, format: formatNumbers, isWide: true };

const isNumeric = ({ type }) => type === "float" || type === "integer";
const hasLimits = ({ role }) => role !== "record";
const isMeasured = ({ role }) => role === "fit";
const hasEndpoint = ({ protocol }) => protocol !== undefined;
const isUmBridge = ({ protocol }) => protocol === "umbridge";
const isNewUmBridge = (values) => isUmBridge(values) && !values.isEditing;

export const PARAMETER_FIELDS = [
  NAME_FIELD,
  {
    key: "type",
    label: "Type",
    options: { float: "float", integer: "integer", categorical: "categorical", fidelity: "fidelity" },
  },
  defineNumberField("low", "Low", REQUIRED, { isVisible: isNumeric }),
  defineNumberField("high", "High", REQUIRED, { isVisible: isNumeric }),
  { key: "scale", label: "Scale", options: { linear: undefined, log: "log" }, isVisible: isNumeric },
  defineNumberField("step", "Step", { placeholder: "optional" }, { isVisible: isNumeric }),
  {
    key: "choices",
    label: "Choices, separated by commas",
    attributes: { required: true, placeholder: "16, 32, 64" },
    parse: parseChoices,
    format: formatChoices,
    isVisible: (values) => !isNumeric(values),
    isWide: true,
  },
  {
    key: "costs",
    label: "Costs (the last choice is the target)",
    attributes: { required: true, placeholder: "1, 4, 16" },
    parse: parseNumbers,
    format: formatNumbers,
    isVisible: ({ type }) => type === "fidelity",
    isWide: true,
  },
  {
    key: "active_if",
    label: "Active if",
    attributes: { placeholder: "always, or: filter = notch, lead" },
    parse: parseConditions,
    format: formatConditions,
    isVisible: ({ type }) => type !== "fidelity",
    isWide: true,
  },
];

export const OUTPUT_FIELDS = [
  NAME_FIELD,
  {
    key: "role",
    label: "Role",
    options: { minimize: "minimize", maximize: "maximize", constraint: "constraint", fit: "fit", record: "record" },
  },
  defineNumberField("min", "Min", { placeholder: "optional" }, { isVisible: hasLimits }),
  defineNumberField("max", "Max", { placeholder: "optional" }, { isVisible: hasLimits }),
  defineNumberField("tolerance", "Equality tolerance", REQUIRED, {
    isVisible: ({ min, max }) => min !== undefined && min === max,
  }),
  {
    ...NUMBERS_FIELD,
    key: "measured",
    label: "Measured values",
    attributes: { required: true, placeholder: "0.1, 0.4, 0.9, or paste a column" },
    isVisible: isMeasured,
  },
  {
    ...NUMBERS_FIELD,
    key: "std_error",
    label: "Standard error",
    attributes: { placeholder: "one number or a list; 1 by default" },
    isVisible: isMeasured,
  },
];

export function toOutputValues(output) {
  const passiveRole = output.min != null || output.max != null ? "constraint" : "record";
  return { ...output, role: output.direction ?? (output.measured != null ? "fit" : passiveRole) };
}

export const toOutputSpec = ({ name, role, ...values }) => ({
  name,
  ...(["minimize", "maximize"].includes(role) && { direction: role }),
  ...values,
});

export const ENDPOINT_FIELDS = [
  {
    key: "protocol",
    label: "Connection",
    options: { "HTTP endpoint": "json", "UM-Bridge model": "umbridge", "Workers, or ask and tell": undefined },
    isWide: true,
  },
  {
    key: "url",
    label: "URL",
    attributes: { type: "url", required: true, placeholder: "http://127.0.0.1:9000/" },
    isVisible: hasEndpoint,
    isWide: true,
  },
  defineNumberField("timeout", "Timeout, s", { min: 0, placeholder: "none" }, { isVisible: hasEndpoint }),
  {
    key: "headers",
    label: "Headers",
    tag: "textarea",
    attributes: { placeholder: "Authorization: Bearer …" },
    parse: parseHeaders,
    isVisible: hasEndpoint,
    isWide: true,
  },
  { key: "model", label: "Model name", attributes: REQUIRED, isVisible: isNewUmBridge },
  defineNumberField("output", "Index of the value", { min: 0, step: 1, placeholder: 0 }, { isVisible: isNewUmBridge }),
  { key: "constraint_outputs", label: "Constraint indices", parse: parseNumbers, isVisible: isNewUmBridge },
  { ...JSON_FIELD, key: "config", label: "Model config (JSON)", isVisible: isNewUmBridge },
];

function formatLocalTime(time) {
  const date = new Date(time);
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
}

export const SETTING_FIELDS = [
  { key: "name", label: "Job name", attributes: { placeholder: "optional" }, isWide: true },
  {
    key: "direction",
    label: "Direction",
    options: { minimize: "minimize", maximize: "maximize" },
    isVisible: ({ hasOutputObjective, isEditing }) => !hasOutputObjective && !isEditing,
  },
  defineNumberField("budget", "Budget", { required: true, min: 1, step: 1 }),
  defineNumberField("concurrency", "Concurrency", { min: 1, step: 1, placeholder: "default" }),
];

export const STOP_FIELDS = [
  defineNumberField("tolerance", "Gap tolerance", { min: 0 }),
  defineNumberField("local_tolerance", "Local tolerance", { min: 0 }),
  defineNumberField("target_value", "Target value"),
  {
    key: "deadline",
    label: "Deadline, local time",
    attributes: { type: "datetime-local" },
    parse: (text) => new Date(text).toISOString(),
    format: formatLocalTime,
    isWide: true,
  },
];

export const ASSUMPTION_FIELDS = [
  defineNumberField("min_value", "Lowest possible value"),
  defineNumberField("max_value", "Highest possible value"),
  defineNumberField("lipschitz", "Lipschitz constant", { min: 0 }),
  defineNumberField("curvature", "Curvature", { min: 0 }),
  defineNumberField("polynomial_degree", "Polynomial degree", { min: 0, step: 1 }),
  defineNumberField("value_error", "Rounding error", { min: 0 }),
];

export const EXTRA_FIELDS = [
  { ...JSON_FIELD, key: "extra", label: "Other API fields (JSON)", attributes: { placeholder: '{"noisy": true}' } },
];

// Returns the settings of `job` that have no control of their own and differ from their defaults.
export function getExtraSettings(job) {
  const defaults = { constraints: [], noisy: null, first_guess: null, method: "auto", ksos: null, backend: "native" };
  const names = Object.keys(defaults).filter((name) => JSON.stringify(job[name]) !== JSON.stringify(defaults[name]));
  return names.length ? Object.fromEntries(names.map((name) => [name, job[name]])) : undefined;
}
