// A calibration's fit, residuals, standard errors and correlations.

import { createCard, formatPercent, formatValue, h, setChildren } from "./dom.js";
import { getBestPoint, getEntry } from "./job-data.js";
import { buildAxis, createPlot, formatLabel, getThemeColor, purgePlots } from "./plot.js";
import { createMatrix, createStaticTable } from "./table.js";

const MAX_ERROR_BARS = 200;
const MAX_CORRELATED_PARAMETERS = 40; // a larger matrix is unreadable

// Returns `curves`, with those of length 1 merged into one curve whose `labels` are their names.
function mergeScalarCurves(curves) {
  const { scalars = [], vectors = [] } = Object.groupBy(curves, ({ length }) => (length === 1 ? "scalars" : "vectors"));
  if (!scalars.length) return vectors;
  const merged = {
    name: "Scalar outputs",
    labels: scalars.map(({ name }) => formatLabel(name, 16)),
    length: scalars.length,
    indices: [...scalars.keys()],
    sum_of_squares: scalars.reduce((sum, curve) => sum + curve.sum_of_squares, 0),
  };
  for (const field of ["measured", "std_error", "fitted", "residuals"])
    merged[field] = scalars.map((curve) => curve[field][0]);
  return [...vectors, merged];
}

const buildIndexAxis = ({ labels, indices }) =>
  labels ? buildAxis("", { tickvals: indices, ticktext: labels }) : buildAxis("Index");
const getMarkerSize = ({ indices }) => (indices.length > MAX_ERROR_BARS ? 3 : 6);

function buildFitPlot(curve, hasStdErrors) {
  const [measuredColor, fittedColor] = [getThemeColor("soft"), getThemeColor("best")];
  const hasErrorBars = hasStdErrors && curve.indices.length <= MAX_ERROR_BARS;
  const measured = {
    name: "Measured",
    y: curve.measured,
    mode: "markers",
    marker: { color: measuredColor, size: getMarkerSize(curve) },
    error_y: { visible: hasErrorBars, array: curve.std_error, color: getThemeColor("dot"), width: 0, thickness: 1.5 },
  };
  const fitted = {
    name: "Fitted",
    y: curve.fitted,
    mode: curve.labels ? "markers" : "lines",
    line: { color: fittedColor, width: 2 },
    marker: { color: fittedColor, symbol: "diamond-open", size: 11 },
  };
  return {
    data: [measured, fitted].map((trace) => ({ ...trace, x: curve.indices })),
    layout: { xaxis: buildIndexAxis(curve), yaxis: buildAxis(""), showlegend: true },
  };
}

function buildResidualPlot(curve, hasStdErrors) {
  const marker = { color: getThemeColor("best"), size: getMarkerSize(curve) };
  const zeroLine = { zeroline: true, zerolinecolor: getThemeColor("soft"), rangemode: "tozero" };
  return {
    data: [{ name: "Residual", x: curve.indices, y: curve.residuals, mode: "markers", marker }],
    layout: {
      xaxis: buildIndexAxis(curve),
      yaxis: buildAxis(hasStdErrors ? "Residual / std. error" : "Residual", zeroLine),
    },
  };
}

function createCurveSection(curve) {
  const hasStdErrors = curve.std_error.some((stdError) => stdError !== 1);
  const [fitPlot, residualPlot] = [createPlot(`Fit of ${curve.name}`), createPlot(`Residuals of ${curve.name}`)];
  fitPlot.show(() => buildFitPlot(curve, hasStdErrors));
  residualPlot.show(() => buildResidualPlot(curve, hasStdErrors));
  const statistics = `Length ${curve.length.toLocaleString()}, sum of squares ${formatValue(curve.sum_of_squares)}.`;
  const samplingNote = curve.indices.length < curve.length && " The plots show the extreme residuals of each interval.";
  return [
    h("div", h("h3", curve.name), h("p.soft", statistics, samplingNote)),
    h("div.halves.even", fitPlot, residualPlot),
  ];
}

function createStdErrorCard({ std_errors: stdErrors, unidentifiable }, best) {
  const rows = Object.entries(stdErrors).map(([name, stdError]) => ({ name, stdError, value: getEntry(best.x, name) }));
  const getRelativeError = ({ stdError, value }) => (stdError != null && value ? stdError / Math.abs(value) : null);
  const columns = [
    { title: "Parameter", value: ({ name }) => name },
    { title: "Estimate", value: ({ value }) => value },
    {
      title: "Standard error",
      value: ({ stdError }) => stdError,
      cell: ({ name, stdError }) =>
        unidentifiable.includes(name) ? h("span.status.unknown", "unidentifiable") : formatValue(stdError, 3),
    },
    {
      title: "Relative",
      value: getRelativeError,
      cell: (row) => (getRelativeError(row) == null ? "–" : formatPercent(getRelativeError(row))),
    },
  ];
  return createCard(
    "Standard errors",
    "Linearized at the best point. The measurements do not determine an unidentifiable parameter.",
    createStaticTable("Standard errors", columns, rows),
  );
}

function createCorrelationCard({ correlations }) {
  const names = Object.keys(correlations).slice(0, MAX_CORRELATED_PARAMETERS);
  if (names.length < 2) return null;
  function createCell(i, j) {
    const correlation = getEntry(correlations[names[i]], names[j]);
    const attributes = { style: `--share: ${Math.abs(correlation ?? 0)}`, title: correlation };
    return h(correlation > 0 ? "td.positive" : "td", attributes, correlation?.toFixed(2) ?? "–");
  }
  const truncationNote = names.length < Object.keys(correlations).length ? ` The first ${names.length} are shown.` : "";
  return createCard(
    "Correlations",
    `Near ±1, a change in one parameter compensates for a change in the other.${truncationNote}`,
    createMatrix("Correlations", names, createCell),
  );
}

export function createCalibrationCards() {
  const [curveSections, uncertaintyCards] = [h("div.stack"), h("div.halves.even")];
  const fitCard = createCard(
    "Fit",
    "The best point's outputs and the measurements. A residual is fitted − measured.",
    curveSections,
  );
  let renderedFit, renderedCalibration;
  function show({ job, fit }) {
    const [calibration, best] = [job.result?.calibration, getBestPoint(job)];
    fitCard.hidden = !fit.curves.length;
    uncertaintyCards.hidden = !(calibration && best);
    if (fit !== renderedFit) {
      purgePlots(curveSections);
      setChildren(curveSections, mergeScalarCurves(fit.curves).map(createCurveSection));
    }
    const calibrationJson = JSON.stringify([calibration, best?.id]);
    if (calibrationJson !== renderedCalibration && !uncertaintyCards.hidden)
      setChildren(uncertaintyCards, createStdErrorCard(calibration, best), createCorrelationCard(calibration));
    [renderedFit, renderedCalibration] = [fit, calibrationJson];
  }
  return { element: [fitCard, uncertaintyCards], show };
}
