// Groups of form controls that read as JSON, and the display of the API's field errors beside them.

import { createField, h, setChildren } from "./dom.js";

/* A field is { key, label } with these optional properties:
 *   options          for a select, the value of each option by its label
 *   parse, format    convert text to a value, and a value to text
 *   isVisible        receives the values of the preceding fields; a hidden field has no value
 *   isWide, tag, attributes
 */
export const defineNumberField = (key, label, attributes, overrides) => ({
  key,
  label,
  parse: Number,
  attributes: { type: "number", step: "any", ...attributes },
  ...overrides,
});

function createControl({ options, tag = "input", attributes, format = String }, initialValue) {
  if (options) {
    const select = h(
      "select",
      attributes ?? {},
      Object.keys(options).map((label) => h("option", label)),
    );
    return Object.assign(select, { selectedIndex: Math.max(Object.values(options).indexOf(initialValue), 0) });
  }
  const control = h(tag, { autocomplete: "off", spellcheck: "false", ...attributes });
  return Object.assign(control, { value: initialValue == null ? "" : format(initialValue) });
}

// Returns { element, controls, readValues }. `readValues` also updates each control's visibility and validity.
export function createFieldGroup(label, fields, initialValues = {}) {
  const controls = new Map(fields.map((field) => [field.key, createControl(field, initialValues[field.key])]));
  const initialTexts = new Map([...controls].map(([key, control]) => [key, control.value]));

  // An unedited field returns its initial value, which its text may only abbreviate.
  function readValue({ key, options, parse = String }) {
    const control = controls.get(key);
    control.setCustomValidity("");
    if (options) return Object.values(options)[control.selectedIndex];
    if (control.value === initialTexts.get(key)) return initialValues[key] ?? undefined;
    try {
      return control.value.trim() ? parse(control.value.trim()) : undefined;
    } catch (error) {
      control.setCustomValidity(error.message);
    }
  }

  function readValues(context = {}) {
    const values = {};
    for (const field of fields) {
      const control = controls.get(field.key);
      control.parentElement.hidden = control.disabled = field.isVisible?.({ ...context, ...values }) === false;
      const value = control.disabled ? undefined : readValue(field);
      if (value !== undefined) values[field.key] = value;
    }
    return values;
  }

  const labels = fields.map((field) => createField(field.label, controls.get(field.key), field.isWide));
  return { element: h("fieldset.fields", { "aria-label": label }, labels), controls, readValues };
}

export function clearFieldErrors(form) {
  form.querySelectorAll(".field-error").forEach((message) => message.remove());
  form.querySelectorAll("[aria-invalid]").forEach((control) => (control.ariaInvalid = null));
}

// Shows each of the API's field errors below the control that `findControl(path)` returns, and others in `output`.
export function showFieldErrors(error, findControl, output) {
  const invalidControls = [];
  const messages = [];
  for (const { field, message } of error.errors?.length ? error.errors : [{ message: error.message }]) {
    const control = field && findControl(field);
    if (!control || control.disabled) {
      messages.push(h("p.bad.lines", field ? `${field}: ${message}` : message));
      continue;
    }
    const label = control.parentElement.firstChild.textContent;
    control.closest(".fields").append(h("p.bad.lines.field-error", { role: "alert" }, `${label}: ${message}`));
    control.ariaInvalid = "true";
    invalidControls.push(control);
  }
  setChildren(output, messages);
  const [control] = invalidControls;
  control?.closest("details")?.setAttribute("open", "");
  control?.focus({ preventScroll: true });
  (control ?? output).scrollIntoView({ block: "center" });
}
