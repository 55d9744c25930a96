// The forms that upload a table or a model file.

import { fetchJson } from "./api.js";
import {
  createCard,
  createField,
  createHandler,
  createOptions,
  getDisplayName,
  h,
  setChildren,
  showNotification,
} from "./dom.js";
import { clearFieldErrors, createFieldGroup, showFieldErrors } from "./form.js";
import { parseNames } from "./syntax.js";

const HEADER_SCAN_BYTES = 65536;
const HEADER_SCAN_LINES = 20;

const NAME_FIELD = { key: "name", label: "Model name", attributes: { placeholder: "the file's name" }, isWide: true };
const TRAINING_FIELDS = [
  { key: "target", label: "Column to predict", attributes: { required: true, list: "columns" }, isWide: true },
  {
    key: "task",
    label: "Task",
    options: {
      automatic: undefined,
      classification: "classification",
      regression: "regression",
      nonnegative: "nonnegative",
    },
    isWide: true,
  },
  { key: "ignore", label: "Columns to ignore, separated by commas", parse: parseNames, isWide: true },
  { key: "categorical", label: "Numeric columns that are categories", parse: parseNames, isWide: true },
  NAME_FIELD,
];
const READER_FIELDS = [
  { key: "encoding", label: "Encoding", attributes: { placeholder: "utf-8" } },
  { key: "decimal", label: "Decimal mark", options: { automatic: undefined, point: ".", comma: "," } },
  { key: "sheet", label: "Sheet", attributes: { placeholder: "automatic" } },
  { key: "columns", label: "Column names, if there is no header", parse: parseNames, isWide: true },
];

const rewordApiMessage = (message) => message.replace(/give task=(\w+)/, "set Task to $1");

// Returns { form, fileInput }. `submit` receives the FormData. `isTable` adds the table reader's options.
export function createUploadForm({ fileLabel, submitLabel, fields = [], isTable, submit }) {
  const fileInput = h("input", { type: "file", required: true });
  const [options, readerOptions] = [
    createFieldGroup("Options", fields),
    createFieldGroup("File format", READER_FIELDS),
  ];
  const controls = new Map([["file", fileInput], ...options.controls, ...readerOptions.controls]);
  const outcome = h("div.stack", { role: "alert" });
  async function submitForm() {
    const body = new FormData();
    for (const [key, value] of Object.entries({ ...options.readValues(), ...readerOptions.readValues() }))
      [value].flat().forEach((item) => body.append(key, item));
    body.append("file", fileInput.files[0]);
    clearFieldErrors(form);
    setChildren(outcome, h("p.soft", "Uploading…"));
    try {
      await submit(body);
      setChildren(outcome);
    } catch (error) {
      if (!form.isConnected) throw error;
      if (error.isFileStale) fileInput.value = "";
      error.errors?.forEach((fieldError) => (fieldError.message = rewordApiMessage(fieldError.message)));
      error.message = rewordApiMessage(error.message);
      showFieldErrors(error, (field) => controls.get(field.split("[")[0]), outcome);
    }
  }
  const form = h(
    "form.stack",
    { onsubmit: createHandler(submitForm) },
    h("div.fields", createField(fileLabel, fileInput, true)),
    fields.length > 0 && options.element,
    isTable && h("details", h("summary", "File format"), readerOptions.element),
    outcome,
    h("div.row", h("button.primary", submitLabel)),
  );
  return { form, fileInput };
}

// Returns suggestions only. The header is taken to be the first line with the most cells, which skips a title.
async function suggestColumns(file) {
  const text = (await file?.slice(0, HEADER_SCAN_BYTES).text()) ?? "";
  if (/[\0\ufffd]/.test(text.slice(0, -1))) return [];
  const separator = /[;\t]/.test(text) ? /[;\t]/ : ",";
  const lines = text.split(/[\r\n]+/, HEADER_SCAN_LINES);
  const rows = lines.map((line) =>
    line
      .split(separator)
      .map((cell) => cell.trim().replaceAll('"', ""))
      .filter(Boolean),
  );
  return rows.reduce((widest, row) => (row.length > widest.length ? row : widest));
}

export function renderNewModelPage(main, signal) {
  // If the user has navigated away during the upload, the current page stays.
  const createSubmitAction = (route) => async (body) => {
    if (!body.has("name"))
      body.set(
        "name",
        body
          .get("file")
          .name.replace(/(?<=.)\.\w+$/, "")
          .slice(0, 200),
      );
    const model = await fetchJson(route, { body });
    if (signal.aborted) showNotification(`The upload for the model "${getDisplayName(model)}" has finished.`);
    else location.hash = `#/models/${model.id}`;
  };
  const training = createUploadForm({
    fileLabel: "Table",
    submitLabel: "Train",
    fields: TRAINING_FIELDS,
    isTable: true,
    submit: createSubmitAction("models"),
  });
  const importing = createUploadForm({
    fileLabel: "Model file",
    submitLabel: "Import",
    fields: [NAME_FIELD],
    submit: createSubmitAction("models/import"),
  });
  const suggestions = h("datalist", { id: "columns" });
  training.fileInput.addEventListener("change", async ({ target }) =>
    setChildren(suggestions, createOptions(await suggestColumns(target.files[0]))),
  );
  setChildren(
    main,
    h("h1", "New model"),
    h(
      "div.halves",
      createCard(
        "Train on a table",
        "CSV, Excel or Parquet. The hyperparameters are selected from the data.",
        training.form,
        suggestions,
      ),
      createCard("Import a model file", "A file that was downloaded from this service or another.", importing.form),
    ),
  );
}
