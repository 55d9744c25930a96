// The convergence of several jobs on one plot.

import { fetchJson } from "./api.js";
import { createCard, getDisplayName, h, setChildren } from "./dom.js";
import { buildAxis, createPlot, formatLabel } from "./plot.js";

// Extends the last step to the job's last evaluation.
function buildBestValueTrace({ job, trace }) {
  const evaluationCount = job.progress.succeeded + job.progress.failed;
  const steps = [...trace.best, ...trace.best.slice(-1).map((step) => ({ ...step, evaluations: evaluationCount }))];
  return {
    name: formatLabel(getDisplayName(job)),
    x: steps.map(({ evaluations }) => evaluations),
    y: steps.map(({ value }) => value),
    mode: "lines+markers",
    line: { shape: "hv" },
  };
}

export async function renderComparisonPage(main, signal, ...ids) {
  async function fetchJob(id) {
    const [job, trace] = await Promise.all(
      ["", "/trace"].map((suffix) => fetchJson(`jobs/${id}${suffix}`, { signal })),
    );
    return { job, trace };
  }
  const jobs = await Promise.all(ids.map(fetchJob));
  const plot = createPlot("The best value of each job");
  const links = jobs.map(({ job }) => h("a", { href: `#/jobs/${job.id}` }, getDisplayName(job)));
  const hint = "The best feasible value of each job, or of its first objective. Imported results count as evaluations.";
  setChildren(main, h("h1", "Comparison"), createCard("Convergence", hint, plot, h("div.row", links)));
  await plot.show(() => ({
    data: jobs.map(buildBestValueTrace),
    layout: { xaxis: buildAxis("Evaluations"), yaxis: buildAxis("Best value"), showlegend: true },
  }));
}
