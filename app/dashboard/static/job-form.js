// The form that creates, clones or edits a job.

import { fetchJson } from "./api.js";
import {
  createButton,
  createCard,
  createHandler,
  getDisplayName,
  h,
  saveBlob,
  setChildren,
  showNotification,
} from "./dom.js";
import { clearFieldErrors, createFieldGroup, showFieldErrors } from "./form.js";
import { formatCurlCommand, formatJobFile } from "./job-export.js";
import {
  ASSUMPTION_FIELDS,
  ENDPOINT_FIELDS,
  EXTRA_FIELDS,
  OUTPUT_FIELDS,
  PARAMETER_FIELDS,
  SETTING_FIELDS,
  STOP_FIELDS,
  getExtraSettings,
  toOutputSpec,
  toOutputValues,
} from "./job-fields.js";

const buildDefaultParameter = (number) => ({ name: `x${number}`, low: 0, high: 1 });
const DEFAULT_JOB = {
  parameters: [1, 2].map(buildDefaultParameter),
  outputs: [],
  budget: 50,
  objective: { protocol: "json" },
};

// Returns a list of field groups with Add and Remove buttons. `buildDefault(number)` returns a new group's values.
function createGroupList(label, addLabel, fields, initialItems, buildDefault) {
  const [groups, container] = [[], h("div.stack.groups")];
  const notifyChange = () => container.dispatchEvent(new Event("input", { bubbles: true }));
  let addedCount = 0;
  function addGroup(values) {
    const group = createFieldGroup(label, fields, values);
    function removeGroup() {
      groups.splice(groups.indexOf(group), 1);
      group.element.remove();
      addButton.focus();
      notifyChange();
    }
    group.element.append(createButton("Remove", removeGroup));
    groups.push(group);
    container.append(group.element);
    addedCount++;
    return group;
  }
  const addButton = createButton(addLabel, () => {
    addGroup(buildDefault(addedCount + 1))
      .controls.get("name")
      .select();
    notifyChange();
  });
  initialItems.forEach(addGroup);
  return {
    elements: [container, h("div.row", addButton)],
    groups,
    readItems: () => groups.map((group) => group.readValues()),
  };
}

// Returns the form's cards for `job`, with functions that read its definition and find the control of an API field.
function createJobFields(job, isEditing, endpointCheck) {
  const parameters = createGroupList(
    "Parameter",
    "Add a parameter",
    PARAMETER_FIELDS,
    job.parameters,
    buildDefaultParameter,
  );
  const outputs = createGroupList(
    "Output",
    "Add an output",
    OUTPUT_FIELDS,
    job.outputs.map(toOutputValues),
    (number) => ({ name: `y${number}` }),
  );
  const objective = createFieldGroup("Endpoint", ENDPOINT_FIELDS, job.objective ?? {});
  const settings = createFieldGroup("Settings", SETTING_FIELDS, job);
  const stops = createFieldGroup("Stopping criteria", STOP_FIELDS, job);
  const assume = createFieldGroup("Assumptions", ASSUMPTION_FIELDS, job.assume ?? {});
  const extra = createFieldGroup("Other fields", EXTRA_FIELDS, { extra: job.id && getExtraSettings(job) });
  objective.controls.get("protocol").parentElement.inert = isEditing;

  function readSpec() {
    const outputSpecs = outputs.readItems().map(toOutputSpec);
    const hasOutputObjective = outputSpecs.some(({ direction, measured }) => direction || measured !== undefined);
    const [endpoint, assumptions] = [objective.readValues({ isEditing }), assume.readValues()];
    return {
      ...settings.readValues({ hasOutputObjective, isEditing }),
      parameters: parameters.readItems(),
      outputs: outputSpecs.length ? outputSpecs : undefined,
      objective: endpoint.protocol && endpoint,
      ...stops.readValues(),
      assume: Object.keys(assumptions).length ? assumptions : undefined,
      ...extra.readValues().extra,
    };
  }

  function findControl(path) {
    const [name, ...keys] = path.split(/[.[\]]+/);
    if (name === "parameters" || name === "outputs") {
      const controls = { parameters, outputs }[name].groups[keys[0]]?.controls;
      return controls?.get(keys[1] === "direction" ? "role" : keys[1]) ?? controls?.get("name");
    }
    if (name === "objective" || name === "assume") return { objective, assume }[name].controls.get(keys[0]);
    if (name in (extra.readValues().extra ?? {})) return extra.controls.get("extra");
    return settings.controls.get(name) ?? stops.controls.get(name);
  }

  const advanced = h(
    "div.stack",
    h("p.soft", "What is known about the objective tightens the bound, or proves it."),
    assume.element,
    !isEditing && extra.element,
  );
  const cards = [
    !isEditing && createCard("Parameters", null, parameters.elements),
    createCard(
      "Outputs",
      "Optional. An output is an objective (at most four), a constraint, a curve to fit to measurements, or a record.",
      outputs.elements,
    ),
    (!isEditing || job.objective) &&
      createCard(
        "Evaluation",
        'An HTTP endpoint receives a POST of {"x": {…}}, and returns {"value": 3.2} or {"outputs": {…}}.',
        objective.element,
        endpointCheck,
      ),
    createCard(
      "Budget",
      "Plan on 20 to 50 evaluations for each parameter. The budget can be extended later.",
      settings.element,
    ),
    createCard(
      "Stopping criteria",
      "Optional. The gap is between the best value and the bound. The local tolerance applies to the best basin only.",
      stops.element,
    ),
    h("details.card", h("summary", "Advanced"), advanced),
  ];
  return { cards, readSpec, findControl };
}

// `submitSpec(spec)` resolves to the job, whose page then opens unless the user has navigated away.
function createJobForm({ cards, readSpec, findControl }, submitLabel, submitSpec, signal) {
  const errorOutput = h("div.stack", { role: "alert" });
  async function submitForm() {
    clearFieldErrors(form);
    setChildren(errorOutput);
    try {
      const job = await submitSpec(readSpec());
      if (signal.aborted) showNotification(`The job "${getDisplayName(job)}" was saved.`);
      else location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      if (signal.aborted) throw error;
      showFieldErrors(error, findControl, errorOutput);
    }
  }
  const form = h(
    "form.stack",
    { oninput: readSpec, onsubmit: createHandler(submitForm) },
    cards,
    errorOutput,
    h("div.row", h("button.primary", submitLabel)),
  );
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  readSpec();
  return form;
}

// The result is cleared when the checked fields change, and a response for outdated fields is discarded.
function createEndpointCheck(getFields) {
  const result = h("div.stack", { role: "status" });
  let checkedRequest;
  function serializeRequest() {
    const { objective, parameters, outputs, first_guess } = getFields().readSpec();
    return JSON.stringify({ objective, parameters, outputs, first_guess });
  }
  async function checkEndpoint() {
    if (!button.form.reportValidity()) return;
    clearFieldErrors(button.form);
    const request = (checkedRequest = serializeRequest());
    setChildren(result, h("p.soft", "Waiting for one evaluation…"));
    try {
      const { ok, explanation, x } = await fetchJson("endpoints/check", { body: JSON.parse(request) });
      if (request !== checkedRequest) return;
      setChildren(
        result,
        h(ok ? "p.good" : "p.bad.lines", explanation),
        h("p.soft", `Point sent: ${JSON.stringify(x)}`),
      );
    } catch (error) {
      if (request === checkedRequest) showFieldErrors(error, getFields().findControl, result);
    }
  }
  function update(spec) {
    button.hidden = !spec.objective;
    if (checkedRequest === undefined || checkedRequest === serializeRequest()) return;
    checkedRequest = undefined;
    setChildren(result);
  }
  const button = createButton("Check the endpoint", checkEndpoint);
  return { elements: [h("div.row", button), result], update };
}

// Returns job `id`. Long measurements, which it holds as references, are restored if the fit lists them whole.
async function fetchJobToClone(id, signal) {
  const job = await fetchJson(`jobs/${id}`, { signal });
  const listReferenceKeys = (output) => ["measured", "std_error"].filter((key) => output[key]?.digest);
  if (!job.outputs.flatMap(listReferenceKeys).length) return job;
  const { curves } = await fetchJson(`jobs/${id}/fit`, { signal });
  for (const output of job.outputs) {
    const curve = curves.find(({ name, length, indices }) => name === output.name && indices.length === length);
    listReferenceKeys(output).forEach((key) => (output[key] = curve?.[key] ?? output[key]));
  }
  return job;
}

function createCloneCard(job, reuseCheckbox) {
  const secretsNote =
    job.objective &&
    "The service does not return an endpoint's headers, URL password and query, or UM-Bridge settings. Enter them again.";
  const label = h(
    "label.checkbox",
    reuseCheckbox,
    "Reuse its results, which cost no budget. The ranges and outputs may differ.",
  );
  return createCard(`Clone of ${getDisplayName(job)}`, secretsNote, label);
}

// With `sourceId`, the form starts from that job's definition.
export async function renderNewJobPage(main, signal, sourceId) {
  const job = sourceId ? await fetchJobToClone(sourceId, signal) : DEFAULT_JOB;
  const endpointCheck = createEndpointCheck(() => fields);
  const fields = createJobFields(job, false, endpointCheck.elements);
  const reuseCheckbox = h("input", { type: "checkbox", checked: Boolean(sourceId) });
  const readSpec = () => ({ ...fields.readSpec(), ...(reuseCheckbox.checked && { from_job: sourceId }) });
  const cards = [Boolean(sourceId) && createCloneCard(job, reuseCheckbox), fields.cards];
  const form = createJobForm(
    { ...fields, cards, readSpec },
    "Create the job",
    (body) => fetchJson("jobs", { body }),
    signal,
  );

  const [command, jobFile] = [h("pre", { "aria-label": "curl command" }), h("pre", { "aria-label": "Job file" })];
  function updatePreviews() {
    const spec = readSpec();
    endpointCheck.update(spec);
    [command.textContent, jobFile.textContent] = [formatCurlCommand(spec), formatJobFile(spec)];
  }
  async function copyCommand() {
    getSelection().selectAllChildren(command);
    await navigator.clipboard?.writeText(command.textContent);
    showNotification(navigator.clipboard ? "Copied." : "The command is selected, ready to copy.");
  }
  const downloadJobFile = () => saveBlob(new Blob([jobFile.textContent]), "job.toml");
  const previews = h(
    "div.stack.previews",
    createCard(
      "As a job file",
      "For kernelsos run or kernelsos submit.",
      jobFile,
      h("div.row", createButton("Download", downloadJobFile)),
    ),
    createCard("As a curl command", null, command, h("div.row", createButton("Copy", copyCommand))),
  );
  form.addEventListener("input", updatePreviews);
  updatePreviews();
  setChildren(main, h("h1", "New job"), h("div.halves", form, previews));
}

// Returns the members of `edited` that differ from those of `original`. A removed member is null.
function computeChanges(original, edited) {
  const names = Object.keys({ ...original, ...edited });
  const changedNames = names.filter((name) => JSON.stringify(original[name]) !== JSON.stringify(edited[name]));
  return Object.fromEntries(changedNames.map((name) => [name, edited[name] ?? null]));
}

// Only the edited fields are sent, since the job's document omits the secrets of its endpoint.
export async function renderEditJobPage(main, signal, id) {
  const job = await fetchJson(`jobs/${id}`, { signal });
  const fields = createJobFields(job, true);
  const original = fields.readSpec();
  function saveChanges(spec) {
    const body = computeChanges(original, spec);
    if (body.objective) body.objective = computeChanges(original.objective, spec.objective);
    if (body.outputs === null) body.outputs = [];
    return fetchJson(`jobs/${id}`, { method: "PATCH", body });
  }
  const hint = h(
    "p.soft",
    "A change of outputs applies to the stored results at no cost. To change the parameters, clone the job.",
    job.objective && " A new URL replaces the stored password and query, and new headers replace the stored ones.",
  );
  setChildren(main, h("h1", `Edit ${getDisplayName(job)}`), hint, createJobForm(fields, "Save", saveChanges, signal));
}
