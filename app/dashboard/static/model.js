// A model's page.

import { downloadFile, fetchJson, pollUntilDone, sendRequest } from "./api.js";
import {
  createBadge,
  createButton,
  createCard,
  createMetric,
  formatPercent,
  formatValue,
  getDisplayName,
  h,
  hasEnded,
  setChildren,
  showDialog,
} from "./dom.js";
import { createUploadForm } from "./model-form.js";
import { buildAxis, createPlot, getThemeColor } from "./plot.js";
import { createMatrix, createStaticTable } from "./table.js";

const MAX_CLASSES = 40; // a larger confusion matrix is unreadable
const MAX_PREVIEW_BYTES = 2 ** 25; // of a table whose predictions are also loaded as JSON

function describeModel({ status, message, progress, report, classes, target, rows }) {
  if (status === "failed") return `Training failed. ${message}`;
  if (status === "cancelled") return "Training was cancelled.";
  if (status !== "succeeded") return progress ? `Training: ${progress.stage}.` : "Queued for training.";
  const prefix = `Trained on ${rows.toLocaleString()} rows`;
  if (report?.held_out_error == null) return `${prefix} to predict ${target}. No rows were held out to test it.`;
  const quality = classes
    ? `predicts ${target} with an accuracy of ${formatPercent(1 - report.held_out_error)}`
    : `predicts ${target} with an RMS error of ${formatValue(report.held_out_error, 3)}`;
  return `${prefix}. On held-out rows, it ${quality}.`;
}

function createMetrics({ report, classes, columns, settings }) {
  if (!report) return null;
  const { held_out_error: error, held_out_loss: loss } = report;
  const scores = classes
    ? [
        createMetric("Accuracy, held out", formatPercent(1 - error), "best"),
        createMetric("Log loss, held out", formatValue(loss, 3)),
      ]
    : createMetric("RMS error, held out", formatValue(error, 4), "best");
  return h(
    "dl.figures",
    error != null && scores,
    createMetric("Columns used", columns.filter(({ kind }) => kind !== "unused").length),
    settings && createMetric("Kernel centers", settings.centers),
    createMetric("Converged", report.converged ? "Yes" : "No"),
  );
}

function createCalibrationCard({ report, classes }) {
  const bins = report.calibration,
    maxRowCount = Math.max(...bins.map(({ rows }) => rows));
  const chart = createPlot("Observed frequency against predicted probability");
  const ideal = { x: [0, 1], y: [0, 1], mode: "lines", hoverinfo: "skip" };
  const observed = {
    x: bins.map((bin) => bin.predicted),
    y: bins.map((bin) => bin.observed),
    customdata: bins.map((bin) => bin.rows),
    mode: "lines+markers",
    hovertemplate: "Predicted %{x:.1%}, observed %{y:.1%}, in %{customdata} rows<extra></extra>",
  };
  const buildFractionAxis = (title) => buildAxis(title, { range: [-0.04, 1.04], tickformat: ".0%" });
  chart.show(() => ({
    data: [
      { ...ideal, line: { color: getThemeColor("dot"), dash: "dot" } },
      {
        ...observed,
        line: { color: getThemeColor("best") },
        marker: { size: bins.map(({ rows }) => 6 + 14 * Math.sqrt(rows / maxRowCount)) },
      },
    ],
    layout: { xaxis: buildFractionAxis("Predicted probability"), yaxis: buildFractionAxis("Observed frequency") },
  }));
  const subject = classes.length === 2 ? `of ${classes[1]}` : "of each row's most probable class";
  return createCard(
    "Calibration",
    `On the dotted line, the probability ${subject} equals its observed frequency. Larger markers represent more rows.`,
    chart,
  );
}

function createConfusionCard({ report, classes }) {
  const totals = report.confusion.map((counts) => counts.reduce((sum, count) => sum + count, 0));
  const classIndices = [...classes.keys()]
    .sort((a, b) => totals[b] - totals[a])
    .slice(0, MAX_CLASSES)
    .sort((a, b) => a - b);
  function createCell(rowIndex, columnIndex) {
    const [i, j] = [classIndices[rowIndex], classIndices[columnIndex]];
    const count = report.confusion[i][j];
    return h(i === j ? "td.positive" : "td", { style: `--share: ${Math.sqrt(count / (totals[i] || 1))}` }, count);
  }
  const truncationNote = classIndices.length < classes.length ? `, for the ${MAX_CLASSES} most frequent` : "";
  return createCard(
    "Confusion matrix",
    `A row for each true class and a column for each predicted one${truncationNote}.`,
    createMatrix(
      "Confusion matrix",
      classIndices.map((index) => classes[index]),
      createCell,
    ),
  );
}

function createColumnsCard({ columns }) {
  const tableColumns = [
    { title: "Column", value: ({ name }) => name },
    { title: "Type", value: ({ kind }) => kind },
  ];
  return createCard(
    "Columns",
    "A table to predict needs every column that is not unused.",
    createStaticTable("Columns", tableColumns, columns),
  );
}

// An empty row, or a row of units, has a null prediction.
function createPredictionPreview({ values, labels, probabilities, notes }) {
  const rows = (values ?? labels).map((prediction, index) => ({ prediction, index }));
  const getProbability = ({ index }) => probabilities[index] && Math.max(...probabilities[index]);
  const columns = [
    { title: "Row", value: ({ index }) => index + 1 },
    {
      title: "Prediction",
      value: ({ prediction }) => prediction,
      cell: ({ prediction }) => formatValue(prediction ?? "none: the row has no data"),
    },
    probabilities && {
      title: "Probability",
      value: getProbability,
      cell: (row) => formatValue(getProbability(row), 3),
    },
  ].filter(Boolean);
  return [
    h(
      "ul.remarks",
      notes.map((note) => h("li", note)),
    ),
    createStaticTable("Predictions", columns, rows),
  ];
}

function createPredictCard(path) {
  const outcome = h("div.stack", { role: "status" });
  // The CSV response has no notes, so the preview requests JSON.
  async function predictFile(body) {
    setChildren(outcome);
    const file = body.get("file");
    const name = `${file.name.replace(/\..*/, "")}-predictions.csv`;
    await downloadFile(`${path}/predict`, name, { body, accept: "text/csv" });
    const preview =
      file.size <= MAX_PREVIEW_BYTES
        ? createPredictionPreview(await fetchJson(`${path}/predict`, { body }))
        : h("p.soft", "The table is too large for a preview and its notes. Use the API's JSON response to see them.");
    setChildren(outcome, h("p.good", `Saved as ${name}, with a line for each row.`), preview);
  }
  const { form } = createUploadForm({
    fileLabel: "Rows to predict",
    submitLabel: "Predict",
    isTable: true,
    submit: predictFile,
  });
  return createCard("Predict", "A table with the training columns, in any order.", form, outcome);
}

function createControls(path, model) {
  async function deleteModel() {
    if (!(await showDialog("Delete this model?", h("p", "The model is deleted permanently."), "Delete the model")))
      return;
    await sendRequest(path, { method: "DELETE" });
    location.hash = "#/";
  }
  if (!hasEnded(model)) return createButton("Cancel", () => fetchJson(`${path}/cancel`, { method: "POST" }));
  const file =
    model.status === "succeeded" &&
    createButton("Download", () => downloadFile(`${path}/file`, `${getDisplayName(model)}.json`));
  return h("div.row", file, createButton("Delete", deleteModel));
}

export async function renderModelPage(main, signal, id) {
  const path = `models/${id}`,
    summaryCard = h("section.card", { "aria-label": "Result" });
  let status;
  await pollUntilDone(
    signal,
    () => 0,
    async () => {
      const model = await fetchJson(`${path}?wait=${status ? 1 : 0}`, { signal });
      const { report, progress, notes } = model;
      document.title = `${getDisplayName(model)} · kernelsos`;
      const bar = !hasEnded(model) && h("progress.long", { value: progress?.share, "aria-label": "Training" });
      setChildren(
        summaryCard,
        h("p.answer", describeModel(model)),
        bar,
        h(
          "ul.remarks.soft",
          notes.map((note) => h("li", note)),
        ),
      );
      if (status === (status = model.status)) return;
      const title = h(
        "div.row.spread",
        h("div.row", h("h1", getDisplayName(model)), createBadge(status)),
        createControls(path, model),
      );
      const plots = report?.confusion && h("div.halves.even", createCalibrationCard(model), createConfusionCard(model));
      setChildren(
        main,
        title,
        summaryCard,
        createMetrics(model),
        plots,
        status === "succeeded" && createPredictCard(path),
        model.columns.length > 0 && createColumnsCard(model),
      );
      return hasEnded(model);
    },
  );
}
