// A job's live page: its controls and its polling.

import { fetchJson, downloadFile, fetchAllPages, pollUntilDone, sendRequest } from "./api.js";
import {
  createButton,
  createField,
  getDisplayName,
  h,
  hasEnded,
  setChildren,
  showDialog,
  showNotification,
} from "./dom.js";
import { getBestPoint, getSpentBudget, isCalibration } from "./job-data.js";
import { createJobView } from "./job-view.js";
import { purgePlots } from "./plot.js";

function createControls(path, getJob) {
  const createPostAction = (verb) => () => fetchJson(`${path}/${verb}`, { method: "POST" });
  const createDownloadButton = (label, route, suffix) =>
    createButton(label, () => downloadFile(`${path}/${route}`, `${getDisplayName(getJob())}${suffix}`));
  const createLinkButton = (label, page) => createButton(label, () => (location.hash = `#/${page}/${getJob().id}`));

  async function extendBudget() {
    const countInput = h("input", { type: "number", min: 1, required: true, value: Math.ceil(getJob().budget / 2) });
    if (await showDialog("Extend the budget", createField("Additional budget", countInput), "Extend the budget")) {
      await fetchJson(path, { method: "PATCH", body: { budget: getJob().budget + countInput.valueAsNumber } });
    }
  }
  async function cancelJob() {
    if (
      await showDialog(
        "Cancel this job?",
        h("p", "Pending evaluations are cancelled. Finished results are kept."),
        "Cancel the job",
      )
    )
      await createPostAction("cancel")();
  }
  async function deleteJob() {
    if (
      !(await showDialog(
        "Delete this job?",
        h("p", "Its evaluations and certificate are deleted permanently."),
        "Delete the job",
      ))
    )
      return;
    await sendRequest(path, { method: "DELETE" });
    location.hash = "#/";
  }
  async function verifyCertificate() {
    const certificate = await (await sendRequest(`${path}/certificate`)).blob(); // as bytes, so that no number is reformatted
    const { valid, lines } = await fetchJson("certificates/verify", { body: certificate });
    const offlineHint = h(
      "p.soft",
      "To check it without trusting this service, download it and run kernelsos verify on the file.",
    );
    await showDialog(valid ? "The certificate is valid" : "The certificate is not valid", [
      lines.map((line) => h("p", line)),
      offlineHint,
    ]);
  }
  function showDownloads() {
    const certificate =
      getJob().result?.certificate_url &&
      createDownloadButton("Certificate (JSON)", "certificate", "-certificate.json");
    return showDialog(
      "Download",
      h(
        "div.row",
        createDownloadButton("Report (HTML)", "report", ".html"),
        createDownloadButton("Evaluations (CSV)", "evaluations.csv", ".csv"),
        certificate,
      ),
    );
  }

  const buttons = [
    [createButton("Pause", createPostAction("pause")), (job) => !hasEnded(job) && job.status !== "paused"],
    [
      createButton("Resume", createPostAction("resume")),
      (job) => job.status === "paused" || (job.status === "failed" && getSpentBudget(job) < job.budget),
    ],
    [createButton("Extend", extendBudget), () => true],
    [createLinkButton("Edit", "edit-job"), () => true],
    [createLinkButton("Clone", "new-job"), () => true],
    [createButton("Cancel", cancelJob), (job) => !hasEnded(job)],
    [createButton("Download", showDownloads), () => true],
    [createButton("Verify", verifyCertificate), (job) => job.result?.certificate_url],
    [createButton("Delete", deleteJob), hasEnded],
  ];
  const element = h(
    "div.row.controls",
    buttons.map(([control]) => control),
  );
  function show(job) {
    const focused = element.contains(document.activeElement) && document.activeElement;
    buttons.forEach(([control, isApplicable]) => (control.hidden = !isApplicable(job)));
    if (focused?.hidden) element.querySelector("button:not([hidden])").focus();
  }
  return { element, show };
}

// Returns the buttons that fail or resend a pending evaluation, or retract a finished one.
function createEvaluationActions(path, job, { id, number, status }) {
  const postAction = (suffix, body) => sendRequest(`${path}/evaluations/${id}${suffix}`, { method: "POST", body });
  async function failEvaluation() {
    const hint = h("p", "It counts as a failed evaluation, and the search continues with other points.");
    if (await showDialog(`Fail evaluation ${number}?`, hint, "Fail the evaluation"))
      await postAction("", { error: "Marked as failed in the dashboard" });
  }
  async function resendEvaluation() {
    const hint = h(
      "p",
      "The same point is sent again, at no cost. If its call is still open, that call must end first.",
    );
    if (job.objective && !(await showDialog(`Resend evaluation ${number}?`, hint, "Resend the point"))) return;
    await (job.objective
      ? postAction("", { error: "Resent from the dashboard", temporary: true })
      : postAction("/release"));
    showNotification(`Evaluation ${number} is queued again.`);
  }
  async function retractEvaluation() {
    const reasonInput = h("input", { placeholder: "optional" });
    const content = [
      h("p", "The result stays in the history, but the search and the bound ignore it."),
      createField("Reason", reasonInput),
    ];
    if (await showDialog(`Retract evaluation ${number}?`, content, "Retract the result"))
      await postAction("/retract", { reason: reasonInput.value.trim() || undefined });
  }
  if (status === "pending") return [createButton("Fail", failEvaluation), createButton("Resend", resendEvaluation)];
  return ["succeeded", "failed"].includes(status) && createButton("Retract", retractEvaluation);
}

export async function renderJobPage(main, signal, id) {
  const path = `jobs/${id}`;
  const fetchRoute = (route) => fetchJson(`${path}/${route}`, { signal });
  let data,
    view,
    fittedCount,
    isFitting = false;
  const buttons = createControls(path, () => data.job);
  const fetchSurface = async (x, y) => (await fetchRoute(`landscape?${new URLSearchParams({ x, y })}`)).surfaces[0];
  const createActions = (evaluation) => createEvaluationActions(path, data.job, evaluation);

  // The surrogate is refitted when the number of successful evaluations changes by 10%, and when the job ends.
  async function refreshLandscape() {
    if (!data) return;
    const count = data.evaluations.filter(({ status }) => status === "succeeded").length;
    if (isFitting || count === fittedCount || (!hasEnded(data.job) && Math.abs(count - fittedCount) < fittedCount / 10))
      return;
    isFitting = true;
    try {
      const fittedView = view;
      const landscape = await fetchRoute("landscape");
      if (view === fittedView) {
        await view.showLandscape(data, landscape);
        fittedCount = count;
      }
    } finally {
      isFitting = false;
    }
    return refreshLandscape();
  }

  // Only a pending evaluation can change, unless one has been retracted or the job has been reopened.
  async function fetchEvaluations(job) {
    const cached = data && job.progress.retracted === data.job.progress.retracted ? data.evaluations : [];
    const firstMutableIndex = cached.findIndex(({ status }) => ["pending", "cancelled"].includes(status));
    const unchanged = firstMutableIndex < 0 ? cached : cached.slice(0, firstMutableIndex);
    return unchanged.concat(await fetchAllPages(`${path}/evaluations?limit=10000`, unchanged.length, signal));
  }

  async function refreshJob() {
    const job = await fetchJson(data ? `${path}?wait=25&after=${data.job.version}` : path, { signal });
    if (job.version === data?.job.version) {
      if (!hasEnded(job)) view.show(data); // the bars of running evaluations grow
      return;
    }
    // A change of `outputs` changes the values and the feasibility of every evaluation.
    if (data && JSON.stringify(job.outputs) !== JSON.stringify(data.job.outputs)) data = view = fittedCount = undefined;
    const [summary, trace, evaluations, fit] = await Promise.all([
      fetchRoute("summary"),
      fetchRoute("trace"),
      fetchEvaluations(job),
      isCalibration(job) && (data && data.fit.evaluation_id === getBestPoint(job)?.id ? data.fit : fetchRoute("fit")),
    ]);
    data = { job, summary, trace, evaluations, fit };
    if (!view) {
      purgePlots(main);
      view = createJobView(job, buttons.element, { fetchSurface, createActions });
      setChildren(main, view.elements);
    }
    view.show(data);
    buttons.show(job);
    refreshLandscape().catch((error) => signal.aborted || showNotification(error.message));
  }
  await pollUntilDone(signal, () => 700 + (data?.evaluations.length ?? 0) / 10, refreshJob);
}
